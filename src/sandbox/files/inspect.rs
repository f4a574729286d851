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
use tokio_util::sync::CancellationToken;

use super::{Kind, Root};
use crate::contract::{Attributes, FileTime, Inode, Node, stream};

/// Opening a pipe that took a file's place must not wait for a writer.
pub(super) const READ_FILE: OFlags = OFlags::RDONLY
    .union(OFlags::NONBLOCK)
    .union(OFlags::NOCTTY)
    .union(OFlags::NOFOLLOW);

/// Tells whether a file is still the one that was looked at, without reading it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stamp {
    inode: Inode,
    size: u64,
    changed: FileTime,
    attributes: Attributes,
}

impl Stamp {
    // The widths of these fields differ between processors.
    #[allow(clippy::unnecessary_cast)]
    pub(super) fn of(stat: Stat) -> Self {
        Self {
            inode: Inode {
                number: stat.st_ino,
                links: stat.st_nlink as u64,
                modified: FileTime {
                    secs: stat.st_mtime as i64,
                    nanos: stat.st_mtime_nsec as u32,
                },
            },
            size: stat.st_size.try_into().unwrap_or_default(),
            changed: FileTime {
                secs: stat.st_ctime as i64,
                nanos: stat.st_ctime_nsec as u32,
            },
            attributes: Attributes {
                mode: stat.st_mode & 0o7777,
                uid: stat.st_uid,
                gid: stat.st_gid,
            },
        }
    }

    pub(crate) fn size(&self) -> u64 {
        self.size
    }

    pub(crate) fn inode(&self) -> Inode {
        self.inode
    }

    pub(crate) fn hard_links(&self) -> u64 {
        self.inode.links
    }

    pub(crate) fn attributes(&self) -> Attributes {
        self.attributes
    }

    /// The opaque `version` of the file tools.
    pub(crate) fn version(&self) -> String {
        let Inode {
            number, modified, ..
        } = self.inode;
        let facts = format!(
            "{number} {} {} {} {} {}",
            self.size, modified.secs, modified.nanos, self.changed.secs, self.changed.nanos
        );
        format!("v{}", &blake3::hash(facts.as_bytes()).to_hex()[..15])
    }

    /// The change time is left out, since adding or removing one hard link moves it for the others.
    pub(crate) fn is_same_file(&self, now: &Self) -> bool {
        self.inode.number == now.inode.number
            && self.inode.modified == now.inode.modified
            && self.size == now.size
            && self.attributes.mode == now.attributes.mode
    }
}

/// A regular file, open for reading.
#[derive(Debug)]
pub(crate) struct OpenFile {
    pub file: File,
    pub stamp: Stamp,
}

impl OpenFile {
    pub(crate) fn checked(handle: OwnedFd) -> Result<Self, Errno> {
        let stat = rustix::fs::fstat(&handle)?;
        match Kind::from_raw_mode(stat.st_mode) {
            Kind::RegularFile => Ok(Self {
                file: handle.into(),
                stamp: Stamp::of(stat),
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

impl Found {
    pub(crate) const ABSENT: Self = Self {
        node: Node::Absent,
        stamp: None,
    };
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

    /// Whether `node` stands at `path`. It is `false` also where that cannot be told.
    pub(crate) fn holds(&self, path: &Path, node: &Node) -> bool {
        let is_worth_hashing = |size| node.hash().is_some() && size == node.size();
        self.inspect_contents(path, is_worth_hashing, &CancellationToken::new())
            .is_ok_and(|found| found.node.matches(node))
    }

    /// Like [`Root::inspect`], with the hash of a file whose size is wanted.
    pub(crate) fn inspect_contents(
        &self,
        path: &Path,
        is_worth_hashing: impl Fn(u64) -> bool,
        cancel: &CancellationToken,
    ) -> io::Result<Found> {
        let found = self.inspect(path)?;
        if !matches!(found.node, Node::File { size, .. } if is_worth_hashing(size)) {
            return Ok(found);
        }
        let OpenFile { file, stamp } = self.open_file(path)?;
        let node = Node::File {
            hash: Some(stream::hash(&file, cancel)?),
            size: stamp.size(),
            attributes: Some(stamp.attributes()),
        };
        Ok(Found {
            node,
            stamp: Some(stamp),
        })
    }

    /// What stands at `path`. A file is not read.
    pub(crate) fn inspect(&self, path: &Path) -> io::Result<Found> {
        let stat = match self.stat(path) {
            Ok(stat) => stat,
            Err(Errno::NOENT | Errno::NOTDIR) => return Ok(Found::ABSENT),
            Err(errno) => return Err(errno.into()),
        };
        let stamp = Stamp::of(stat);
        let node = match Kind::from_raw_mode(stat.st_mode) {
            Kind::RegularFile => Node::File {
                hash: None,
                size: stamp.size(),
                attributes: Some(stamp.attributes()),
            },
            Kind::Directory => Node::Folder(Some(stamp.attributes())),
            Kind::Symlink => Node::Link(self.link_target(path)?),
            _ => Node::Special,
        };
        Ok(Found {
            node,
            stamp: Some(stamp),
        })
    }

    pub(crate) fn check_read_permission(&self, path: &Path) -> Result<(), Errno> {
        let (parent, name) = self.open_parent(path)?;
        rustix::fs::accessat(parent, name, Access::READ_OK, AtFlags::empty())
    }

    /// Whether the system lets the daemon write to this file or folder. Replacing a file by renaming would
    /// otherwise ignore that its owner made it read-only.
    pub(crate) fn check_write_permission(&self, path: &Path) -> Result<(), Errno> {
        let (parent, name) = self.open_parent(path)?;
        rustix::fs::accessat(parent, name, Access::WRITE_OK, AtFlags::empty())
    }
}
