//! Keys and passwords that can be told by their form.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::contract::text::MASK;

/// The tokens that the operator makes start so, and have this length.
pub(super) const TOKEN_PREFIX: &str = "tb_";
pub(super) const TOKEN_BYTES: usize = 46;

/// Formats whose alphabet also spells long names, such as
/// `tb_customer_orders_by_region_and_month_total`.
const PREFIXES_OF_NAMES: [&str; 4] = [TOKEN_PREFIX, "sk-", "pypi-", "glpat-"];

struct Format {
    /// Every match holds one of these.
    markers: &'static [&'static str],
    /// Capture groups are the context before and after the secret, which stays readable.
    pattern: &'static str,
}

const FORMATS: &[Format] = &[
    // Only a key's own alphabet is masked, so a false header cannot hide a command from the log.
    Format {
        markers: &["-----BEGIN "],
        pattern: r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:(?:\s|\\n|\r?\n[-+])*(?:[A-Za-z0-9+/=]{16,}|(?:Proc-Type|DEK-Info): [A-Z0-9,-]+))*(?:(?:\s|\\n|\r?\n[-+])*[A-Za-z0-9+/=]*(?:\s|\\n|\r?\n[-+])*-----END [A-Z ]*PRIVATE KEY[A-Z ]*-----)?",
    },
    Format {
        markers: &["tb_"],
        pattern: r"\btb_[A-Za-z0-9_-]{43}",
    },
    Format {
        markers: &["sk-"],
        pattern: r"\bsk-[A-Za-z0-9_-]{20,}",
    },
    Format {
        markers: &["k_live_", "k_test_"],
        pattern: r"\b[sr]k_(?:live|test)_[A-Za-z0-9]{16,}",
    },
    Format {
        markers: &["AKIA", "ASIA"],
        pattern: r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    },
    Format {
        markers: &["ghp_", "gho_", "ghu_", "ghs_", "ghr_"],
        pattern: r"\bgh[pousr]_[A-Za-z0-9]{30,}",
    },
    Format {
        markers: &["github_pat_"],
        pattern: r"\bgithub_pat_[A-Za-z0-9_]{30,}",
    },
    Format {
        markers: &["glpat-"],
        pattern: r"\bglpat-[A-Za-z0-9_-]{20,}",
    },
    Format {
        markers: &["xox"],
        pattern: r"\bxox[abeprs]-[A-Za-z0-9-]{10,}",
    },
    Format {
        markers: &["AIza"],
        pattern: r"\bAIza[A-Za-z0-9_-]{35}",
    },
    Format {
        markers: &["hf_", "npm_"],
        pattern: r"\b(?:hf|npm)_[A-Za-z0-9]{30,}",
    },
    Format {
        markers: &["pypi-"],
        pattern: r"\bpypi-[A-Za-z0-9_-]{50,}",
    },
    Format {
        markers: &["eyJ"],
        pattern: r"\beyJ[A-Za-z0-9_-]{8,}\.eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}",
    },
    Format {
        markers: &["Bearer "],
        pattern: r"(\bBearer )[A-Za-z0-9._~+/=-]{16,}",
    },
    Format {
        markers: &["://"],
        pattern: r"(://[A-Za-z0-9._%-]+:)[A-Za-z0-9._~%!*+=-]+(@)",
    },
];

/// In JSON text and in URLs, the escape before a secret ends in a letter or a digit.
const AFTER_BOUNDARY: &str = r"|(\b|\\[nrt]|%[0-9A-F]{2})";

static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    let patterns: Vec<_> = FORMATS.iter().map(|format| format.pattern).collect();
    let any = patterns.join("|").replace(r"|\b", AFTER_BOUNDARY);
    Regex::new(&format!("(?-u){any}")).expect("the secret formats are valid patterns")
});

/// A text that has none of these holds no secret of a known format.
pub(super) fn markers() -> impl Iterator<Item = &'static str> {
    FORMATS.iter().flat_map(|format| format.markers).copied()
}

/// `None` if there is nothing to mask.
pub(super) fn masked(text: &str) -> Option<String> {
    if !PATTERN.is_match(text) {
        return None;
    }
    let masked = PATTERN.replace_all(text, |found: &Captures| {
        let mut context = found.iter().skip(1).flatten().map(|group| group.as_str());
        let before = context.next().unwrap_or_default();
        let after = context.next().unwrap_or_default();
        if is_name(&found[0][before.len()..]) {
            return found[0].to_owned();
        }
        format!("{before}{MASK}{after}")
    });
    (masked != text).then(|| masked.into_owned())
}

/// Whether a match is three or more words. A random key mixes letter case and digits all through.
fn is_name(found: &str) -> bool {
    let Some(rest) = PREFIXES_OF_NAMES
        .iter()
        .find_map(|prefix| found.strip_prefix(prefix))
    else {
        return false;
    };
    let is_word = |word: &str| {
        let letters = word.trim_end_matches(|c: char| c.is_ascii_digit());
        let is_one_case = letters
            .bytes()
            .skip(1)
            .all(|byte| byte.is_ascii_lowercase())
            || letters.bytes().all(|byte| byte.is_ascii_uppercase());
        let starts_as_word = !letters.starts_with(|c: char| c.is_ascii_digit());
        let digits = word.len() - letters.len();
        let is_numbered_word = is_one_case && starts_as_word && letters.len() <= 20 && digits <= 4;
        let is_date = letters.is_empty() && digits <= 8;
        // Such as "b2b" and "2nd".
        let is_short = word.len() <= 3 && !word.contains(|c: char| c.is_ascii_uppercase());
        is_numbered_word || is_date || is_short
    };
    let words: Vec<_> = rest.split(['_', '-']).collect();
    words.len() >= 3 && words.into_iter().all(is_word)
}

#[cfg(test)]
mod tests {
    use proptest::strategy::{Strategy, ValueTree};
    use proptest::test_runner::TestRunner;

    #[test]
    fn every_match_of_a_format_holds_one_of_its_markers() {
        let mut runner = TestRunner::deterministic();
        for format in super::FORMATS {
            // The generator knows no word boundaries.
            let pattern = format.pattern.replace(r"\b", "");
            let matches = proptest::string::string_regex(&pattern).unwrap();
            for _ in 0..100 {
                let secret = matches.new_tree(&mut runner).unwrap().current();
                let is_marked = format.markers.iter().any(|marker| secret.contains(marker));
                assert!(is_marked, "{secret}");
            }
        }
    }
}
