//! Git's index: what is staged in it, and what it remembers of each file on disk.
//!
//! The format is in git's `gitformat-index`.

use std::ffi::OsStr;
use std::fs::Metadata;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use blake3::{Hash, Hasher};
use sha1::{Digest, Sha1};
use sha2::Sha256;

/// No real index is larger.
pub(crate) const MAX_BYTES: u64 = 256 << 20;

/// The lengths of SHA-1 and SHA-256. The file does not say which it uses.
const SHA1_BYTES: usize = 20;
const OBJECT_ID_BYTES: [usize; 2] = [SHA1_BYTES, 32];
/// An entry starts with times, numbers and sizes from the disk. Only its mode is staged.
const STAT_BYTES: usize = 40;
const MODE: Range<usize> = 24..28;
const SIZE: Range<usize> = 36..40;
const HAS_MORE_FLAGS: u16 = 0x4000;
const STAGE: u16 = 0x3000;
const NAME_LENGTH: u16 = 0x0fff;

/// A regular file that is not in conflict.
#[derive(Clone, Debug)]
pub(crate) struct TrackedFile {
    /// From the top of the work tree.
    pub path: PathBuf,
    pub is_executable: bool,
    /// As git last saw it. It is 0 if git does not trust that.
    pub size: u32,
    object_id: Vec<u8>,
    /// Of its entry in the index.
    offset: usize,
}

struct Entry<'a> {
    offset: usize,
    stat: &'a [u8],
    /// The object, the flags and the path, as they are stored.
    staged: &'a [u8],
    flags: u16,
    path: &'a [u8],
}

/// The hash of each entry's mode, object, flags and path. `None` if this is no index.
///
/// Editors rewrite the index all day without changing this.
pub(crate) fn staged(index: &[u8]) -> Option<Hash> {
    OBJECT_ID_BYTES.into_iter().find_map(|id_bytes| {
        let mut hasher = Hasher::new();
        for_each_entry(index, id_bytes, |entry| {
            hasher.update(&entry.stat[MODE]).update(entry.staged);
        })?;
        Some(hasher.finalize())
    })
}

pub(crate) fn tracked_files(index: &[u8], is_wanted: impl Fn(&Path) -> bool) -> Vec<TrackedFile> {
    let read_with_id_length = |id_bytes| {
        let mut files = Vec::new();
        for_each_entry(index, id_bytes, |entry| {
            let number = |field: Range<usize>| {
                u32::from_be_bytes(entry.stat[field].try_into().unwrap_or_default())
            };
            let path = Path::new(OsStr::from_bytes(entry.path));
            let is_file = number(MODE) & libc::S_IFMT == libc::S_IFREG;
            if is_file && entry.flags & STAGE == 0 && is_wanted(path) {
                files.push(TrackedFile {
                    path: path.to_owned(),
                    is_executable: number(MODE) & libc::S_IXUSR != 0,
                    size: number(SIZE),
                    object_id: entry.staged[..id_bytes].to_vec(),
                    offset: entry.offset,
                });
            }
        })?;
        Some(files)
    };
    OBJECT_ID_BYTES
        .into_iter()
        .find_map(read_with_id_length)
        .unwrap_or_default()
}

impl TrackedFile {
    /// Whether exactly these bytes are staged.
    pub(crate) fn is_staged_as(&self, contents: &[u8]) -> bool {
        let header = format!("blob {}\0", contents.len());
        let blob = [header.as_bytes(), contents].concat();
        digest(self.object_id.len(), &blob) == self.object_id
    }
}

/// Makes the index that these files came from say that each is unchanged while it has this
/// metadata.
pub(crate) fn remember_as(index: &mut [u8], files: &[(&TrackedFile, Metadata)]) {
    for (file, found) in files {
        let stat = &mut index[file.offset..][..STAT_BYTES];
        let mode = u32::from_be_bytes(stat[MODE].try_into().unwrap_or_default());
        // Git keeps the low 32 bits of each.
        let fields = [
            found.ctime() as u32,
            found.ctime_nsec() as u32,
            found.mtime() as u32,
            found.mtime_nsec() as u32,
            found.dev() as u32,
            found.ino() as u32,
            mode,
            found.uid(),
            found.gid(),
            found.size() as u32,
        ];
        stat.copy_from_slice(fields.map(u32::to_be_bytes).as_flattened());
    }
    if let Some((file, _)) = files.first() {
        let (body, checksum) = index.split_at_mut(index.len() - file.object_id.len());
        checksum.copy_from_slice(&digest(checksum.len(), body));
    }
}

fn digest(length: usize, bytes: &[u8]) -> Vec<u8> {
    if length == SHA1_BYTES {
        Sha1::digest(bytes).to_vec()
    } else {
        Sha256::digest(bytes).to_vec()
    }
}

/// `None` if this is no index with object ids of that length.
fn for_each_entry(index: &[u8], id_bytes: usize, mut visit: impl FnMut(&Entry<'_>)) -> Option<()> {
    let mut rest = index.strip_prefix(b"DIRC")?;
    let version = u32::from_be_bytes(rest.split_off(..4)?.try_into().ok()?);
    let count = u32::from_be_bytes(rest.split_off(..4)?.try_into().ok()?);
    let mut path = Vec::new();
    for _ in 0..count {
        let offset = index.len() - rest.len();
        let stat = rest.split_off(..STAT_BYTES)?;
        rest.split_off(..id_bytes)?;
        let flags = u16::from_be_bytes(rest.split_off(..2)?.try_into().ok()?);
        if flags & HAS_MORE_FLAGS != 0 {
            rest.split_off(..2)?;
        }
        let dropped = if version == 4 {
            take_varint(&mut rest)?
        } else {
            path.len()
        };
        path.truncate(path.len().checked_sub(dropped)?);
        let length = memchr::memchr(0, rest)?;
        path.extend(&rest.split_off(..=length)?[..length]);
        let end = index.len() - rest.len();
        if version != 4 {
            if length.min(NAME_LENGTH.into()) != usize::from(flags & NAME_LENGTH) {
                return None;
            }
            let entry_bytes = end - offset;
            let padding = entry_bytes.next_multiple_of(8) - entry_bytes;
            rest.split_off(..padding)?;
        }
        visit(&Entry {
            offset,
            stat,
            staged: &index[offset + STAT_BYTES..end],
            flags,
            path: &path,
        });
    }
    Some(())
}

/// In version 4, such a number says how much of the previous path is dropped.
fn take_varint(rest: &mut &[u8]) -> Option<usize> {
    let mut number = 0usize;
    loop {
        let byte = *rest.split_off_first()?;
        number = number.checked_add((byte & 0x7f).into())?;
        if byte & 0x80 == 0 {
            return Some(number);
        }
        number = number.checked_add(1)?.checked_mul(128)?;
    }
}
