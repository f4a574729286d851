//! Telling settings that may hold a credential from those that commands can be given.
//!
//! This is the second of two checks. The first is that only settings known to be harmless are
//! looked at.

use std::ops::Range;

/// In lower case. They are searched for at the daemon's start, where a regex would cost time and
/// memory.
const SIGNS: &[&str] = &[
    "password",
    "passwd",
    "passphrase",
    "pass:",
    "token",
    "secret",
    "apikey",
    "api-key",
    "api_key",
    "_auth",
    "authorization",
    "bearer",
    "extraheader",
    "httpheaders",
];
/// The word after one of these may be a key.
const KEY_OPTIONS: [&str; 3] = ["k", "key", "pass"];
/// Over SSH, what stands before the `@` is just a user.
const SCHEMES: [&str; 3] = ["http", "ftp", "socks"];

/// Some registries put a token in the URL's path.
const MIN_TOKEN_CHARACTERS: usize = 16;

/// These hosts have a project's id in the path, which would be taken for a token.
const HOSTS_WITH_IDS: [&str; 2] = ["pkgs.dev.azure.com", ".pkgs.visualstudio.com"];

/// Where each URL has its `user:password@`. A token can stand there alone.
fn user_infos(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.match_indices("://").filter_map(|(at, separator)| {
        let scheme = text[..at]
            .rsplit(|character: char| !character.is_ascii_alphanumeric())
            .next()?;
        let scheme = scheme.to_ascii_lowercase();
        let start = at + separator.len();
        let authority = text[start..]
            .split(|character: char| character == '/' || character.is_whitespace())
            .next()?;
        let length = authority.rfind('@')? + 1;
        SCHEMES
            .iter()
            .any(|known| scheme.starts_with(known))
            .then_some(start..start + length)
    })
}

pub(super) fn are_in(text: &str) -> bool {
    let lower = text.to_lowercase();
    let is_key_option =
        |word: &str| word.starts_with('-') && KEY_OPTIONS.contains(&word.trim_start_matches('-'));
    SIGNS.iter().any(|sign| lower.contains(sign))
        || lower.split([' ', '\t', '=']).any(is_key_option)
        || user_infos(text).next().is_some()
}

/// A setting's value without the user and password of its URLs. `None` if a credential may still be
/// in it.
pub(super) fn removed_from(value: &str) -> Option<String> {
    let mut public = String::new();
    let mut taken = 0;
    for user_info in user_infos(value) {
        public += &value[taken..user_info.start];
        taken = user_info.end;
    }
    public += &value[taken..];
    let is_suspect = are_in(&public) || public.split([' ', ',']).any(is_private_address);
    (!is_suspect).then_some(public)
}

fn is_private_address(word: &str) -> bool {
    let Some((_, address)) = word.split_once("://") else {
        // A proxy needs no scheme.
        return word
            .split_once('@')
            .is_some_and(|(user, _)| user.contains(':'));
    };
    let host = address.split('/').next().unwrap_or_default();
    let mut long_parts = address
        .split('/')
        .skip(1)
        .filter(|part| part.len() >= MIN_TOKEN_CHARACTERS);
    let has_token =
        !HOSTS_WITH_IDS.iter().any(|known| host.ends_with(known)) && long_parts.any(is_random);
    address.contains('?') || has_token || has_password(address)
}

/// Whether a long part of a URL's path looks like a token, and not like words.
fn is_random(part: &str) -> bool {
    let capitals = part.matches(char::is_uppercase).count();
    let separators = part.matches(['-', '_', '.']).count();
    if part.contains(char::is_numeric) {
        separators * 8 <= part.len()
    } else {
        separators == 0 && (4..part.len() - 3).contains(&capitals)
    }
}

/// A password with a `/` in it is not found as user info.
fn has_password(address: &str) -> bool {
    let before = address.split_once('@').map(|(before, _)| before);
    before.is_some_and(|before| before.contains(':') && !before.ends_with('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_loses_its_credentials_or_is_left_out() {
        for (value, expected) in [
            (
                "https://mirror.example/simple",
                Some("https://mirror.example/simple"),
            ),
            (
                "https://me:p@ss@mirror.example/a",
                Some("https://mirror.example/a"),
            ),
            (
                "sparse+https://k3y@mirror.example/",
                Some("sparse+https://mirror.example/"),
            ),
            (
                "https://a:b@x.example,direct",
                Some("https://x.example,direct"),
            ),
            (
                "https://x.example/python-3-remote-cache/",
                Some("https://x.example/python-3-remote-cache/"),
            ),
            ("https://me:p/ss@mirror.example/a", None),
            ("me:pw@proxy.example:3128", None),
            ("https://x.example/ZkxvQhaLmWtxPqeR/simple", None),
            ("https://x.example/Zk3vQ9aLm27xPq0R/simple", None),
            ("https://x.example/simple?sig=abc", None),
        ] {
            assert_eq!(removed_from(value).as_deref(), expected, "{value}");
        }
    }
}
