//! Looking at what stands at a checked path.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rustix::fs::{Access, AtFlags, OFlags, RawDir, Stat};
use rustix::io::Errno;

use super::{Kind, Root};
use crate::contract::{Attributes, Node};

/// Opening a pipe that took a file's place must not wait for a writer.
pub(super) const READ_FILE: OFlags = OFlags::RDONLY
    .union(OFlags::NONBLOCK)
    .union(OFlags::NOCTTY)
    .union(OFlags::NOFOLLOW);

/// Tells whether a file is still the one that was looked at, without reading it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stamp(Stat);

impl Stamp {
    pub(super) fn of(stat: Stat) -> Self {
        Self(stat)
    }

    pub(crate) fn size(&self) -> u64 {
        self.0.st_size.try_into().unwrap_or_default()
    }

    pub(crate) fn hard_links(&self) -> u64 {
        // The field is narrower on some processors.
        #[allow(clippy::useless_conversion)]
        self.0.st_nlink.into()
    }

    pub(crate) fn attributes(&self) -> Attributes {
        Attributes {
            mode: self.0.st_mode & 0o7777,
            uid: self.0.st_uid,
            gid: self.0.st_gid,
        }
    }

    /// The opaque `version` of the file tools.
    pub(crate) fn version(&self) -> String {
        let Stat {
            st_ino,
            st_size,
            st_mtime,
            st_mtime_nsec,
            st_ctime,
            st_ctime_nsec,
            ..
        } = self.0;
        let facts =
            format!("{st_ino} {st_size} {st_mtime} {st_mtime_nsec} {st_ctime} {st_ctime_nsec}");
        format!("v{}", &blake3::hash(facts.as_bytes()).to_hex()[..15])
    }

    /// The change time is left out, since removing one hard link moves it for the others.
    pub(super) fn is_same_file(&self, now: &Stat) -> bool {
        let facts = |stat: &Stat| {
            (
                stat.st_ino,
                stat.st_size,
                stat.st_mtime,
                stat.st_mtime_nsec,
                stat.st_mode,
            )
        };
        facts(&self.0) == facts(now)
    }
}

/// A regular file, open for reading.
#[derive(Debug)]
pub(crate) struct OpenFile {
    pub file: File,
    pub stamp: Stamp,
}

impl OpenFile {
    pub(super) fn checked(handle: OwnedFd) -> Result<Self, Errno> {
        let stat = rustix::fs::fstat(&handle)?;
        match Kind::from_raw_mode(stat.st_mode) {
            Kind::RegularFile => Ok(Self {
                file: handle.into(),
                stamp: Stamp(stat),
            }),
            Kind::Directory => Err(Errno::ISDIR),
            _ => Err(Errno::NXIO),
        }
    }

    /// Reads as much as there was when the file was opened, so that one that keeps growing stays bounded.
    pub(crate) fn read_all(&self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(self.stamp.size().try_into().unwrap_or_default());
        (&self.file)
            .take(self.stamp.size())
            .read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Found {
    pub node: Node,
    /// `None` when nothing is there.
    pub stamp: Option<Stamp>,
}

/// A folder's wanted entries, in no order.
pub(in crate::sandbox) fn entries(
    folder: BorrowedFd<'_>,
    is_wanted: impl Fn(&OsStr, Kind) -> bool,
) -> Result<Vec<(OsString, Kind)>, Errno> {
    let mut buffer = [MaybeUninit::uninit(); 32 * 1024];
    let (mut listing, mut entries) = (RawDir::new(folder, &mut buffer), Vec::new());
    while let Some(entry) = listing.next() {
        let entry = entry?;
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        let kind = match entry.file_type() {
            _ if name == "." || name == ".." => continue,
            Kind::Unknown => match rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW) {
                Ok(stat) => Kind::from_raw_mode(stat.st_mode),
                Err(_) => continue,
            },
            kind => kind,
        };
        if is_wanted(name, kind) {
            entries.push((name.to_owned(), kind));
        }
    }
    Ok(entries)
}

impl Root {
    pub(crate) fn open_file(&self, path: &Path) -> Result<OpenFile, Errno> {
        OpenFile::checked(self.open_beneath(path, READ_FILE)?)
    }

    pub(crate) fn names_in(&self, folder: &Path) -> Result<Vec<OsString>, Errno> {
        Ok(entries(self.open_folder(folder)?.as_fd(), |_, _| true)?
            .into_iter()
            .map(|(name, _)| name)
            .collect())
    }

    /// Tells what stands at a path from what replaces it.
    pub(in crate::sandbox) fn inode(&self, path: &Path) -> Option<u64> {
        self.stat(path).ok().map(|stat| stat.st_ino)
    }

    pub(in crate::sandbox) fn link_target(&self, link: &Path) -> Result<PathBuf, Errno> {
        let (parent, name) = self.open_parent(link)?;
        let target = rustix::fs::readlinkat(parent, name, Vec::new());
        // It stopped being a link.
        let target = target.map_err(|errno| {
            if errno == Errno::INVAL {
                Errno::STALE
            } else {
                errno
            }
        })?;
        Ok(OsString::from_vec(target.into_bytes()).into())
    }

    /// A file is hashed unless it is larger than `hash_limit`.
    pub(crate) fn inspect(&self, path: &Path, hash_limit: u64) -> io::Result<Found> {
        let mut stamp = match self.stat(path) {
            Ok(stat) => Stamp(stat),
            Err(Errno::NOENT) => {
                return Ok(Found {
                    node: Node::Absent,
                    stamp: None,
                });
            }
            Err(errno) => return Err(errno.into()),
        };
        let node = match Kind::from_raw_mode(stamp.0.st_mode) {
            Kind::RegularFile => {
                let mut hash = None;
                if stamp.size() <= hash_limit {
                    let open = self.open_file(path)?;
                    stamp = open.stamp;
                    hash = Some(
                        blake3::Hasher::new()
                            .update_reader(open.file.take(stamp.size()))?
                            .finalize(),
                    );
                }
                Node::File {
                    hash,
                    size: stamp.size(),
                    attributes: Some(stamp.attributes()),
                }
            }
            Kind::Directory => Node::Folder(Some(stamp.attributes())),
            Kind::Symlink => Node::Link(self.link_target(path)?),
            _ => Node::Special,
        };
        Ok(Found {
            node,
            stamp: Some(stamp),
        })
    }

    /// Whether the system lets the daemon write to this file or folder. Replacing a file by renaming would
    /// otherwise ignore that its owner made it read-only.
    pub(crate) fn check_write_permission(&self, path: &Path) -> Result<(), Errno> {
        let (parent, name) = self.open_parent(path)?;
        rustix::fs::accessat(parent, name, Access::WRITE_OK, AtFlags::empty())
    }
}
