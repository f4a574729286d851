//! Failures that come from files that are hidden or read-only.

use std::path::{Path, PathBuf};

use super::HintContext;
use super::printed::Printed;
use crate::contract::text;
use crate::sandbox::commands::{Access, Sight};
use crate::sandbox::files::joined;
use crate::tools::commands::invocation::Invocation;

const READ_ONLY: &[&str] = &["read-only file system", "erofs"];
const REFUSED: &[&str] = &[
    "permission denied",
    "operation not permitted",
    "eacces",
    "eperm",
    "accessdeniedexception",
];
const MISSING: &[&str] = &[
    "no such file",
    "not found",
    "does not exist",
    "directory nonexistent",
    "cannot find",
    "enoent",
];
/// What programs say of a mask, besides that they may not open it.
const MASKED: &[&str] = &[
    "no such device or address",
    "unsupported file type",
    "can only add regular files",
    "cannot hash",
];
const NOT_EXECUTABLE: i32 = 126;
/// Each is looked up on the disk.
const MAX_WORDS: usize = 200;

const PINNED_FOLDER_NOTE: &str = "A folder that holds a denied file or the operator's git \
    repository cannot be renamed or removed by a command (workspace.deny). Try move_file.";
const HIDDEN_GIT_NOTE: &str = "A command of commands.allow sees .git only if it is git. To look, \
    run it with sh -c, which asks for approval.";
const LISTED_NOTE: &str = "This command is in commands.allow, so it ran read-only. To let it \
    write, run it with sh -c, which asks for approval.";
const NO_WRITE_PERMISSION_NOTE: &str =
    "The command ran without the write permission, which its token or its tool lacks.";
const NOT_WRITABLE_NOTE: &str =
    "Of the workspace, commands can change only the folders in workspace.writable.";
const OUTSIDE_NOTE: &str = "Outside the workspace, commands write only to $TMPDIR and $HOME. \
    Install there, as with a virtualenv, pip --user or npm -g.";

fn words_of<'a>(lines: &[&'a str]) -> Vec<&'a str> {
    let separators = [
        ' ', '\'', '"', '`', ':', '‘', '’', '(', ')', '[', ']', ',', ';',
    ];
    let words = lines.iter().rev().flat_map(|line| line.split(separators));
    words
        .filter(|word| !word.is_empty())
        .take(MAX_WORDS)
        .collect()
}

