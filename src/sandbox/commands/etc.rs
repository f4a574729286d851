//! The stand-in for `/etc`: a copy of its harmless parts, since one mount starts much faster than
//! dozens.
//!
//! It also holds the masks, and the copies of the operator's settings.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{CWD, Mode, mknodat};

use super::host_mounts::HostMounts;
use super::layout::{self, CLOSED_FILE, CLOSED_FOLDER, EMPTY_FOLDER};
use super::masks::Disguises;
use super::operator::{Copier, OperatorSettings, Sources};
use super::temporary::Temporary;
use crate::sandbox::files::{Kind, Root};
use crate::sandbox::host;

/// What programs need of `/etc`. A trailing `*` stands for any ending.
const ETC: &[&str] = &[
    "alternatives",
    "ca-certificates",
    "crypto-policies",
    "debian_version",
    "fonts",
    "gai.conf",
    "gdb",
    "group",
    "host.conf",
    "hosts",
    "inputrc",
    "java*",
    "ld.so.*",
    "locale.alias",
    "localtime",
    "magic",
    "maven/logging",
    "maven/m2.conf",
    "maven/toolchains.xml",
    "mime.types",
    "nanorc",
    "nsswitch.conf",
    "os-release",
    "passwd",
    "perl",
    "php",
    "pki/ca-trust",
    "pki/tls/cert.pem",
    "pki/tls/certs",
    "pki/tls/openssl.cnf",
    "protocols",
    "python*",
    "R",
    "resolv.conf",
    "services",
    "shells",
    "ssl/cert.pem",
    "ssl/certs",
    "ssl/openssl.cnf",
    "terminfo",
    "timezone",
    "vim",
];

/// Programs fail or complain if they cannot read these. Each is shown if it holds no credential.
const ETC_IF_PUBLIC: &[&str] = &["bash.bashrc", "gitconfig", "maven/settings.xml"];

/// A running command keeps the one that it started with.
pub(super) struct Etc {
    folder: Temporary,
    /// The machine's files that it stands in for. Under Landlock, commands read those themselves.
    pub originals: Vec<PathBuf>,
    pub operator: OperatorSettings,
    pub disguises: Arc<Disguises>,
    sources: Sources,
}

impl Etc {
    /// Fills `folder`. Git is told to ignore `git_excludes`. This blocks.
    pub(super) fn make(
        folder: Temporary,
        root: &Root,
        host_mounts: &HostMounts,
        git_excludes: &str,
        has_namespaces: bool,
    ) -> io::Result<Self> {
        let place = folder.path();
        let seen_at = if has_namespaces {
            Path::new("/etc")
        } else {
            place
        };
        let mut copier = Copier::new(root, host_mounts, place, seen_at)?;
        let mut originals = listed_entries();
        for name in ETC_IF_PUBLIC {
            let path = Path::new("/etc").join(name);
            if copier.is_public(&path) {
                originals.push(path);
            }
        }
        for original in &originals {
            copier.sources.add(original);
            if has_namespaces {
                let copy = made_room_for(original, place)?;
                copy_public(original, &original.metadata()?, &copy)?;
            }
        }
        if has_namespaces {
            add_masks(place)?;
            add_mount_points(place, host_mounts)?;
            move_home(&place.join("passwd"))?;
        }
        let operator = OperatorSettings::copy(&mut copier, git_excludes)?;
        if has_namespaces {
            // Libraries such as libgit2 do not heed the variable that names the copied config.
            let usual_place = place.join("gitconfig");
            drop(fs::remove_file(&usual_place));
            fs::copy(made_room_for(&operator.git_config, place)?, usual_place)?;
        }
        Ok(Self {
            sources: copier.sources,
            disguises: Arc::new(Disguises::in_etc(place)),
            folder,
            originals,
            operator,
        })
    }

    /// Only what a sandbox needs in order to start.
    pub(super) fn for_trial(folder: Temporary, host_mounts: &HostMounts) -> io::Result<Self> {
        add_masks(folder.path())?;
        add_mount_points(folder.path(), host_mounts)?;
        Ok(Self {
            disguises: Arc::new(Disguises::in_etc(folder.path())),
            folder,
            originals: listed_entries(),
            operator: OperatorSettings::default(),
            sources: Sources::default(),
        })
    }

