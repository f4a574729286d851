//! Sorting the lines of a git config into those that are known to be harmless, and all others.
//!
//! Only the plain forms that git itself writes can be harmless. So a line that git would read in
//! another way than this does is never let through.

use std::sync::LazyLock;

use regex::bytes::Regex;

/// Each section, with `.*` if it has a name, and its keys that name no program and no other config.
const HARMLESS: &[(&str, &str)] = &[
    ("advice", "detachedhead addignoredfile statushints"),
    ("author", "name email"),
    ("branch", "autosetupmerge autosetuprebase sort"),
    (
        "branch.*",
        "remote pushremote merge rebase description vscode-merge-base",
    ),
    ("color", "ui"),
    ("commit", "gpgsign verbose"),
    ("committer", "name email"),
    (
        "core",
        "repositoryformatversion filemode bare logallrefupdates ignorecase symlinks",
    ),
    (
        "core",
        "precomposeunicode sparsecheckout sparsecheckoutcone autocrlf eol safecrlf",
    ),
    (
        "core",
        "quotepath abbrev compression longpaths whitespace untrackedcache",
    ),
    ("diff", "algorithm renames"),
    (
        "extensions",
        "objectformat refstorage worktreeconfig partialclone relativeworktrees",
    ),
    ("fetch", "prune prunetags"),
    ("gc", "auto"),
    ("index", "sparse version"),
    ("init", "defaultbranch"),
    ("lfs", "repositoryformatversion fetchinclude fetchexclude"),
    ("lfs.*", "access locksverify"),
    ("merge", "ff conflictstyle"),
    ("pull", "rebase ff"),
    ("push", "default autosetupremote followtags"),
    ("rebase", "autostash autosquash updaterefs"),
    ("receive", "denynonfastforwards"),
    ("remote", "pushdefault"),
    (
        "remote.*",
        "url pushurl fetch push tagopt prune mirror promisor partialclonefilter",
    ),
    ("rerere", "enabled"),
    ("status", "short branch showuntrackedfiles"),
    ("submodule", "active recurse"),
    (
        "submodule.*",
        "url active branch ignore shallow fetchrecursesubmodules",
    ),
    ("tag", "gpgsign sort"),
    ("user", "name email useconfigonly"),
];

/// Their values can be addresses, and `ext::` in one names a program.
const ADDRESSES: [&str; 6] = [
    "url",
    "pushurl",
    "remote",
    "pushremote",
    "pushdefault",
    "partialclone",
];

static HEADER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?-u)^\[([A-Za-z]+)( "[^"\\\x00]*")?\]$"#).expect("the pattern is valid")
});
static SETTING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)^([A-Za-z][A-Za-z0-9-]*)[ \t]*(?:=[ \t]*(.*))?$")
        .expect("the pattern is valid")
});

pub(crate) struct Config<'a> {
    lines: Vec<Line<'a>>,
}

struct Line<'a> {
    /// With its line end.
    text: &'a [u8],
    /// `None` for a harmless line.
    risk: Option<Risk<'a>>,
}

#[derive(PartialEq, Eq)]
struct Risk<'a> {
    header: &'a [u8],
    setting: &'a [u8],
}

impl Risk<'_> {
    /// Such as `core.fsmonitor`. The value is left out, since it may be a secret.
    fn name(&self) -> String {
        let section = HEADER.captures(self.header);
        match section.zip(SETTING.captures(self.setting)) {
            Some((section, key)) => {
                String::from_utf8_lossy(&[&section[1], &key[1]].join(&b'.')).into_owned()
            }
            None => "a line in an unusual form".to_owned(),
        }
    }
}

/// `allows_work_tree` judges the value of `core.worktree`.
pub(super) fn parse(text: &[u8], allows_work_tree: impl Fn(&[u8]) -> bool) -> Config<'_> {
    let mut lines = Vec::new();
    let mut header: &[u8] = b"";
    let mut is_continued = false;
    for text in text.split_inclusive(|byte| *byte == b'\n') {
        let line = text.trim_ascii();
        let continues_previous = is_continued;
        is_continued = line.ends_with(b"\\");
        let is_harmless = if continues_previous || is_continued {
            // Git may or may not take the next line for a header.
            header = b"";
            false
        } else {
            match line.first() {
                None | Some(b'#' | b';') => true,
                Some(b'[') => {
                    header = line;
                    HEADER.is_match(line)
                }
                Some(_) => is_harmless_setting(header, line, &allows_work_tree),
            }
        };
        let risk = Risk {
            header,
            setting: line,
        };
        lines.push(Line {
            text,
            risk: (!is_harmless).then_some(risk),
        });
    }
    Config { lines }
}