impl HintContext<'_> {
    pub(super) fn file_cause(&self, errors: &Printed<'_>) -> Option<String> {
        let refused = words_of(&errors.lines_that_say(&[REFUSED, READ_ONLY, MASKED].concat()));
        let missing = words_of(&errors.lines_that_say(MISSING));
        if let Some(note) = self.denied_file(&refused, &missing) {
            return Some(note);
        }
        if !self.is_landlock() && errors.says(&["resource busy"]) && self.masks.has_pinned_folders()
        {
            return Some(PINNED_FOLDER_NOTE.to_owned());
        }
        // Under bubblewrap, what is refused for another reason would be refused to the operator
        // too.
        let is_sandbox_refusal = errors.says(READ_ONLY)
            || (self.is_landlock() && self.exit_code != NOT_EXECUTABLE && errors.says(REFUSED));
        let refused = if is_sandbox_refusal {
            refused
        } else {
            Vec::new()
        };
        let hidden = if self.is_landlock() {
            &refused
        } else {
            &missing
        };
        self.hidden_path(hidden)
            .or_else(|| self.read_only(&refused).map(str::to_owned))
            .or_else(|| self.missing_program(errors))
    }

    /// The absolute path that a word names. No link is followed.
    fn path_of(&self, word: &str) -> Option<PathBuf> {
        let Invocation { view, spec, .. } = self.invocation;
        let cwd = view.root.absolute(&spec.cwd);
        joined(&cwd, Path::new(word))
    }

    fn in_workspace(&self, word: &str) -> Option<PathBuf> {
        let path = self.path_of(word)?;
        let inside = path.strip_prefix(self.invocation.view.root.path()).ok()?;
        Some(inside.to_owned())
    }

    fn denied_file(&self, refused: &[&str], missing: &[&str]) -> Option<String> {
        let is_masked = |word: &&&str| {
            self.in_workspace(word)
                .is_some_and(|path| self.masks.hides(&path))
        };
        // The command may have changed its folder, and git names files from the repository's top.
        let is_end_of_masked = |word: &&&str| self.masks.hides_one_ending_in(Path::new(word));
        let word = refused.iter().chain(missing).find(is_masked);
        let word = word.or_else(|| refused.iter().find(is_end_of_masked))?;
        if word.split('/').any(|name| name == ".git") {
            return self
                .invocation
                .is_listed
                .then(|| HIDDEN_GIT_NOTE.to_owned());
        }
        Some(format!(
            "{} is hidden from commands by the deny list. If a program needs it, name it in \
             reveal. The operator can lift it with \"!\" in workspace.deny.",
            text::quoted(word)
        ))
    }

    fn hidden_path(&self, words: &[&str]) -> Option<String> {
        let paths = words
            .iter()
            .filter(|word| word.starts_with('/') || word.starts_with(".."));
        for path in paths.filter_map(|word| self.path_of(word)) {
            let shown = text::quoted(&path.to_string_lossy());
            let note = match self.sandbox.sight_of(&path, &self.invocation.view) {
                Sight::Hidden => format!(
                    "Commands do not see {shown}. Outside the workspace they write only to \
                     $TMPDIR and $HOME, and the operator can show more with commands.read_paths."
                ),
                Sight::OnlyInOperatorsHome => format!(
                    "$HOME is this token's own, so {shown} is not the operator's. The operator \
                     can show theirs with commands.read_paths."
                ),
                _ => continue,
            };
            return Some(note);
        }
        None
    }

    fn read_only(&self, refused: &[&str]) -> Option<&'static str> {
        let root = &self.invocation.view.root;
        let is_closed_to_operator = |word: &&str| {
            self.path_of(word)
                .is_some_and(|path| self.sandbox.is_closed_to_operator(&path))
        };
        if refused.is_empty() || refused.iter().any(is_closed_to_operator) {
            return None;
        }
        if self.invocation.is_listed {
            return Some(LISTED_NOTE);
        }
        if self.invocation.spec.access != Access::ReadWrite {
            return Some(NO_WRITE_PERMISSION_NOTE);
        }
        let is_outside = |word: &&str| {
            if !word.contains('/') {
                return false;
            }
            self.path_of(word).is_some_and(|path| {
                self.sandbox.sight_of(&path, &self.invocation.view) != Sight::Own
                    && !path.starts_with(root.path())
            })
        };
        let is_not_writable = |word: &&str| {
            word.contains(['/', '.'])
                && self
                    .in_workspace(word)
                    .is_some_and(|path| !root.is_writable(&path))
        };
        if refused.iter().any(is_not_writable) {
            return Some(NOT_WRITABLE_NOTE);
        }
        refused.iter().any(is_outside).then_some(OUTSIDE_NOTE)
    }

    fn missing_program(&self, errors: &Printed<'_>) -> Option<String> {
        let not_found =
            words_of(&errors.lines_that_say(&["not found", "no such file or directory"]));
        let commands = self.invocation.line.commands();
        let programs = commands.iter().filter_map(|command| command.program());
        for program in programs.filter(|program| !program.contains('/')) {
            let quoted = text::quoted(program);
            if not_found.contains(&program) && self.sandbox.is_installed_out_of_sight(program) {
                return Some(format!(
                    "{quoted} is installed, but not where commands see it. The operator can put \
                     its folder on the daemon's PATH or in commands.read_paths, and restart the \
                     daemon."
                ));
            }
            if errors.says(&["no module named", "cannot find module"])
                && self.sandbox.is_shown_alone(program)
            {
                return Some(format!(
                    "Commands see {quoted}, but not the files beside it. The operator can add its \
                     folder to commands.read_paths."
                ));
            }
        }
        None
    }
}
