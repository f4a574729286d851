//! Keeps a command from giving git a program to run, which git would do as the operator.
//!
//! It acts only on calls that the gate holds, so it never touches what the person made. Most such
//! calls are refused. A control that is written in place can be judged only afterwards, and then
//! only what offends is taken out.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use rustix::io::Errno;

use super::own_repositories::OwnRepositories;
use crate::contract::{Node, PathMap, Step, text};
use crate::sandbox::commands::{Masks, Operation, Target, Verdict};
use crate::sandbox::files::git::{self, Control};
use crate::sandbox::files::{Root, View, has_writer};
use crate::tools::workspace::Turn;

const MAX_NOTES: usize = 5;
/// An open that the gate has let go on has been made by then.
const OPENING_TIME: Duration = Duration::from_millis(100);
/// The clock that stamps files lags by up to this much.
const CLOCK_TICK: Duration = Duration::from_millis(10);

pub(super) struct GitGuard {
    view: View,
    masks: Arc<Masks>,
    /// The person's controls are read-only mounts, so nothing can be renamed onto them.
    has_mounts: bool,
    own: Arc<OwnRepositories>,
    token: String,
    started: SystemTime,
    unchecked: PathMap<Unchecked>,
    pub notes: BTreeSet<String>,
}

/// A control that the command has opened for writing.
#[derive(Clone)]
struct Unchecked {
    control: Control,
    old_text: Vec<u8>,
    since: Instant,
}

/// Why a call is refused, in words that follow the path.
type Refusal = String;

fn is_off_limits() -> Refusal {
    "is among git's hooks and config, which can run programs as the operator".to_owned()
}

impl GitGuard {
    pub(super) fn new(
        view: &View,
        masks: &Arc<Masks>,
        has_mounts: bool,
        own: &Arc<OwnRepositories>,
        token: String,
    ) -> Self {
        Self {
            view: view.clone(),
            masks: Arc::clone(masks),
            has_mounts,
            own: Arc::clone(own),
            token,
            started: SystemTime::now() - CLOCK_TICK,
            unchecked: PathMap::default(),
            notes: BTreeSet::new(),
        }
    }

    fn root(&self) -> &Root {
        &self.view.root
    }

    pub(super) fn judge(&mut self, operation: &Operation, turn: &mut Turn<'_>) -> Verdict {
        let (target, source) = operation.targets();
        if let Some(from) = source.and_then(|source| source.path.as_deref())
            && let Err(refusal) =
                self.check_leaving(from, matches!(operation, Operation::Link { .. }))
        {
            return self.refuse(from, &refusal);
        }
        let Some(path) = target.path.as_deref() else {
            return Verdict::Continue;
        };
        let verdict = match operation {
            Operation::Rename {
                from, to, swaps, ..
            } => self.check_rename(from, to, *swaps, turn),
            // That fails unless it is empty, and git tries it when it cleans.
            Operation::Remove {
                is_folder: true, ..
            } if git::is_dot_git(path) => Ok(Verdict::Continue),
            Operation::Remove { .. } => self.check_leaving(path, false).map(|()| Verdict::Continue),
            _ => self
                .check_change(operation, path)
                .map(|()| Verdict::Continue),
        };
        match verdict {
            Ok(verdict) => {
                self.note_new_repository(target);
                verdict
            }
            Err(refusal) => self.refuse(path, &refusal),
        }
    }

    fn refuse(&mut self, path: &Path, refusal: &str) -> Verdict {
        let shown = text::quoted(&self.view.show(path));
        self.note(format!("A change was refused: {shown} {refusal}."));
        Verdict::Fail(Errno::ACCESS)
    }

    fn note(&mut self, note: String) {
        if self.notes.len() < MAX_NOTES {
            self.notes.insert(note);
        }
    }

    /// A git directory that has no `HEAD` yet is still being made.
    fn is_persons(&self, git_dir: &Path) -> bool {
        let is_whole =
            self.masks.had_git_dir(git_dir) || self.root().kind(&git_dir.join("HEAD")) != Ok(None);
        let is_own = |fingerprint| {
            self.own
                .of(&self.token)
                .is_ok_and(|own| own.contains(&fingerprint))
        };
        is_whole && !self.root().fingerprint_of(git_dir).is_some_and(is_own)
    }

    /// A repository is the token's own if its command gave a new folder its `HEAD`.
    fn note_new_repository(&self, target: &Target) {
        let head = target
            .path
            .as_deref()
            .filter(|path| !target.exists() && path.ends_with("HEAD"));
        let Some(folder) = head.and_then(Path::parent) else {
            return;
        };
        let is_ref = folder.ends_with("logs") || folder.iter().any(|name| name == "refs");
        let is_new = self
            .root()
            .born_at(folder)
            .is_some_and(|born| born >= self.started);
        if is_new
            && !is_ref
            && !self.masks.had_git_dir(folder)
            && let Some(fingerprint) = self.root().fingerprint_of(folder)
        {
            self.own.add(&self.token, fingerprint);
        }
    }

