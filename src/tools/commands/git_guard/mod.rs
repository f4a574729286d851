//! Keeps a command from giving git a program to run, which git would do as the operator.
//!
//! It acts only on calls that the gate holds, so it never touches what the person made. Most such
//! calls are refused. A control that is written in place can be judged only afterwards, and then
//! only what offends is taken out.
//!
//! A "control" is a file or folder that can make git run a program, such as a hook or a config.

mod contents;
mod own_repositories;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rustix::io::Errno;

use self::contents::Unchecked;
pub(super) use self::own_repositories::OwnRepositories;
use crate::contract::{Node, PathMap, text};
use crate::sandbox::commands::{Masks, Operation, Target, Verdict};
use crate::sandbox::files::git::{self, Control};
use crate::sandbox::files::{Root, View};
use crate::tools::workspace::Turn;

const MAX_NOTES: usize = 5;
/// The clock that stamps files lags by up to this much.
const CLOCK_TICK: Duration = Duration::from_millis(10);

const MARKS_REPOSITORY: &str =
    "marks the operator's git repository as one, and so keeps git's hooks and config guarded";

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

/// Why a call is refused, in words that follow the path.
type Refusal = String;

/// A control that was found at a path.
struct OwnedControl {
    control: Control,
    /// It belongs to a repository of the person's, and not to one that the token has made.
    is_persons: bool,
}

fn off_limits() -> Refusal {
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
        if let Some(verdict) = self.change_covered_index(operation, turn) {
            return verdict;
        }
        let (target, source) = operation.targets();
        let is_link = matches!(operation, Operation::Link { .. });
        if let Some(from) = source.and_then(|source| source.path.as_deref())
            && let Err(refusal) = self.check_leaving(from, is_link)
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
            // Removing a `.git` folder fails unless it is empty, and git tries that when it cleans.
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
        let Some(path) = &target.path else {
            return;
        };
        if target.exists() || !path.ends_with("HEAD") {
            return;
        }
        let Some(folder) = path.parent() else {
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

    fn control_at(&self, path: &Path) -> Option<OwnedControl> {
        if git::is_dot_git(path) {
            let is_persons = self.masks.is_read_only(path) || self.is_persons_folder(path);
            return Some(OwnedControl {
                control: Control::GitFile,
                is_persons,
            });
        }
        let (git_dir, control) = self.root().git_control(path)?;
        Some(OwnedControl {
            control,
            is_persons: self.is_persons(git_dir),
        })
    }

    fn is_persons_folder(&self, dot_git: &Path) -> bool {
        self.root().holds(dot_git, &Node::Folder(None)) && self.is_persons(dot_git)
    }

    /// For what is removed, moved away, or given a second name, through which it could be written.
    fn check_leaving(&self, path: &Path, is_link: bool) -> Result<(), Refusal> {
        if !is_link
            && let Some(git_dir) = self.root().git_dir_known_by(path)
            && self.is_persons(git_dir)
        {
            return Err(MARKS_REPOSITORY.to_owned());
        }
        let Some(found) = self.control_at(path) else {
            return Ok(());
        };
        if found.is_persons || (is_link && !git::is_sample_hook(path)) {
            return Err(off_limits());
        }
        Ok(())
    }

    /// Refuses the last missing part of a git directory that holds a threat already.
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
        let Some(OwnedControl {
            control,
            is_persons,
        }) = self.control_at(path)
        else {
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
            Err(off_limits())
        }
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
        let replaced = self.control_at(path);
        let Some(source) = from.path.as_deref() else {
            // On `XDEV`, `mv` copies as from another file system, so each file meets the guard.
            let is_plain = replaced.is_none() && !from.may_hold_repository();
            return Ok(if is_plain {
                Verdict::Continue
            } else {
                Verdict::Fail(Errno::XDEV)
            });
        };
        if swaps {
            let is_plain = replaced.is_none() && self.control_at(source).is_none();
            self.check_completion(source)?;
            self.follow_move(path, source);
            self.follow_move(source, path);
            return if is_plain {
                Ok(Verdict::Continue)
            } else {
                Err(off_limits())
            };
        }
        self.follow_move(source, path);
        let Some(OwnedControl {
            control,
            is_persons,
        }) = replaced
        else {
            return Ok(Verdict::Continue);
        };
        if control == Control::Config && from.found.node.is_file() && !from.has_other_names {
            return self.replace_config(from, to, is_persons, turn);
        }
        let is_harmless = if is_persons {
            false
        } else if control == Control::GitFile && from.is_folder() {
            self.root().git_threats(source, path).is_empty()
        } else {
            !from.has_other_names && self.root().is_harmless_as(source, path, control)
        };
        if is_harmless {
            Ok(Verdict::Continue)
        } else {
            Err(off_limits())
        }
    }
}
