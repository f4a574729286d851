//! The second tier, for where namespaces are blocked. The command shares the machine's view, and
//! the kernel refuses all that no rule allows. A rule covers all below it, so nothing can be hidden
//! in a writable folder.

use std::collections::BTreeSet;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access as _, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, NetPort, PathBeneath,
    Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetError, Scope,
};
use rustix::fs::{FileType, Mode, OFlags};

use super::helper::Confinement;
use super::proxy::ProxyAddress;
use super::pty::Pty;
use super::sandbox_spec::SandboxSpec;
use super::seccomp::Restrictions;
use super::spec::Access;

const MACHINE_FACTS: &[&str] = &[
    "/proc",
    "/sys/devices/system/cpu",
    "/sys/fs/cgroup",
    "/sys/kernel/mm/transparent_hugepage",
];
const DEVICES: &[&str] = &[
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
];

/// From this version on, the kernel can keep a command to one TCP port.
pub(super) const TCP_ABI: u8 = 4;
/// From this version on, the kernel can keep a command from signalling other processes.
pub(super) const SCOPES_ABI: u8 = 6;
/// From this version on, the kernel can keep a command to the unix sockets in its own folders.
pub(crate) const UNIX_SOCKETS_ABI: u8 = 9;

/// 0 when the kernel has no Landlock.
#[allow(unsafe_code)]
pub(super) fn kernel_abi() -> u8 {
    const ASK_FOR_VERSION: libc::c_uint = 1;
    // SAFETY: with this flag the call reads no memory and makes nothing.
    let version = unsafe {
        libc::syscall(
            libc::SYS_landlock_create_ruleset,
            std::ptr::null::<u8>(),
            0usize,
            ASK_FOR_VERSION,
        )
    };
    version.try_into().unwrap_or(0)
}

struct Rules {
    ruleset: RulesetCreated,
    abi: ABI,
}

pub(super) fn confine(
    version: u8,
    spec: &SandboxSpec<'_>,
    confinement: &mut Confinement,
) -> io::Result<()> {
    // Later versions add nothing that the seccomp filter does not already close.
    let abi = ABI::from(i32::from(version.min(UNIX_SOCKETS_ABI)));
    let ruleset = new_ruleset(version, abi, spec.command.proxy.as_ref());
    let mut rules = Rules {
        ruleset: ruleset.map_err(io::Error::other)?,
        abi,
    };
    let holes = holes_in_machine(spec);
    rules.allow_machine(spec, &holes)?;
    rules.allow_devices(confinement.pty.as_ref())?;
    rules.allow_own_folders(spec)?;
    rules.allow_shared_memory(spec, &holes)?;
    rules.allow_workspace(spec)?;

    let ruleset = Option::<OwnedFd>::from(rules.ruleset)
        .ok_or_else(|| io::Error::other("the kernel made no ruleset"))?;
    let restrictions = Restrictions {
        shares_machine: true,
        unix_sockets: version >= UNIX_SOCKETS_ABI,
        network: spec.command.network,
        changes_attributes: spec.command.home.is_some(),
    };
    confinement.landlock = Some((ruleset, restrictions));
    Ok(())
}

/// It allows no file yet. With a proxy, it allows TCP only to the proxy's port.
fn new_ruleset(
    version: u8,
    abi: ABI,
    proxy: Option<&ProxyAddress>,
) -> Result<RulesetCreated, RulesetError> {
    let mut ruleset = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(abi))?;
    if version >= SCOPES_ABI {
        ruleset = ruleset.scope(Scope::from_all(abi))?;
    }
    match proxy {
        Some(proxy) => ruleset
            .handle_access(AccessNet::BindTcp | AccessNet::ConnectTcp)?
            .create()?
            .add_rule(NetPort::new(proxy.port, AccessNet::ConnectTcp)),
        None => ruleset.create(),
    }
}

/// The absolute paths that the rules for the machine's files must leave out.
fn holes_in_machine<'a>(spec: &SandboxSpec<'a>) -> BTreeSet<&'a Path> {
    let private = spec.host_mounts.private.iter().map(PathBuf::as_path);
    let mut holes: BTreeSet<_> = private.chain([spec.root.path()]).collect();
    if spec.command.access == Access::ReadOnly {
        let outside = spec.masks.outside.iter().map(PathBuf::as_path);
        // A denied link to a whole tree of programs must not take them away.
        holes.extend(outside.filter(|path| path.is_file()));
    }
    holes
}

fn open(path: &Path) -> Option<OwnedFd> {
    rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()
}

impl Rules {
    /// All that a command may do in a folder of its own.
    fn full_access(&self) -> BitFlags<AccessFs> {
        AccessFs::from_all(self.abi) & !(AccessFs::MakeChar | AccessFs::MakeBlock)
    }

