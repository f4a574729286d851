//! What commands lack of the operator's git, and of their credentials.

use std::path::Path;

use super::{HintContext, Text};
use crate::contract::{NetworkAccess, text};
use crate::sandbox::commands::{Applies, LEFT_OUT_HOST};
use crate::tools::commands::shell::SimpleCommand;

const MAKE_COMMITS: &[&str] = &["am", "cherry-pick", "commit", "merge", "rebase", "revert"];
const TAKE_CHANGES: &[&str] = &["add", "commit", "stash", "status"];
const MADE_NO_COMMIT: &[&str] = &["fast-forward", "up to date", "nothing to commit"];
/// Git's own options that take the next word.
const OPTIONS_WITH_VALUE: [&str; 4] = ["-C", "-c", "--git-dir", "--work-tree"];

const GIT_LACKS_CREDENTIALS: &[&str] = &[
    "could not read username",
    "could not read password",
    "authentication failed for",
    "permission denied (publickey",
    "host key verification failed",
];
const UNAUTHORIZED: &[&str] = &[
    "e401",
    "e407",
    "eneedauth",
    "401 unauthorized",
    "401 error",
    "error 401",
    "got 401",
    "proxy authentication required",
    "user for",
];
const FAILED_TO_SIGN: &[&str] = &[
    "failed to sign",
    "couldn't load public key",
    "user.signingkey",
];

/// The subcommand, and the words that follow it.
fn git_words(command: &SimpleCommand) -> Option<(&str, Vec<&str>)> {
    let mut words = command
        .is("git")
        .then(|| command.arguments().iter().flatten())?;
    loop {
        let word = words.next()?.as_str();
        if OPTIONS_WITH_VALUE.contains(&word) {
            words.next();
        } else if !word.starts_with('-') {
            return Some((word, words.map(String::as_str).collect()));
        }
    }
}

fn where_it_applies(applies: Applies) -> Option<&'static str> {
    match applies {
        Applies::Never => None,
        Applies::InSomeRepositories => Some(" in some repositories"),
        Applies::Always => Some(""),
    }
}

