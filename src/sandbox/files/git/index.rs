//! What is staged in git's index. Editors rewrite that file all day without changing this.
//!
//! The format is in git's `gitformat-index`.

use blake3::{Hash, Hasher};

/// No real index is larger.
pub(crate) const MAX_BYTES: u64 = 256 << 20;

/// The lengths of SHA-1 and SHA-256. The file does not say which it uses.
const OBJECT_ID_BYTES: [usize; 2] = [20, 32];
/// An entry starts with times, numbers and sizes from the disk. Only its mode is staged.
const STAT_BYTES: usize = 40;
const MODE: std::ops::Range<usize> = 24..28;
const HAS_MORE_FLAGS: u16 = 0x4000;
const NAME_LENGTH: u16 = 0x0fff;

/// The hash of each entry's mode, object, flags and path. `None` if this is no index.
pub(crate) fn staged(index: &[u8]) -> Option<Hash> {
    OBJECT_ID_BYTES
        .into_iter()
        .find_map(|id_bytes| hash_entries(index.strip_prefix(b"DIRC")?, id_bytes))
}

fn hash_entries(mut rest: &[u8], id_bytes: usize) -> Option<Hash> {
    let version = u32::from_be_bytes(rest.split_off(..4)?.try_into().ok()?);
    let count = u32::from_be_bytes(rest.split_off(..4)?.try_into().ok()?);
    let mut hasher = Hasher::new();
    for _ in 0..count {
        let left_at_start = rest.len();
        hasher.update(&rest.split_off(..STAT_BYTES)?[MODE]);
        hasher.update(rest.split_off(..id_bytes)?);
        let flags = u16::from_be_bytes(rest.split_off(..2)?.try_into().ok()?);
        hasher.update(&flags.to_be_bytes());
        if flags & HAS_MORE_FLAGS != 0 {
            hasher.update(rest.split_off(..2)?);
        }
        if version == 4 {
            // A number of varying length says how much of the previous path is dropped.
            let last = rest.iter().position(|byte| byte & 0x80 == 0)?;
            hasher.update(rest.split_off(..=last)?);
        }
        let length = memchr::memchr(0, rest)?;
        hasher.update(rest.split_off(..=length)?);
        if version != 4 {
            if length.min(NAME_LENGTH.into()) != usize::from(flags & NAME_LENGTH) {
                return None;
            }
            let used = left_at_start - rest.len();
            rest.split_off(..used.next_multiple_of(8) - used)?;
        }
    }
    Some(hasher.finalize())
}
