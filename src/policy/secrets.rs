//! Secrets: well-known formats stay out of the log and of events, and leave the machine only with the operator's
//! word. The daemon's own appear in no reply.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex::{Captures, Regex};
use secrecy::{ExposeSecret, SecretString};

use crate::contract::text::MASK;
use serde_json::Value;

/// The tokens that the operator makes start so, and have this length.
const TOKEN_PREFIX: &str = "tb_";
const TOKEN_BYTES: usize = 46;

/// Formats whose alphabet also spells long names, such as `tb_customer_orders_by_region_and_month_total`.
const PREFIXES_OF_NAMES: [&str; 4] = [TOKEN_PREFIX, "sk-", "pypi-", "glpat-"];

/// No secret has fewer bytes, and most names in a record do.
const SHORTEST: usize = 7;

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

/// In JSON text and in URLs, the escape before a secret ends in a letter or a digit.
const AFTER_BOUNDARY: &str = r"|(\b|\\[nrt]|%[0-9A-F]{2})";

static KNOWN_FORMATS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(
        "(?-u){}",
        FORMATS.join("|").replace(r"|\b", AFTER_BOUNDARY)
    ))
    .expect("the secret formats are valid patterns")
});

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

/// `str::contains` is slow for a needle as long as a token.
fn holds(text: &str, secret: &str) -> bool {
    text.len() >= secret.len() && memchr::memmem::find(text.as_bytes(), secret.as_bytes()).is_some()
}

type TokenCheck = Box<dyn Fn(&str) -> bool + Send + Sync>;

pub(crate) struct Secrets {
    /// Tokens that the operator made are stored only as hashes, so each candidate is looked up.
    is_token: TokenCheck,
    /// The daemon's own tokens and keys, which may have any format.
    own: Vec<SecretString>,
}

impl Secrets {
    pub(crate) fn new(
        own: Vec<SecretString>,
        is_token: impl Fn(&str) -> bool + Send + Sync + 'static,
    ) -> Self {
        // Masking a placeholder such as "lm-studio" would garble ordinary text.
        let is_real = |secret: &str| {
            secret.len() >= 12
                || (secret.len() >= 8 && secret.contains(|c: char| c.is_ascii_digit()))
        };
        Self {
            is_token: Box::new(is_token),
            own: own
                .into_iter()
                .filter(|secret| is_real(secret.expose_secret()))
                .collect(),
        }
    }

    fn without_own<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut masked = Cow::Borrowed(text);
        for secret in self.own.iter().map(ExposeSecret::expose_secret) {
            if holds(&masked, secret) {
                masked = masked.replace(secret, MASK).into();
            }
        }
        if text.len() < TOKEN_BYTES {
            return masked;
        }
        let starts = memchr::memmem::find_iter(text.as_bytes(), TOKEN_PREFIX);
        let candidates = starts.filter_map(|start| text.get(start..start + TOKEN_BYTES));
        let tokens: BTreeSet<_> = candidates.filter(|found| (self.is_token)(found)).collect();
        for token in tokens {
            masked = masked.replace(token, MASK).into();
        }
        masked
    }

    pub(crate) fn hide_own_in(&self, text: &mut String) {
        if let Cow::Owned(masked) = self.without_own(text) {
            *text = masked;
        }
    }

    pub(crate) fn hide_own(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.hide_own_in(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.hide_own(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.hide_own(field)),
            _ => {}
        }
    }

    /// Also looks behind the escapes of a URL or a form.
    pub(crate) fn are_in(&self, value: &Value) -> bool {
        let holds_one = |text: &str| matches!(self.mask(text), Cow::Owned(_));
        match value {
            Value::String(text) => {
                holds_one(text)
                    || holds_one(&percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy())
            }
            Value::Array(items) => items.iter().any(|item| self.are_in(item)),
            Value::Object(fields) => fields
                .iter()
                .any(|(name, field)| holds_one(name) || self.are_in(field)),
            _ => false,
        }
    }

    pub(crate) fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if text.len() < SHORTEST {
            return text.into();
        }
        let text = self.without_own(text);
        if !KNOWN_FORMATS.is_match(&text) {
            return text;
        }
        let masked = KNOWN_FORMATS.replace_all(&text, |found: &Captures| {
            let mut context = found.iter().skip(1).flatten().map(|group| group.as_str());
            let before = context.next().unwrap_or_default();
            let after = context.next().unwrap_or_default();
            if is_name(&found[0][before.len()..]) {
                return found[0].to_owned();
            }
            format!("{before}{MASK}{after}")
        });
        if masked == text {
            return text;
        }
        masked.into_owned().into()
    }
}
