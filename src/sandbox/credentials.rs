//! Telling settings that may hold a credential from those that commands can be given.
//!
//! It is the second check. The first is that only settings known to be harmless are looked at.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

/// The `user:password@` of a URL. A token can stand there alone, but over SSH that is just a user.
const USER_INFO: &str = r"(?i)\b((?:https?|ftps?|socks[0-9a-z]*)://)[^/\s]*@";

static IN_URL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(USER_INFO).expect("the pattern is valid"));

static SIGNS: LazyLock<Regex> = LazyLock::new(|| {
    let words = "pass(?:word|wd|phrase)|pass:|token|secret|api[-_]?key|_auth|authorization|bearer|extraheader|httpheaders";
    Regex::new(&format!(r"{USER_INFO}|{words}|\s--?(?:k|key|pass)[\s=]"))
        .expect("the pattern is valid")
});

pub(super) fn are_in(text: &str) -> bool {
    SIGNS.is_match(text)
}
