//! Finds well-known secret formats, so that they stay out of the log and of events.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use secrecy::{ExposeSecret, SecretString};

const MASK: &str = "[masked]";

/// Capture groups are the context before and after the secret, which stays readable.
const FORMATS: &[&str] = &[
    // Only a key's own alphabet is masked, so a false header cannot hide a command from the log.
    r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:(?:\s|\\n|\r?\n[-+])*(?:[A-Za-z0-9+/=]{16,}|(?:Proc-Type|DEK-Info): [A-Z0-9,-]+))*(?:(?:\s|\\n|\r?\n[-+])*[A-Za-z0-9+/=]*(?:\s|\\n|\r?\n[-+])*-----END [A-Z ]*PRIVATE KEY[A-Z ]*-----)?",
    r"\btb_[A-Za-z0-9_-]{43}",
    r"\bsk-[A-Za-z0-9_-]{20,}",
    r"\b[sr]k_(?:live|test)_[A-Za-z0-9]{16,}",
    r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    r"\bgh[pousr]_[A-Za-z0-9]{30,}",
    r"\bgithub_pat_[A-Za-z0-9_]{30,}",
    r"\bglpat-[A-Za-z0-9_-]{20,}",
    r"\bxox[abeprs]-[A-Za-z0-9-]{10,}",
    r"\bAIza[A-Za-z0-9_-]{35}",
    r"\b(?:hf|npm)_[A-Za-z0-9]{30,}",
    r"\bpypi-[A-Za-z0-9_-]{50,}",
    r"\beyJ[A-Za-z0-9_-]{8,}\.eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}",
    r"(\bBearer )[A-Za-z0-9._~+/=-]{16,}",
    r"(://[A-Za-z0-9._%-]+:)[A-Za-z0-9._~%!*+=-]+(@)",
];

static KNOWN_FORMATS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!("(?-u){}", FORMATS.join("|"))).expect("the secret formats are valid patterns")
});

#[derive(Debug, Default)]
pub(crate) struct Secrets {
    /// The daemon's own tokens and keys, which may have any format.
    own: Vec<SecretString>,
}

impl Secrets {
    pub(crate) fn new(own: Vec<SecretString>) -> Self {
        Self { own }
    }

    pub(crate) fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut text = Cow::Borrowed(text);
        for secret in self.own.iter().map(ExposeSecret::expose_secret) {
            if text.contains(secret) {
                text = text.replace(secret, MASK).into();
            }
        }
        if !KNOWN_FORMATS.is_match(&text) {
            return text;
        }
        let masked = KNOWN_FORMATS.replace_all(&text, |found: &Captures| {
            let mut context = found.iter().skip(1).flatten().map(|group| group.as_str());
            format!("{}{MASK}{}", context.next().unwrap_or_default(), context.next().unwrap_or_default())
        });
        masked.into_owned().into()
    }
}
