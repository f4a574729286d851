//! Which of the operator's git settings are copied as they are.

use super::has;

/// Sections, with `.*` if they have a name, all of whose keys are copied but for [`EXCEPTIONS`].
const SECTIONS: &str = "\
    advice am apply author blame branch branch.* checkout clean clone color color.* column \
    committer diff diff.* feature fetch filter.* grep i18n index log merge merge.* pack pretty \
    protocol protocol.* pull push rebase rerere revert stash status submodule tag transfer \
    versionsort worktree";

/// They need a key, a desktop, or the person at the terminal.
const EXCEPTIONS: &str = "\
    command difffilter external forcesignannotated gpgsign guitool pushoption showsignature tool \
    verifysignatures";

const KEYS: &[(&str, &str)] = &[
    ("commit", "cleanup status verbose"),
    (
        "core",
        "abbrev autocrlf commentchar compression eol filemode ignorecase longpaths",
    ),
    (
        "core",
        "precomposeunicode quotepath safecrlf symlinks untrackedcache whitespace",
    ),
    ("format", "pretty signoff subjectprefix numbered"),
    (
        "gc",
        "auto pruneexpire reflogexpire reflogexpireunreachable",
    ),
    ("http", "postbuffer proxy sslverify version"),
    ("http.*", "postbuffer proxy sslverify version"),
    ("init", "defaultbranch defaultobjectformat defaultrefformat"),
    (
        "lfs",
        "concurrenttransfers fetchexclude fetchinclude locksverify skipdownloaderrors",
    ),
    ("remote", "pushdefault"),
    ("user", "name email useconfigonly"),
];

/// The programs that filters and drivers name run inside the sandbox.
pub(super) fn is_copied(section: &str, key: &str) -> bool {
    if has(SECTIONS, section) {
        return !has(EXCEPTIONS, key);
    }
    KEYS.iter()
        .any(|(name, keys)| *name == section && has(keys, key))
}
