//! Judging what a command writes into a control, and taking out what offends.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::io::Errno;

use super::{GitGuard, Refusal, off_limits};
use crate::contract::{Step, text};
use crate::sandbox::commands::{Operation, Target, Verdict};
use crate::sandbox::files::git::Control;
use crate::sandbox::files::{Root, has_writer};
use crate::tools::workspace::Turn;

/// An open that the gate has let go on has been made by then.
const OPENING_TIME: Duration = Duration::from_millis(100);

/// A control that the command has opened for writing.
#[derive(Clone)]
pub(super) struct Unchecked {
    control: Control,
    old_text: Vec<u8>,
    since: Instant,
}

impl GitGuard {
    pub(super) fn check_later(&mut self, path: &Path, control: Control) {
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

    /// The rename may fail, so both names are checked.
    pub(super) fn follow_move(&mut self, from: &Path, to: &Path) {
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
    pub(super) fn replace_config(
        &mut self,
        lock: &Target,
        config: &Target,
        is_persons: bool,
        turn: &mut Turn<'_>,
    ) -> Result<Verdict, Refusal> {
        let root = &self.view.root;
        let lock_path = lock.path.as_deref().ok_or_else(off_limits)?;
        let path = config.path.as_deref().ok_or_else(off_limits)?;
        let new_text = root.read_control(lock_path).ok_or_else(off_limits)?;
        let old_text = root.read_control(path).unwrap_or_default();
        let old = root.git_config(path, &old_text);
        let new = root.git_config(path, &new_text);
        if let Some(key) = new.first_risky_change(&old) {
            return Err(format!(
                "would change {key}, and commands may change only settings that are known to run \
                 no program. Pass it with git -c, or ask the operator"
            ));
        }
        if !is_persons || !self.has_mounts || !config.exists() {
            // The command may still have the new file open.
            self.check_later(path, Control::Config);
            return Ok(Verdict::Continue);
        }
        let written = overwrite(root, config.clone(), &new_text, turn)
            .and_then(|()| remove(root, lock.clone(), turn));
        Ok(verdict_of(written))
    }

    /// The command cannot replace or remove an index that a copy is mounted over, so the daemon
    /// does that in its place.
    pub(super) fn change_covered_index(
        &self,
        operation: &Operation,
        turn: &mut Turn<'_>,
    ) -> Option<Verdict> {
        let (target, _) = operation.targets();
        let path = target
            .path
            .as_deref()
            .filter(|path| self.masks.covers_index(path))?;
        let done = match operation {
            Operation::Rename {
                from,
                swaps: false,
                replaces: true,
                ..
            } if from.path == Some(path.with_added_extension("lock")) => {
                turn.carry_out(operation, || self.root().commit_lock_file(path))
            }
            Operation::Remove {
                is_folder: false, ..
            } => remove(self.root(), target.clone(), turn),
            _ => return None,
        };
        Some(verdict_of(done))
    }

    /// Judges the controls that were written in place.
    /// Before the end, one that is still open is judged again later.
    pub(in crate::tools::commands) fn review(&mut self, turn: &mut Turn<'_>) {
        for (path, unchecked) in self.unchecked.take_tree(Path::new("")) {
            let open = self.root().open_file(&path);
            let is_open = open.is_ok_and(|open| has_writer(&open.file) == Some(true));
            self.take_out_threat(&path, &unchecked, turn);
            if is_open || unchecked.since.elapsed() < OPENING_TIME {
                self.unchecked.insert(path, unchecked);
            }
        }
    }

    pub(in crate::tools::commands) fn has_unchecked(&self) -> bool {
        self.unchecked.len() > 0
    }

    fn take_out_threat(&mut self, path: &Path, unchecked: &Unchecked, turn: &mut Turn<'_>) {
        let root = &self.view.root;
        let Ok(found) = root.inspect(path) else {
            return;
        };
        if found.node.size() == 0 {
            return;
        }
        let is_still_own_control = self
            .control_at(path)
            .is_some_and(|now| now.control == unchecked.control && !now.is_persons);
        if !is_still_own_control {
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
                let result = overwrite(root, target, &new.without_added(&old), turn);
                (format!("{key} in {shown}"), result)
            }
            Some(text) if root.is_harmless_control(path, unchecked.control, &text) => return,
            _ => (shown, remove(root, target, turn)),
        };
        let note = match result {
            Ok(()) => {
                format!("{what} could make git run a program as the operator, so it was taken out.")
            }
            Err(errno) => format!(
                "{what} could make git run a program as the operator, and could not be taken out \
                 ({}). Tell the operator.",
                errno.kind()
            ),
        };
        self.note(note);
    }
}

/// The answer to a held call that the daemon has carried out in the command's place.
fn verdict_of(result: Result<(), Errno>) -> Verdict {
    match result {
        Ok(()) => Verdict::Done,
        Err(errno) => Verdict::Fail(errno),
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
