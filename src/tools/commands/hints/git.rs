//! What commands lack of the operator's git, and of their credentials.

use std::path::Path;

use super::HintContext;
use super::printed::Printed;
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

const CREDENTIALS_NOTE: &str = "Commands get none of the operator's credentials or SSH keys. Ask \
    the operator to run this, or to pass a token with commands.env.";
const PACKAGE_CREDENTIALS_NOTE: &str = "Commands get the operator's mirrors and proxies without \
    their credentials. The operator can pass one with commands.env.";
const MIRROR_NOTE: &str = "The address of the operator's mirror seems to hold a credential, so \
    commands do not get it. The operator can pass it with commands.env.";
const DENIED_FILE_NOTE: &str = "Git could not update a file on the deny list, which commands may \
    not change, and may have stopped halfway. Take this call back with undo_change, and ask the \
    operator to run it, or to lift the file with \"!\" in workspace.deny.";
const SIGNING_NOTE: &str =
    "Commands get no signing keys. Pass --no-gpg-sign, or ask the operator to sign.";
const ALIAS_NOTE: &str = "That alias of the operator's runs a shell or holds a credential, so \
    commands do not get it. Use git's own commands.";
const FILTER_NOTE: &str = "A filter of the operator's needs a program or a credential that \
    commands lack, so git stopped rather than store the file unfiltered. The operator can show a \
    program with commands.read_paths.";
const TEMPLATE_NOTE: &str = "The operator's template for repositories (init.templateDir) was not \
    used, since commands may not add hooks.";
const GLOBAL_CONFIG_NOTE: &str = "The operator's git settings apply, but are not in this token's \
    --global file. Read them without --global.";

/// One run of git in a command line.
struct GitCommand<'a> {
    subcommand: &'a str,
    /// The words after the subcommand, but for those that the shell expands.
    words: Vec<&'a str>,
}

impl<'a> GitCommand<'a> {
    fn of(command: &'a SimpleCommand) -> Option<Self> {
        if !command.is("git") {
            return None;
        }
        let mut words = command.arguments().iter().flatten().map(String::as_str);
        loop {
            let word = words.next()?;
            if OPTIONS_WITH_VALUE.contains(&word) {
                words.next();
            } else if !word.starts_with('-') {
                return Some(Self {
                    subcommand: word,
                    words: words.collect(),
                });
            }
        }
    }

    fn has_any(&self, options: &[&str]) -> bool {
        self.words.iter().any(|word| options.contains(word))
    }

    fn makes_commit(&self) -> bool {
        MAKE_COMMITS.contains(&self.subcommand)
            && !self.has_any(&["--abort", "--dry-run", "--no-commit", "--squash"])
    }

    fn makes_tag(&self) -> bool {
        self.subcommand == "tag"
            && !self.words.is_empty()
            && !self.has_any(&["-l", "--list", "-d", "--contains"])
    }

    fn reads_global_config(&self) -> bool {
        let is_operand = |word: &&&str| !word.starts_with('-') && **word != "get";
        // A second operand would be a value to set.
        let operands = self.words.iter().filter(is_operand).count();
        self.subcommand == "config" && self.has_any(&["--global"]) && operands < 2
    }
}

/// The words that a note puts after a setting of the operator's. `None` if it never applies.
fn where_it_applies(applies: Applies) -> Option<&'static str> {
    match applies {
        Applies::Never => None,
        Applies::InSomeRepositories => Some(" in some repositories"),
        Applies::Always => Some(""),
    }
}

