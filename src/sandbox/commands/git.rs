//! Git runs what a repository's hooks and config name, as the operator and outside the sandbox. Those that exist are
//! mounted read-only. No mount can stop new ones being made, so those are renamed once they are found.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use crate::contract::{CallId, Node, Step, random_id};
use crate::sandbox::files::{Conditions, Kind, Root, joined};

/// `commondir` would send git to another folder for the rest.
pub(super) const CONTROLS: [&str; 4] = ["hooks", "config", "config.worktree", "commondir"];

/// Says whether there was something to rename.
pub(super) fn disarm(root: &Root, path: &Path) -> bool {
    let step = Step::Move {
        from: path.to_owned(),
        to: path.with_added_extension(random_id("blocked")),
        node: Node::Special,
    };
    let conditions = Conditions {
        call: CallId::generate(),
        seen: None,
        modified: None,
    };
    matches!(root.kind(path), Ok(Some(_))) && root.apply(&step, conditions).is_ok()
}

fn small_text(root: &Root, path: &Path) -> Option<String> {
    String::from_utf8(
        root.open_file(path)
            .ok()
            .filter(|open| open.stamp.size() < 1 << 20)?
            .read_all()
            .ok()?,
    )
    .ok()
}

/// Whether it holds only what `git init`, `clone` and `remote` write, none of which names a program.
fn is_plain_config(text: &str) -> bool {
    static LINE: LazyLock<Regex> = LazyLock::new(|| {
        let sections = r#"\[(core|extensions|init|user|(remote|branch|submodule) "[[:print:]--["\\]]*"|submodule)\]"#;
        let keys = "repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|precomposeunicode|worktree|sparsecheckout\
                    |objectformat|refstorage|defaultbranch|name|email|url|pushurl|fetch|tagopt|promisor|partialclonefilter|remote|merge|active";
        Regex::new(&format!(
            r"(?i-u)^\s*({sections}|({keys}) = [[:print:]--\\]*)?$"
        ))
        .expect("the pattern is valid")
    });
    text.lines().all(|line| {
        !line.contains("::")
            && (LINE.is_match(line)
                || line
                    .strip_prefix("\tname = ")
                    .is_some_and(|name| !name.contains('\\')))
    })
}

/// What must be renamed of a repository that a command made. `dot_git` is its `.git`, a folder or a file that names one.
pub(super) fn threats_in(root: &Root, dot_git: &Path) -> Vec<PathBuf> {
    let named =
        || {
            let text = small_text(root, dot_git)?;
            let named = Path::new(text.strip_prefix("gitdir: ")?.trim_end());
            let folder = joined(&root.absolute(dot_git.parent()?), named)
                .and_then(|folder| Some(folder.strip_prefix(root.path()).ok()?.to_owned()));
            // Only there do later commands find its controls read-only.
            folder.filter(|folder| {
                folder.iter().collect::<Vec<_>>().windows(2).any(|pair| {
                    pair[0] == ".git" && (pair[1] == "modules" || pair[1] == "worktrees")
                })
            })
        };
    let is_folder = |path: &PathBuf| root.kind(path) == Ok(Some(Kind::Directory));
    let Some(folder) = Some(dot_git.to_owned())
        .filter(is_folder)
        .or_else(named)
        .filter(is_folder)
    else {
        return vec![dot_git.to_owned()];
    };
    let is_harmless = |name: &&str| match (*name, folder.join(name)) {
        ("hooks", hooks) => root.names_in(&hooks).is_ok_and(|names| {
            names.iter().all(|hook| {
                Path::new(hook)
                    .extension()
                    .is_some_and(|ending| ending == "sample")
            })
        }),
        ("commondir", file) => {
            small_text(root, &file).is_some_and(|text| text.trim() == "../..")
                && folder
                    .parent()
                    .is_some_and(|above| above.ends_with(".git/worktrees"))
        }
        (_, file) => small_text(root, &file).is_some_and(|text| {
            is_plain_config(&text)
                && (folder != dot_git || !text.to_lowercase().contains("worktree ="))
        }),
    };
    CONTROLS
        .into_iter()
        .filter(|name| !is_harmless(name))
        .map(|name| folder.join(name))
        .collect()
}