    fn allow_machine(&mut self, spec: &SandboxSpec<'_>, holes: &BTreeSet<&Path>) -> io::Result<()> {
        let shown = spec.host_mounts.shown.iter();
        let paths = shown
            .chain(&spec.etc.originals)
            .chain(&spec.etc.operator.public_files)
            .map(PathBuf::as_path)
            .chain(MACHINE_FACTS.iter().map(Path::new))
            .chain([spec.etc.path()]);
        for path in paths {
            if let Some(handle) = open(path) {
                self.allow_around(handle, path, holes)?;
            }
        }
        Ok(())
    }

    fn allow_devices(&mut self, pty: Option<&Pty>) -> io::Result<()> {
        let read_and_write = AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::Truncate;
        for device in DEVICES.iter().filter_map(|path| open(path.as_ref())) {
            self.allow(device, read_and_write)?;
        }
        let terminal = read_and_write | AccessFs::IoctlDev;
        // `/dev/tty` leads to the command's own terminal, or to none.
        if let Some(device) = open("/dev/tty".as_ref()) {
            self.allow(device, terminal)?;
        }
        if let Some(pty) = pty {
            self.allow(&pty.slave, terminal)?;
        }
        Ok(())
    }

    /// The command's home and its temporary folder.
    fn allow_own_folders(&mut self, spec: &SandboxSpec<'_>) -> io::Result<()> {
        if let Some(home) = spec.home.and_then(open) {
            self.allow(home, self.full_access())?;
        }
        if let Some(temporary) = spec.temporary.and_then(open) {
            let access = if spec.is_temporary_read_only {
                AccessFs::from_read(self.abi)
            } else {
                self.full_access()
            };
            self.allow(temporary, access)?;
        }
        Ok(())
    }

    /// Python's locks live in `/dev/shm`. The folder cannot be listed, so only names that are known
    /// can be opened.
    fn allow_shared_memory(
        &mut self,
        spec: &SandboxSpec<'_>,
        holes: &BTreeSet<&Path>,
    ) -> io::Result<()> {
        let path = Path::new("/dev/shm");
        let Some(folder) = open(path) else {
            return Ok(());
        };
        if spec.command.home.is_none() || holes.iter().any(|hole| hole.starts_with(path)) {
            return Ok(());
        }
        let access = AccessFs::ReadFile
            | AccessFs::WriteFile
            | AccessFs::Truncate
            | AccessFs::MakeReg
            | AccessFs::RemoveFile;
        self.allow(folder, access)
    }

    fn allow_workspace(&mut self, spec: &SandboxSpec<'_>) -> io::Result<()> {
        let base = spec.root.handle_of(spec.base)?;
        match spec.command.access {
            Access::Hidden => {}
            Access::ReadOnly => {
                let hidden = spec.masks.hidden.iter().map(|(path, _)| path).collect();
                self.allow_around(base, spec.base, &hidden)?;
            }
            Access::ReadWrite => self.allow(base, AccessFs::from_read(self.abi))?,
        }
        // A socket in the workspace leads to a program of the person's.
        let write = self.full_access() & !AccessFs::ResolveUnix;
        for folder in spec.writable() {
            self.allow(spec.root.handle_of(folder)?, write)?;
        }
        Ok(())
    }

    fn allow(&mut self, handle: impl AsFd, access: BitFlags<AccessFs>) -> io::Result<()> {
        let access = match FileType::from_raw_mode(rustix::fs::fstat(&handle)?.st_mode) {
            FileType::Directory => access,
            FileType::RegularFile | FileType::CharacterDevice => {
                access & AccessFs::from_file(self.abi)
            }
            _ => return Ok(()),
        };
        (&mut self.ruleset)
            .add_rule(PathBeneath::new(handle, access))
            .map(drop)
            .map_err(io::Error::other)
    }

    /// Allows reading all below `path` but the holes, by naming each thing that lies beside the way
    /// to them.
    fn allow_around(
        &mut self,
        handle: OwnedFd,
        path: &Path,
        holes: &BTreeSet<&Path>,
    ) -> io::Result<()> {
        // What lies below a path follows it at once.
        let next_hole = holes.range(path..).next();
        if !next_hole.is_some_and(|hole| hole.starts_with(path)) {
            return self.allow(handle, AccessFs::from_read(self.abi));
        }
        let open_inside = |name: &Path, flags: OFlags| {
            rustix::fs::openat(&handle, name, flags | OFlags::CLOEXEC, Mode::empty())
        };
        let Ok(listing) = open_inside(".".as_ref(), OFlags::RDONLY | OFlags::DIRECTORY) else {
            return Ok(());
        };
        if holes.contains(&path) {
            return Ok(());
        }
        self.allow(&handle, AccessFs::ReadDir.into())?;
        for (name, _) in crate::sandbox::files::entries(listing.as_fd())? {
            if let Ok(inner) = open_inside(name.as_ref(), OFlags::PATH | OFlags::NOFOLLOW) {
                self.allow_around(inner, &path.join(name), holes)?;
            }
        }
        Ok(())
    }
}