    pub(super) fn path(&self) -> &Path {
        self.folder.path()
    }

    pub(super) fn is_current(&self) -> bool {
        self.sources.are_unchanged()
    }
}

fn listed_entries() -> Vec<PathBuf> {
    let etc = Path::new("/etc");
    let is_listed = |name: &str| {
        let mut starts = ETC.iter().filter_map(|entry| entry.strip_suffix('*'));
        starts.any(|start| name.starts_with(start))
    };
    let present = etc.read_dir().into_iter().flatten().flatten();
    let by_start = present.filter(|entry| entry.file_name().to_str().is_some_and(is_listed));
    let paths = ETC.iter().map(|entry| etc.join(entry));
    paths
        .chain(by_start.map(|entry| entry.path()))
        .filter(|path| path.exists())
        .collect()
}

/// Gives the place in the stand-in of a path in `/etc`, and makes the folders above that place.
fn made_room_for(original: &Path, etc: &Path) -> io::Result<PathBuf> {
    let copy = etc.join(original.strip_prefix("/etc").map_err(io::Error::other)?);
    fs::create_dir_all(copy.parent().unwrap_or(etc))?;
    Ok(copy)
}

/// The stand-in is read-only by the time that bubblewrap mounts `commands.read_paths` in it.
fn add_mount_points(etc: &Path, host_mounts: &HostMounts) -> io::Result<()> {
    for original in host_mounts.places().filter(|path| path.starts_with("/etc")) {
        let copy = made_room_for(original, etc)?;
        if copy.symlink_metadata().is_ok() {
            continue;
        }
        if let Ok(target) = original.read_link() {
            symlink(target, copy)?;
        } else if original.is_dir() {
            fs::create_dir(copy)?;
        } else {
            File::create(copy)?;
        }
    }
    Ok(())
}

/// Java, ssh and others find the home in the password file, and not in `$HOME`.
fn move_home(passwd: &Path) -> io::Result<()> {
    let user = rustix::process::getuid().as_raw().to_string();
    let text = fs::read(passwd).unwrap_or_default();
    let text = String::from_utf8_lossy(&text);
    let mut lines: Vec<Vec<&str>> = text.lines().map(|line| line.split(':').collect()).collect();
    let is_own = |fields: &Vec<&str>| fields.len() == 7 && fields[2] == user;
    // A directory service's users are not in the file.
    let name = host::login_name();
    let group = rustix::process::getgid().as_raw().to_string();
    if !lines.iter().any(is_own) {
        lines.push(vec![&name, "x", &user, &group, "", "", "/bin/sh"]);
    }
    for fields in lines.iter_mut().filter(|fields| is_own(fields)) {
        fields[5] = layout::HOME;
    }
    let text: String = lines.iter().map(|fields| fields.join(":") + "\n").collect();
    // The copy has the original's mode, which may be read-only.
    drop(fs::remove_file(passwd));
    fs::write(passwd, text)
}

fn add_masks(etc: &Path) -> io::Result<()> {
    fs::create_dir(etc.join(EMPTY_FOLDER))?;
    DirBuilder::new()
        .mode(0o444)
        .create(etc.join(CLOSED_FOLDER))?;
    let closed_file = etc.join(CLOSED_FILE);
    let make = |kind| mknodat(CWD, &closed_file, kind, Mode::from_raw_mode(0o444), 0);
    // Anyone may make device 0, which gives "permission denied". Only overlayfs refuses it.
    if make(Kind::CharacterDevice).is_err() {
        make(Kind::Socket)?;
    }
    Ok(())
}

/// Copies only what every user of the machine may read.
fn copy_public(source: &Path, metadata: &fs::Metadata, copy: &Path) -> io::Result<()> {
    if metadata.is_symlink() {
        return symlink(fs::read_link(source)?, copy);
    }
    let is_public = metadata.mode() & libc::S_IROTH != 0;
    if !is_public {
        return Ok(());
    }
    if metadata.is_dir() {
        fs::create_dir(copy)?;
        for entry in source.read_dir()?.flatten() {
            let inner_copy = copy.join(entry.file_name());
            copy_public(&entry.path(), &entry.metadata()?, &inner_copy)?;
        }
    } else if metadata.is_file() {
        fs::copy(source, copy)?;
    }
    Ok(())
}