    /// The control at `path`, and whether it is the person's.
    fn control_at(&self, path: &Path) -> Option<(Control, bool)> {
        if git::is_dot_git(path) {
            let is_persons = self.masks.is_read_only(path) || self.is_persons_folder(path);
            return Some((Control::GitFile, is_persons));
        }
        let (git_dir, control) = self.root().git_control(path)?;
        Some((control, self.is_persons(git_dir)))
    }

    fn is_persons_folder(&self, dot_git: &Path) -> bool {
        self.root().holds(dot_git, &Node::Folder(None)) && self.is_persons(dot_git)
    }

    /// For what is removed, moved away, or given a second name, through which it could be written.
    fn check_leaving(&self, path: &Path, is_link: bool) -> Result<(), Refusal> {
        if !is_link
            && self
                .root()
                .git_dir_known_by(path)
                .is_some_and(|git_dir| self.is_persons(git_dir))
        {
            return Err("marks the operator's git repository as one, and so keeps git's hooks and config guarded".to_owned());
        }
        match self.control_at(path) {
            Some((_, is_persons)) if is_persons || (is_link && !git::is_sample_hook(path)) => {
                Err(is_off_limits())
            }
            _ => Ok(()),
        }
    }

    fn check_completion(&self, path: &Path) -> Result<(), Refusal> {
        let completed = self.root().git_dir_completed_by(path);
        if completed.is_some_and(|folder| !self.root().git_threats(folder, folder).is_empty()) {
            return Err(
                "would make its folder a git repository with hooks or config that can run programs"
                    .to_owned(),
            );
        }
        Ok(())
    }

    fn check_change(&mut self, operation: &Operation, path: &Path) -> Result<(), Refusal> {
        let (target, _) = operation.targets();
        if !target.exists() {
            self.check_completion(path)?;
        }
        let Some((control, is_persons)) = self.control_at(path) else {
            return Ok(());
        };
        let is_harmless = match (operation, control) {
            (Operation::SetMode(_), Control::GitFile) if target.is_folder() => true,
            _ if is_persons => false,
            (Operation::MakeFolder(_), Control::Hooks | Control::GitFile) => true,
            (Operation::SetMode(_), _) if target.is_folder() || control != Control::Hooks => true,
            (_, Control::Hooks) => git::is_sample_hook(path),
            (Operation::Open { .. } | Operation::Truncate(_), _) => {
                self.check_later(path, control);
                true
            }
            _ => false,
        };
        if is_harmless {
            Ok(())
        } else {
            Err(is_off_limits())
        }
    }

    fn check_later(&mut self, path: &Path, control: Control) {
        let old_text = match self.unchecked.remove(path) {
            Some(earlier) => earlier.old_text,
            None => self.root().read_control(path).unwrap_or_default(),
        };
        let since = Instant::now();
        self.unchecked.insert(
            path.to_owned(),
            Unchecked {
                control,
                old_text,
                since,
            },
        );
    }

    fn check_rename(
        &mut self,
        from: &Target,
        to: &Target,
        swaps: bool,
        turn: &mut Turn<'_>,
    ) -> Result<Verdict, Refusal> {
        let path = to.path.as_deref().unwrap_or(Path::new(""));
        self.check_completion(path)?;
        let control = self.control_at(path);
        let Some(source) = from.path.as_deref() else {
            // `mv` then copies it, as it does from another file system, and each file passes here.
            let is_plain = control.is_none() && !from.may_hold_repository();
            return Ok(if is_plain {
                Verdict::Continue
            } else {
                Verdict::Fail(Errno::XDEV)
            });
        };
        if swaps {
            let is_plain = control.is_none() && self.control_at(source).is_none();
            self.check_completion(source)?;
            self.follow_move(path, source);
            self.follow_move(source, path);
            return if is_plain {
                Ok(Verdict::Continue)
            } else {
                Err(is_off_limits())
            };
        }
        self.follow_move(source, path);
        let is_harmless = match control {
            None => true,
            Some((Control::Config, is_persons))
                if from.found.node.is_file() && !from.has_other_names =>
            {
                return self.replace_config(from, to, is_persons, turn);
            }
            Some((_, true)) => false,
            Some((Control::GitFile, _)) if from.is_folder() => {
                self.root().git_threats(source, path).is_empty()
            }
            Some((control, _)) => {
                !from.has_other_names && self.root().is_harmless_as(source, path, control)
            }
        };
        if is_harmless {
            Ok(Verdict::Continue)
        } else {
            Err(is_off_limits())
        }
    }

