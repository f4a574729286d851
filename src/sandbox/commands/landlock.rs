//! The second tier, for where namespaces are blocked. The command shares the machine's view, and the kernel
//! refuses all that no rule allows. A rule covers all below it, so nothing can be hidden in a writable folder.

use std::collections::BTreeSet;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access as _, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, NetPort, PathBeneath,
    Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr, Scope,
};
use rustix::fs::{FileType, Mode, OFlags};

use super::helper::Confinement;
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
    let ruleset = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(abi));
    let ruleset = ruleset.and_then(|ruleset| {
        if version >= 6 {
            ruleset.scope(Scope::from_all(abi))
        } else {
            Ok(ruleset)
        }
    });
    let ruleset = ruleset.and_then(|ruleset| match &spec.command.proxy {
        Some(proxy) => ruleset
            .handle_access(AccessNet::BindTcp | AccessNet::ConnectTcp)?
            .create()?
            .add_rule(NetPort::new(proxy.port, AccessNet::ConnectTcp)),
        None => ruleset.create(),
    });
    let mut rules = Rules {
        ruleset: ruleset.map_err(io::Error::other)?,
        abi,
    };
    let read = AccessFs::from_read(abi);
    let own = AccessFs::from_all(abi) & !(AccessFs::MakeChar | AccessFs::MakeBlock);
    // A socket in the workspace leads to a program of the person's.
    let write = own & !AccessFs::ResolveUnix;

    let private = spec.host_mounts.private.iter().map(PathBuf::as_path);
    let mut holes: BTreeSet<_> = private.chain([spec.root.path()]).collect();
    // A link to a whole tree of programs must not take them away.
    let is_file = |path: &&Path| spec.command.access == Access::ReadOnly && path.is_file();
    holes.extend(
        spec.masks
            .outside
            .iter()
            .map(PathBuf::as_path)
            .filter(is_file),
    );
    let machine = spec
        .host_mounts
        .shown
        .iter()
        .cloned()
        .chain(spec.etc.originals.iter().cloned())
        .chain(spec.etc.operator.public_files.iter().cloned())
        .chain(MACHINE_FACTS.iter().map(PathBuf::from));
    for path in machine.chain([spec.etc.path().to_owned()]) {
        if let Some(handle) = open(&path) {
            rules.allow_around(handle, &path, &holes)?;
        }
    }
    for device in DEVICES.iter().filter_map(|path| open(path.as_ref())) {
        rules.allow(
            device,
            AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::Truncate,
        )?;
    }
    // `/dev/tty` leads to the command's own terminal, or to none.
    let terminal =
        AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::Truncate | AccessFs::IoctlDev;
    if let Some(device) = open("/dev/tty".as_ref()) {
        rules.allow(device, terminal)?;
    }
    if let Some(pty) = &confinement.pty {
        rules.allow(&pty.slave, terminal)?;
    }
    if let Some(home) = spec.home.and_then(open) {
        rules.allow(home, own)?;
    }
    if let Some(temporary) = spec.temporary.and_then(open) {
        rules.allow(
            temporary,
            if spec.is_temporary_read_only {
                read
            } else {
                own
            },
        )?;
    }
    // Python's locks live there. The folder cannot be listed, so only names that are known can be opened.
    let shared_memory = Path::new("/dev/shm");
    if let Some(folder) = open(shared_memory).filter(|_| {
        spec.command.home.is_some() && !holes.iter().any(|hole| hole.starts_with(shared_memory))
    }) {
        rules.allow(
            folder,
            AccessFs::ReadFile
                | AccessFs::WriteFile
                | AccessFs::Truncate
                | AccessFs::MakeReg
                | AccessFs::RemoveFile,
        )?;
    }

    let base = spec.root.handle_of(spec.base)?;
    match spec.command.access {
        Access::Hidden => {}
        Access::ReadOnly => {
            let hidden = spec.masks.hidden.iter().map(|(path, _)| path).collect();
            rules.allow_around(base, spec.base, &hidden)?;
        }
        Access::ReadWrite => rules.allow(base, read)?,
    }
    for folder in spec.writable() {
        rules.allow(spec.root.handle_of(folder)?, write)?;
    }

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

fn open(path: &Path) -> Option<OwnedFd> {
    rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()
}

impl Rules {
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

    /// Allows reading all below `path` but the holes, by naming each thing that lies beside the way to them.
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
        let listing = rustix::fs::openat(
            &handle,
            ".",
            OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC,
            Mode::empty(),
        );
        let Some(listing) = listing.ok().filter(|_| !holes.contains(&path)) else {
            return Ok(());
        };
        self.allow(&handle, AccessFs::ReadDir.into())?;
        for (name, _) in crate::sandbox::files::entries(listing.as_fd())? {
            if let Ok(inner) = rustix::fs::openat(
                &handle,
                &name,
                OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC,
                Mode::empty(),
            ) {
                self.allow_around(inner, &path.join(name), holes)?;
            }
        }
        Ok(())
    }
}
