//! Secrets: well-known formats stay out of the log and of events, and leave the machine only with
//! the operator's word. The daemon's own appear in no reply.

use std::borrow::Cow;
use std::collections::BTreeSet;

use aho_corasick::{AhoCorasick, MatchKind};
use percent_encoding::percent_decode_str;
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use super::secret_formats::{self, TOKEN_BYTES, TOKEN_PREFIX};
use crate::contract::text::MASK;

/// So much of the start of each of the daemon's own secrets is its marker.
const MARKER_BYTES: usize = 6;

/// No secret has fewer bytes, and most names in a record do.
const SHORTEST: usize = 7;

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
    /// Every secret holds one of these, so one quick scan clears nearly all text.
    markers: AhoCorasick,
}

impl Secrets {
    pub(crate) fn new(
        mut own: Vec<SecretString>,
        is_token: impl Fn(&str) -> bool + Send + Sync + 'static,
    ) -> Self {
        // Masking a placeholder such as "lm-studio" would garble ordinary text.
        let is_real = |secret: &str| {
            secret.len() >= 12
                || (secret.len() >= 8 && secret.contains(|c: char| c.is_ascii_digit()))
        };
        own.retain(|secret| is_real(secret.expose_secret()));
        let own_markers = own
            .iter()
            .map(|secret| &secret.expose_secret().as_bytes()[..MARKER_BYTES]);
        let mut markers: Vec<_> = own_markers.collect();
        for marker in secret_formats::markers() {
            markers.push(marker.as_bytes());
        }
        // Only this kind of match uses the processor's vector instructions.
        let markers = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostFirst)
            .build(markers);
        Self {
            is_token: Box::new(is_token),
            markers: markers.expect("a few short words fit into an automaton"),
            own,
        }
    }

    fn may_be_in(&self, text: &str) -> bool {
        text.len() >= SHORTEST && self.markers.is_match(text)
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
        if self.may_be_in(text)
            && let Cow::Owned(masked) = self.without_own(text)
        {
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

    /// Masks both the daemon's own secrets and those of well-known formats.
    pub(crate) fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if !self.may_be_in(text) {
            return text.into();
        }
        let text = self.without_own(text);
        secret_formats::masked(&text).map_or(text, Cow::Owned)
    }
}
