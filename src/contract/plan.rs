//! What a tool means to do, before it is allowed to.

use super::{CommandPart, Effect, NetworkAccess, Preview, WorkspacePath, json};

/// The part of a plan that the registry judges. An approval holds only while all of it is
/// unchanged.
#[derive(Clone, Debug, Default)]
pub(crate) struct Intent {
    pub effects: Vec<Effect>,
    pub preview: Preview,
    /// The state that the plan rests on, such as file versions.
    pub basis: Vec<String>,
    /// The rule by which this call needs no approval although its tool usually does.
    pub exemption: Option<&'static str>,
    /// For a shell line that does nothing else, the commands that grants must cover.
    pub parts: Vec<CommandPart>,
    /// No grant or token lets this call run unasked.
    pub always_asks: bool,
    /// The call destroys more than the journal keeps.
    pub is_too_large_to_undo: bool,
    /// The room that the call needs in the journal before it starts.
    pub journal_bytes: u64,
    /// The effects do not tell how much harm the call can do, so no grant is suggested for it.
    pub is_open_ended: bool,
    /// The intent is of no call, but of a running command's connection to a host.
    pub is_connection: bool,
}

/// What a planned change to files needs of the journal.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Footprint {
    pub bytes: u64,
    /// The change is within `undo.max_change_mb`.
    pub fits: bool,
}

impl Intent {
    /// Whether all of its effects stay in the sandbox, and can be undone. A command's hosts are
    /// judged one by one while it runs.
    pub(crate) fn is_contained(&self) -> bool {
        let is_contained = |effect: &Effect| match effect {
            Effect::Read { .. } => true,
            Effect::Write { .. } => !self.is_too_large_to_undo,
            Effect::Command(command) => {
                (command.undoable || command.read_only)
                    && command.network != NetworkAccess::Full
                    && command.reveal.is_empty()
            }
            Effect::Network { .. } | Effect::Action { .. } => false,
        };
        self.effects.iter().all(is_contained)
    }

    /// A call that declares no effects could do anything.
    pub(crate) fn can_be_undone(&self) -> bool {
        !self.is_too_large_to_undo
            && !self.effects.is_empty()
            && !self.effects.iter().any(Effect::is_beyond_undo)
    }

    /// The host, if this is a command's connection.
    pub(crate) fn connection(&self) -> Option<&str> {
        match &self.effects[..] {
            [Effect::Network { host, .. }] if self.is_connection => Some(host),
            _ => None,
        }
    }

    /// For a shell line, the same call for each of its parts alone.
    pub(crate) fn split(&self) -> Vec<Self> {
        let [Effect::Command(line)] = &self.effects[..] else {
            return Vec::new();
        };
        let alone = |part: &CommandPart| Self {
            effects: vec![Effect::Command(line.narrowed_to(part))],
            always_asks: self.always_asks,
            ..Self::default()
        };
        self.parts.iter().map(alone).collect()
    }

    /// The diff is left out: it follows from the arguments and the basis, and a hurried one may
    /// vary.
    pub(crate) fn fingerprint(&self) -> blake3::Hash {
        json::hash(&(
            &self.effects,
            &self.basis,
            &self.preview.summary,
            &self.preview.warnings,
        ))
    }
}

/// The effects of a call, a preview of them, and the value that [`Tool::run`](super::Tool::run)
/// gets.
///
/// A plan is dropped while its call waits for a person, and made again afterwards.
/// If the two differ, the call fails as a conflict.
#[derive(Debug)]
pub struct Plan<P> {
    pub(crate) prepared: P,
    pub(crate) intent: Intent,
}

impl<P> Plan<P> {
    /// A plan with no effects yet.
    pub fn new(prepared: P) -> Self {
        Self {
            prepared,
            intent: Intent::default(),
        }
    }

    /// The call reads this file.
    pub fn reads(self, path: &WorkspacePath) -> Self {
        self.effect(Effect::Read {
            path: path.in_workspace(),
            recursive: false,
        })
    }