    /// The rename may fail, so both names are checked.
    fn follow_move(&mut self, from: &Path, to: &Path) {
        let moved = self.unchecked.below(from);
        let moved: Vec<_> = moved
            .filter_map(|(path, unchecked)| {
                Some((Step::moved_path(path, from, to)?, unchecked.clone()))
            })
            .collect();
        for (path, unchecked) in moved {
            let since = Instant::now();
            self.unchecked
                .insert(path, Unchecked { since, ..unchecked });
        }
    }

    /// Git writes `config.lock`, and renames it onto `config`.
    fn replace_config(
        &mut self,
        lock: &Target,
        config: &Target,
        is_persons: bool,
        turn: &mut Turn<'_>,
    ) -> Result<Verdict, Refusal> {
        let root = &self.view.root;
        let (lock_path, path) = lock
            .path
            .as_deref()
            .zip(config.path.as_deref())
            .ok_or_else(is_off_limits)?;
        let new_text = root.read_control(lock_path).ok_or_else(is_off_limits)?;
        let old_text = root.read_control(path).unwrap_or_default();
        let old = root.git_config(path, &old_text);
        let new = root.git_config(path, &new_text);
        if let Some(key) = new.first_risky_change(&old) {
            return Err(format!(
                "would change {key}, and commands may change only settings that are known to run no program. \
                 Pass it with git -c, or ask the operator"
            ));
        }
        if !is_persons || !self.has_mounts || !config.exists() {
            // The command may still have the new file open.
            self.check_later(path, Control::Config);
            return Ok(Verdict::Continue);
        }
        let written = overwrite(root, config.clone(), &new_text, turn)
            .and_then(|()| remove(root, lock.clone(), turn));
        Ok(written.map_or_else(Verdict::Fail, |()| Verdict::Done))
    }

    /// Judges the controls that were written in place. Before the end, one that is still open is judged again later.
    pub(super) fn review(&mut self, turn: &mut Turn<'_>) {
        for (path, unchecked) in self.unchecked.take_tree(Path::new("")) {
            let open = self.root().open_file(&path);
            let is_open = open.is_ok_and(|open| has_writer(&open.file) == Some(true));
            self.take_out_threat(&path, &unchecked, turn);
            if is_open || unchecked.since.elapsed() < OPENING_TIME {
                self.unchecked.insert(path, unchecked);
            }
        }
    }

    pub(super) fn has_unchecked(&self) -> bool {
        self.unchecked.len() > 0
    }

    fn take_out_threat(&mut self, path: &Path, unchecked: &Unchecked, turn: &mut Turn<'_>) {
        let root = &self.view.root;
        let Some(found) = root
            .inspect(path)
            .ok()
            .filter(|found| found.node.size() > 0)
        else {
            return;
        };
        if self.control_at(path) != Some((unchecked.control, false)) {
            return;
        }
        let target = Target::new(Some(PathBuf::from(path)), found);
        let shown = text::quoted(&self.view.show(path));
        let (what, result) = match root.read_control(path) {
            Some(text) if unchecked.control == Control::Config => {
                let old = root.git_config(path, &unchecked.old_text);
                let new = root.git_config(path, &text);
                let Some(key) = new.added_to(&old).into_iter().next() else {
                    return;
                };
                (
                    format!("{key} in {shown}"),
                    overwrite(root, target, &new.without_added(&old), turn),
                )
            }
            Some(text) if root.is_harmless_control(path, unchecked.control, &text) => return,
            _ => (shown, remove(root, target, turn)),
        };
        self.note(match result {
            Ok(()) => format!("{what} could make git run a program as the operator, so it was taken out."),
            Err(errno) => format!(
                "{what} could make git run a program as the operator, and could not be taken out ({}). Tell the operator.",
                errno.kind()
            ),
        });
    }
}

fn overwrite(root: &Root, target: Target, text: &[u8], turn: &mut Turn<'_>) -> Result<(), Errno> {
    let path = target.path.clone().unwrap_or_default();
    let write = Operation::Open {
        target,
        creates: false,
        is_exclusive: false,
        only_appends: false,
        is_for_writing: true,
    };
    turn.carry_out(&write, || root.overwrite_control(&path, text))
}

fn remove(root: &Root, target: Target, turn: &mut Turn<'_>) -> Result<(), Errno> {
    let path = target.path.clone().unwrap_or_default();
    let removal = Operation::Remove {
        target,
        is_folder: false,
    };
    turn.carry_out(&removal, || root.remove_control(&path))
}