impl HintContext<'_> {
    fn git_commands(&self) -> impl Iterator<Item = (&str, Vec<&str>)> {
        self.invocation.line.commands().iter().filter_map(git_words)
    }

    pub(super) fn git_cause(&self, errors: &Text<'_>) -> Option<String> {
        let is_online = self.invocation.spec.network != NetworkAccess::None;
        let mut subcommands = self.git_commands().map(|(subcommand, _)| subcommand);
        let alias =
            subcommands.find(|name| self.left_out.git_aliases.iter().any(|alias| alias == name));
        let note = if is_online && errors.says(GIT_LACKS_CREDENTIALS) {
            "Commands get none of the operator's credentials or SSH keys. Ask the operator to run this, or to pass a token with commands.env."
        } else if is_online && self.left_out.package_credentials && errors.says(UNAUTHORIZED) {
            "Commands get the operator's mirrors and proxies without their credentials. The operator can pass one with commands.env."
        } else if errors.says(&[LEFT_OUT_HOST]) {
            "The address of the operator's mirror seems to hold a credential, so commands do not get it. The operator can pass it with commands.env."
        } else if self.could_not_update_secret(errors) {
            "Git could not update a file on the deny list, which commands may not change, and may have stopped halfway. \
             Take this call back with undo_change, and ask the operator to run it, or to lift the file with \"!\" in workspace.deny."
        } else if errors.says(FAILED_TO_SIGN)
            && errors.says(&["failed to write commit object", "unable to sign the tag"])
        {
            "Commands get no signing keys. Pass --no-gpg-sign, or ask the operator to sign."
        } else if alias.is_some() && errors.says(&["is not a git command"]) {
            "That alias of the operator's runs a shell or holds a credential, so commands do not get it. Use git's own commands."
        } else if errors.says(&["clean filter", "smudge filter", "external filter"])
            && errors.says(&["not found", "permission denied", "'false'"])
        {
            "A filter of the operator's needs a program or a credential that commands lack, so git stopped \
             rather than store the file unfiltered. The operator can show a program with commands.read_paths."
        } else if errors.says(&[
            "not a git repository",
            "read-only file system",
            "permission denied",
            "error opening",
        ]) {
            return self.repository_outside(errors);
        } else {
            return None;
        };
        Some(note.to_owned())
    }

    fn could_not_update_secret(&self, errors: &Text<'_>) -> bool {
        let lines = errors.lines_that_say(&["unable to unlink"]);
        let mut named = lines
            .iter()
            .filter_map(|line| line.split('\'').nth(1))
            .map(Path::new);
        named.any(|path| {
            let mut places = path.ancestors().filter(|place| place.file_name().is_some());
            places.any(|place| self.masks.secrets().any(|secret| secret.ends_with(place)))
        })
    }

    fn repository_outside(&self, errors: &Text<'_>) -> Option<String> {
        let outside = self
            .sandbox
            .repository_outside(&self.invocation.view, &self.invocation.spec.cwd)?;
        let lines = errors.lines_that_say(&["not a git repository", ".git", "index.lock"]);
        if lines.is_empty()
            || (self.git_commands().next().is_none() && !errors.says(&["not a git repository"]))
        {
            return None;
        }
        let shown = text::quoted(&outside.to_string_lossy());
        Some(format!(
            "This folder belongs to a git repository in {shown}, outside the workspace. Do not run git init. \
             For git to read it, the operator can add that folder to commands.read_paths. To commit, the workspace must hold it."
        ))
    }

    /// What was different although nothing failed.
    pub(super) fn git_differences(&self) -> Vec<String> {
        let output = [self.stdout, self.stderr].join("\n");
        let runs = |subcommands: &[&str], has: &dyn Fn(&[&str]) -> bool| {
            self.git_commands()
                .any(|(subcommand, words)| subcommands.contains(&subcommand) && has(&words))
        };
        let has_any =
            |words: &[&str], options: &[&str]| words.iter().any(|word| options.contains(word));
        let has_succeeded = self.exit_code == 0;
        let commits = has_succeeded
            && !Text::new(&output).says(MADE_NO_COMMIT)
            && runs(MAKE_COMMITS, &|words| {
                !has_any(words, &["--abort", "--dry-run", "--no-commit", "--squash"])
            });
        let tags = has_succeeded
            && runs(&["tag"], &|words| {
                !words.is_empty() && !has_any(words, &["-l", "--list", "-d", "--contains"])
            });
        let pushes = has_succeeded && runs(&["push"], &|_| true);
        let reads_global = runs(&["config"], &|words| {
            has_any(words, &["--global"])
                && words
                    .iter()
                    .filter(|word| !word.starts_with('-') && **word != "get")
                    .count()
                    < 2
        });

        let mut notes = Vec::new();
        let left_out = self.left_out;
        for (is_made, applies, what) in [
            (commits, left_out.commit_signing, "commits"),
            (tags, left_out.tag_signing, "tags"),
        ] {
            if let Some(place) = where_it_applies(applies).filter(|_| is_made) {
                notes.push(format!("The operator signs {what}{place}. Commands get no signing keys, so this one is unsigned."));
            }
        }
        if let Some(place) = where_it_applies(left_out.hooks).filter(|_| commits || pushes) {
            notes.push(format!(
                "The operator has hooks from outside the workspace{place} (core.hooksPath), which did not run. commands.read_paths can show them."
            ));
        }
        if let Some(place) = where_it_applies(left_out.diff_program)
            .filter(|_| runs(&["diff"], &|_| !self.stdout.is_empty()))
        {
            notes.push(format!(
                "This is git's own diff. The operator uses another program{place} (diff.external)."
            ));
        }
        let makes_repository = has_succeeded && runs(&["init", "clone"], &|_| true);
        if makes_repository && left_out.repository_template != Applies::Never {
            notes.push("The operator's template for repositories (init.templateDir) was not used, since commands may not add hooks.".to_owned());
        }
        if let Some(path) = self.masks.changed_for_git.first()
            && runs(TAKE_CHANGES, &|_| true)
        {
            notes.push(format!(
                "{} is on the deny list, and the operator has changed it. Under Landlock git sees that, \
                 so keep it out of commits and stashes by naming the paths that you mean.",
                text::quoted(&self.invocation.view.show(path))
            ));
        }
        if reads_global {
            notes.push("The operator's git settings apply, but are not in this token's --global file. Read them without --global.".to_owned());
        }
        notes
    }
}