    /// The call may read anything below this folder.
    pub fn reads_below(self, path: &WorkspacePath) -> Self {
        self.effect(Effect::Read {
            path: path.in_workspace(),
            recursive: true,
        })
    }

    /// The call contacts this `host:port`.
    pub fn contacts(self, host: impl Into<String>) -> Self {
        self.effect(Effect::Network {
            host: host.into(),
            method: None,
        })
    }

    /// The call changes something outside the workspace, described in a few words.
    pub fn acts(self, description: impl Into<String>) -> Self {
        self.effect(Effect::Action {
            description: description.into(),
        })
    }

    /// The call in one sentence, for the person who approves it.
    pub fn summary(mut self, summary: impl Into<String>) -> Self {
        self.intent.preview.summary = summary.into();
        self
    }

    /// Something more that the person should weigh.
    pub fn warning(mut self, warning: impl Into<String>) -> Self {
        self.intent.preview.warnings.push(warning.into());
        self
    }

    /// Names state that the plan rests on, so that an approval lapses when that state changes.
    pub fn based_on(mut self, state: impl Into<String>) -> Self {
        self.intent.basis.push(state.into());
        self
    }

    /// The same plan, handing another value to `run`.
    pub fn map<Q>(self, convert: impl FnOnce(P) -> Q) -> Plan<Q> {
        Plan {
            prepared: convert(self.prepared),
            intent: self.intent,
        }
    }

    /// One plan for a call that does both, such as changing two files.
    pub fn and<Q>(mut self, other: Plan<Q>) -> Plan<(P, Q)> {
        let preview = &mut self.intent.preview;
        let added = other.intent.preview;
        if !preview.summary.is_empty() && !added.summary.is_empty() {
            preview.summary += "; ";
        }
        preview.summary += &added.summary;
        if let Some(diff) = added.diff {
            preview.diff.get_or_insert_default().push_str(&diff);
        }
        preview.warnings.extend(added.warnings);
        self.intent.effects.extend(other.intent.effects);
        self.intent.basis.extend(other.intent.basis);
        self.intent.is_too_large_to_undo |= other.intent.is_too_large_to_undo;
        self.intent.journal_bytes += other.intent.journal_bytes;
        self.map(|first| (first, other.prepared))
    }

    /// The planned value, for a change that is planned only while the call runs.
    pub fn into_inner(self) -> P {
        self.prepared
    }

    pub(crate) fn effect(mut self, effect: Effect) -> Self {
        self.intent.effects.push(effect);
        self
    }

    pub(crate) fn diff(mut self, diff: Option<String>) -> Self {
        self.intent.preview.diff = diff;
        self
    }

    pub(crate) fn footprint(self, footprint: Footprint) -> Self {
        self.needs_room(footprint.bytes)
            .fits_journal(footprint.fits)
    }

    pub(crate) fn needs_room(mut self, journal_bytes: u64) -> Self {
        self.intent.journal_bytes = journal_bytes;
        self
    }

    /// Says whether the journal can keep all that the call destroys, and warns if not.
    pub(crate) fn fits_journal(mut self, fits: bool) -> Self {
        if fits {
            return self;
        }
        self.intent.is_too_large_to_undo = true;
        self.warning(
            "This cannot be undone: the old contents are larger than the journal keeps \
             (undo.max_change_mb).",
        )
    }

    pub(crate) fn open_ended(mut self) -> Self {
        self.intent.is_open_ended = true;
        self
    }

    pub(crate) fn made_of(mut self, parts: Vec<CommandPart>) -> Self {
        self.intent.parts = parts;
        self
    }

    /// `why` is shown to the person as a warning.
    pub(crate) fn always_asking(mut self, why: impl Into<String>) -> Self {
        self.intent.always_asks = true;
        self.warning(why)
    }

    pub(crate) fn exempt(mut self, rule: &'static str) -> Self {
        self.intent.exemption = Some(rule);
        self
    }
}