impl HintContext<'_> {
    fn git_commands(&self) -> impl Iterator<Item = GitCommand<'_>> {
        self.invocation
            .line
            .commands()
            .iter()
            .filter_map(GitCommand::of)
    }

    fn runs_git(&self, subcommands: &[&str]) -> bool {
        self.git_commands()
            .any(|git| subcommands.contains(&git.subcommand))
    }

    fn runs_left_out_alias(&self) -> bool {
        let aliases = &self.left_out.git_aliases;
        self.git_commands()
            .any(|git| aliases.iter().any(|alias| alias == git.subcommand))
    }

    pub(super) fn git_cause(&self, errors: &Printed<'_>) -> Option<String> {
        let is_online = self.invocation.spec.network != NetworkAccess::None;
        let note = if is_online && errors.says(GIT_LACKS_CREDENTIALS) {
            CREDENTIALS_NOTE
        } else if is_online && self.left_out.package_credentials && errors.says(UNAUTHORIZED) {
            PACKAGE_CREDENTIALS_NOTE
        } else if errors.says(&[LEFT_OUT_HOST]) {
            MIRROR_NOTE
        } else if self.could_not_update_secret(errors) {
            DENIED_FILE_NOTE
        } else if errors.says(FAILED_TO_SIGN)
            && errors.says(&["failed to write commit object", "unable to sign the tag"])
        {
            SIGNING_NOTE
        } else if self.runs_left_out_alias() && errors.says(&["is not a git command"]) {
            ALIAS_NOTE
        } else if errors.says(&["clean filter", "smudge filter", "external filter"])
            && errors.says(&["not found", "permission denied", "'false'"])
        {
            FILTER_NOTE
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

    fn could_not_update_secret(&self, errors: &Printed<'_>) -> bool {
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

    fn repository_outside(&self, errors: &Printed<'_>) -> Option<String> {
        let outside = self
            .sandbox
            .repository_outside(&self.invocation.view, &self.invocation.spec.cwd)?;
        let lines = errors.lines_that_say(&["not a git repository", ".git", "index.lock"]);
        let is_about_git =
            self.git_commands().next().is_some() || errors.says(&["not a git repository"]);
        if lines.is_empty() || !is_about_git {
            return None;
        }
        let shown = text::quoted(&outside.to_string_lossy());
        Some(format!(
            "This folder belongs to a git repository in {shown}, outside the workspace. Do not \
             run git init. For git to read it, the operator can add that folder to \
             commands.read_paths. To commit, the workspace must hold it."
        ))
    }

    /// What was different although nothing failed.
    pub(super) fn git_differences(&self) -> Vec<String> {
        let output = [self.stdout, self.stderr].join("\n");
        let has_succeeded = self.exit_code == 0;
        let commits = has_succeeded
            && !Printed::new(&output).says(MADE_NO_COMMIT)
            && self.git_commands().any(|git| git.makes_commit());
        let tags = has_succeeded && self.git_commands().any(|git| git.makes_tag());
        let pushes = has_succeeded && self.runs_git(&["push"]);
        let shows_diff = self.runs_git(&["diff"]) && !self.stdout.is_empty();

        let mut notes = Vec::new();
        let left_out = self.left_out;
        for (is_made, applies, what) in [
            (commits, left_out.commit_signing, "commits"),
            (tags, left_out.tag_signing, "tags"),
        ] {
            if is_made && let Some(place) = where_it_applies(applies) {
                notes.push(format!(
                    "The operator signs {what}{place}. Commands get no signing keys, so this one \
                     is unsigned."
                ));
            }
        }
        if (commits || pushes)
            && let Some(place) = where_it_applies(left_out.hooks)
        {
            notes.push(format!(
                "The operator has hooks from outside the workspace{place} (core.hooksPath), which \
                 did not run. commands.read_paths can show them."
            ));
        }
        if shows_diff && let Some(place) = where_it_applies(left_out.diff_program) {
            notes.push(format!(
                "This is git's own diff. The operator uses another program{place} (diff.external)."
            ));
        }
        let makes_repository = has_succeeded && self.runs_git(&["init", "clone"]);
        if makes_repository && left_out.repository_template != Applies::Never {
            notes.push(TEMPLATE_NOTE.to_owned());
        }
        if let Some(path) = self.masks.changed_for_git.first()
            && self.runs_git(TAKE_CHANGES)
        {
            notes.push(format!(
                "{} is on the deny list, and the operator has changed it. Under Landlock git sees \
                 that, so keep it out of commits and stashes by naming the paths that you mean.",
                text::quoted(&self.invocation.view.show(path))
            ));
        }
        if self.git_commands().any(|git| git.reads_global_config()) {
            notes.push(GLOBAL_CONFIG_NOTE.to_owned());
        }
        notes
    }
}
