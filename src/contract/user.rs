//! One of the people behind a `per_user` token.

use uuid::Uuid;

/// How much of an id stays readable in its name.
const MAX_READABLE_BYTES: usize = 24;
/// 80 bits, so that nobody can choose an id that gets another's name.
const HASH_DIGITS: usize = 20;

/// Safe as a file name on any file system, and in a URL. Two ids never have the same one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct UserName(String);

impl UserName {
    /// A UUID, as Open WebUI sends, is its own name. Any other id ends in its hash, which also
    /// keeps it from being a name with a meaning, such as `node_modules`.
    pub(crate) fn of_id(id: &[u8]) -> Self {
        if let Ok(uuid) = Uuid::try_parse_ascii(id)
            && uuid.to_string().as_bytes() == id
        {
            return Self(uuid.to_string());
        }
        let readable: String = id
            .iter()
            .filter(|byte| byte.is_ascii_alphanumeric())
            .take(MAX_READABLE_BYTES)
            .map(|byte| char::from(byte.to_ascii_lowercase()))
            .collect();
        let start = if readable.is_empty() {
            "user"
        } else {
            &readable
        };
        let hash = blake3::hash(id).to_hex();
        Self(format!("{start}-{}", &hash[..HASH_DIGITS]))
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}
