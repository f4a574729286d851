//! Looking at what stands at a checked path.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::fs::{Access, AtFlags, OFlags, RawDir, Stat};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::{Kind, Root};
use crate::contract::{Attributes, FileTime, Inode, Node, stream};

/// Opening a pipe that took a file's place must not wait for a writer.
pub(super) const READ_FILE: OFlags = OFlags::RDONLY
    .union(OFlags::NONBLOCK)
    .union(OFlags::NOCTTY)
    .union(OFlags::NOFOLLOW);

/// Tells whether a file is still the one that was looked at, without reading it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Stamp {
    inode: Inode,
    size: u64,
    changed: FileTime,
    attributes: Attributes,
}

impl Stamp {
    // The widths of these fields differ between processors.
    #[allow(clippy::unnecessary_cast)]
    pub(in crate::sandbox) fn of(stat: Stat) -> Self {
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

    pub(crate) fn with_mode(mut self, mode: u32) -> Self {
        self.attributes.mode = mode;
        self
    }

    /// When the file's contents, mode or names last changed. No program can set this time.
    pub(crate) fn changed_at(&self) -> SystemTime {
        let secs = self.changed.secs.try_into().unwrap_or_default();
        SystemTime::UNIX_EPOCH + Duration::new(secs, self.changed.nanos)
    }

    /// Whether nothing at all has happened to the file.
    pub(crate) fn is_untouched(&self, now: &Self) -> bool {
        self.inode == now.inode && self.changed == now.changed
    }

    /// Whether its file system seems to keep fractions of a second.
    pub(in crate::sandbox) fn has_fine_times(&self) -> bool {
        !self.changed.nanos.is_multiple_of(10_000_000)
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

    /// Whether it was written to since it was opened.
    pub(crate) fn has_changed(&self) -> bool {
        let now = rustix::fs::fstat(&self.file).map(Stamp::of);
        !now.is_ok_and(|now| self.stamp.is_same_file(&now))
    }

    /// Reads as much as there was when the file was opened, so that one that keeps growing stays
    /// bounded.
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

    pub(crate) fn has_other_names(&self) -> bool {
        self.node.is_file() && self.stamp.is_some_and(|stamp| stamp.hard_links() > 1)
    }

    /// What stands at an absolute path. A link's target is not read.
    pub(in crate::sandbox) fn at(path: &Path) -> Result<Self, Errno> {
        Self::of(rustix::fs::lstat(path)?, || Ok(PathBuf::new()))
    }

    pub(in crate::sandbox) fn of(
        stat: Stat,
        link_target: impl FnOnce() -> Result<PathBuf, Errno>,
    ) -> Result<Self, Errno> {
        let stamp = Stamp::of(stat);
        let node = match Kind::from_raw_mode(stat.st_mode) {
            Kind::RegularFile => Node::File {
                hash: None,
                size: stamp.size(),
                attributes: Some(stamp.attributes()),
            },
            Kind::Directory => Node::Folder(Some(stamp.attributes())),
            Kind::Symlink => Node::Link(link_target()?),
            _ => Node::Special,
        };
        Ok(Self {
            node,
            stamp: Some(stamp),
        })
    }
}

/// One entry of a folder, as the listing itself gives it.
pub(in crate::sandbox) struct Listed {
    pub name: OsString,
    pub kind: Kind,
    pub inode: u64,
}

/// A folder's entries, in no order.
pub(in crate::sandbox) fn entries(folder: BorrowedFd<'_>) -> Result<Vec<(OsString, Kind)>, Errno> {
    list(folder, |entry| (entry.name, entry.kind))
}

/// `select` says what to keep of each entry.
fn list<T>(folder: BorrowedFd<'_>, select: impl Fn(Listed) -> T) -> Result<Vec<T>, Errno> {
    let mut buffer = [MaybeUninit::uninit(); 32 * 1024];
    let mut listing = RawDir::new(folder, &mut buffer);
    let mut entries = Vec::new();
    while let Some(entry) = listing.next() {
        let entry = entry?;
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        if name == "." || name == ".." {
            continue;
        }
        let kind = match entry.file_type() {
            Kind::Unknown => match rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW) {
                Ok(stat) => Kind::from_raw_mode(stat.st_mode),
                Err(_) => continue,
            },
            kind => kind,
        };
        entries.push(select(Listed {
            name: name.to_owned(),
            kind,
            inode: entry.ino(),
        }));
    }
    Ok(entries)
}

impl Root {
    pub(crate) fn open_file(&self, path: &Path) -> Result<OpenFile, Errno> {
        OpenFile::checked(self.open_beneath(path, READ_FILE)?)
    }

    pub(crate) fn names_in(&self, folder: &Path) -> Result<Vec<OsString>, Errno> {
        list(self.open_folder(folder)?.as_fd(), |entry| entry.name)
    }

    pub(in crate::sandbox) fn list(&self, folder: &Path) -> Result<Vec<Listed>, Errno> {
        list(self.open_folder(folder)?.as_fd(), |entry| entry)
    }

    /// In one system call, which follows links on the way. So the folders above must have been
    /// checked.
    pub(crate) fn quick_stamp(&self, path: &Path) -> Result<Stamp, Errno> {
        let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH;
        let stat = match rustix::fs::statat(&self.handle, path, flags) {
            Err(Errno::NAMETOOLONG) => self.stat(path)?,
            found => found?,
        };
        Ok(Stamp::of(stat))
    }

    /// Tells what stands at a path from what replaces it.
    pub(in crate::sandbox) fn inode(&self, path: &Path) -> Option<u64> {
        self.stat(path).ok().map(|stat| stat.st_ino)
    }

    pub(in crate::sandbox) fn link_target(&self, link: &Path) -> Result<PathBuf, Errno> {
        let (parent, name) = self.open_parent(link)?;
        match rustix::fs::readlinkat(parent, name, Vec::new()) {
            Ok(target) => Ok(OsString::from_vec(target.into_bytes()).into()),
            // Something else has taken the link's place.
            Err(Errno::INVAL) => Err(Errno::STALE),
            Err(errno) => Err(errno),
        }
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
        match self.stat(path) {
            Ok(stat) => Ok(Found::of(stat, || self.link_target(path))?),
            Err(Errno::NOENT | Errno::NOTDIR) => Ok(Found::ABSENT),
            Err(errno) => Err(errno.into()),
        }
    }

    pub(crate) fn check_read_permission(&self, path: &Path) -> Result<(), Errno> {
        let (parent, name) = self.open_parent(path)?;
        rustix::fs::accessat(parent, name, Access::READ_OK, AtFlags::empty())
    }

    /// Whether the system lets the daemon write to this file or folder. Replacing a file by
    /// renaming would otherwise ignore that its owner made it read-only.
    pub(crate) fn check_write_permission(&self, path: &Path) -> Result<(), Errno> {
        let (parent, name) = self.open_parent(path)?;
        rustix::fs::accessat(parent, name, Access::WRITE_OK, AtFlags::empty())
    }
}