fn is_harmless_setting(
    header: &[u8],
    line: &[u8],
    allows_work_tree: impl Fn(&[u8]) -> bool,
) -> bool {
    let Some((header, setting)) = HEADER.captures(header).zip(SETTING.captures(line)) else {
        return false;
    };
    let mut section = String::from_utf8_lossy(&header[1]).to_lowercase();
    if header.get(2).is_some() {
        section += ".*";
    }
    let key = String::from_utf8_lossy(&setting[1]).to_lowercase();
    let value = setting.get(2).map_or(&b""[..], |value| value.as_bytes());
    let is_literal = !value.iter().any(|byte| b"\"\\".contains(byte));
    if section == "core" && key == "worktree" {
        return is_literal
            && !value.iter().any(|byte| b"#;~".contains(byte))
            && allows_work_tree(value);
    }
    // Any other value can name a command.
    if section == "submodule.*" && key == "update" {
        return matches!(value, b"checkout" | b"rebase" | b"merge" | b"none");
    }
    let is_plain_address =
        is_literal && !value.starts_with(b"-") && memchr::memmem::find(value, b"::").is_none();
    if ADDRESSES.contains(&key.as_str()) && !is_plain_address {
        return false;
    }
    HARMLESS
        .iter()
        .any(|(name, keys)| *name == section && keys.split(' ').any(|listed| listed == key))
}

impl Config<'_> {
    fn risks(&self) -> impl Iterator<Item = &Risk<'_>> {
        self.lines.iter().filter_map(|line| line.risk.as_ref())
    }

    fn has(&self, risk: &Risk<'_>) -> bool {
        self.risks().any(|own| own == risk)
    }

    pub(crate) fn is_harmless(&self) -> bool {
        self.risks().next().is_none()
    }

    /// The names of the settings that are not known to be harmless, and that `old` lacks.
    pub(crate) fn added_to(&self, old: &Config<'_>) -> Vec<String> {
        let added = self.risks().filter(|risk| !old.has(risk));
        added.map(Risk::name).collect()
    }

    /// The name of the first such setting that was added, changed, moved or removed.
    pub(crate) fn first_risky_change(&self, old: &Config<'_>) -> Option<String> {
        if self.risks().eq(old.risks()) {
            return None;
        }
        let mut changed = self.added_to(old).into_iter().chain(old.added_to(self));
        changed
            .next()
            .or_else(|| old.risks().next().map(Risk::name))
    }

    /// The text without the settings that [`Config::added_to`] names.
    pub(crate) fn without_added(&self, old: &Config<'_>) -> Vec<u8> {
        let stays = |line: &&Line<'_>| line.risk.as_ref().is_none_or(|risk| old.has(risk));
        let staying = self.lines.iter().filter(stays);
        staying.flat_map(|line| line.text).copied().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(text: &str) -> Config<'_> {
        parse(text.as_bytes(), |_| false)
    }

    #[test]
    fn only_listed_keys_in_plain_forms_are_harmless() {
        for (text, is_harmless) in [
            ("[core]\n\tbare = false\n[pull]\n\trebase\n", true),
            ("[CORE]\r\n\tFileMode=true\r\n; a comment\n", true),
            (
                "[remote \"origin\"]\n\turl = git@example.com:a/b.git\n",
                true,
            ),
            ("[user]\n\tname = \"Zoë \\\"Z\\\"\"\n", true),
            ("[submodule \"a\"]\n\tupdate = rebase\n", true),
            ("[submodule \"a\"]\n\tupdate = !x\n", false),
            ("[core]\n\tfsmonitor = x\n", false),
            ("[core]\n\tworktree = /\n", false),
            ("[include]\n\tpath = x\n", false),
            ("[url \"x\"]\n\tinsteadOf = y\n", false),
            ("[remote \"o\"]\n\turl = ext::sh\n", false),
            ("[remote \"o\"]\n\turl = ext:\"\":sh\n", false),
            ("[branch \"m\"]\n\tremote = ext::sh\n", false),
            ("[user] [core] pager = x\n", false),
            ("[alias]\n\tname = !x\n", false),
            ("[alias]\n#\\\n[user]\n\tname = !x\n", false),
            ("[user]\n\tname = a\\\n[core]\n", false),
        ] {
            assert_eq!(config(text).is_harmless(), is_harmless, "{text:?}");
        }
    }

    #[test]
    fn only_the_added_setting_is_taken_out() {
        let old = config("[core]\n\teditor = vi\n");
        let new = config("[core]\n\teditor = vi\n\tpager = x\n[pull]\n\trebase = true\n");
        assert_eq!(new.added_to(&old), ["core.pager"]);
        assert_eq!(
            new.without_added(&old),
            b"[core]\n\teditor = vi\n[pull]\n\trebase = true\n"
        );
    }

    #[test]
    fn removing_a_persons_setting_is_a_risky_change() {
        let old = config("[core]\n\teditor = vi\n");
        let change = config("[core]\n").first_risky_change(&old);
        assert_eq!(change.as_deref(), Some("core.editor"));
    }
}
