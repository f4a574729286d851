//! Facts about the machine.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

pub(crate) struct Machine {
    pub kernel: String,
    pub uptime: Duration,
    pub memory_total: u64,
    pub memory_available: u64,
    pub processors: usize,
}

pub(crate) fn processors() -> usize {
    // Each query reads the cgroup's files.
    static COUNT: std::sync::LazyLock<usize> =
        std::sync::LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *COUNT
}

pub(crate) fn machine() -> std::io::Result<Machine> {
    let memory = std::fs::read_to_string("/proc/meminfo")?;
    let bytes = |name: &str| {
        let kilobytes = memory.lines().find_map(|line| {
            line.strip_prefix(name)?
                .trim()
                .strip_suffix(" kB")?
                .parse::<u64>()
                .ok()
        });
        kilobytes
            .map(|count| count * 1024)
            .ok_or_else(|| std::io::Error::other(format!("/proc/meminfo lacks {name}")))
    };
    let system = rustix::system::uname();
    let uptime_secs = rustix::system::sysinfo().uptime;
    Ok(Machine {
        kernel: system.release().to_string_lossy().into_owned(),
        uptime: Duration::from_secs(uptime_secs.try_into().unwrap_or_default()),
        memory_total: bytes("MemTotal:")?,
        memory_available: bytes("MemAvailable:")?,
        processors: processors(),
    })
}

/// Calls `visit` for all below a folder, each folder before it is read. It follows no link.
pub(super) fn for_each_below(top: &Path, mut visit: impl FnMut(&Path, &Metadata)) {
    let mut pending = vec![top.to_owned()];
    while let Some(path) = pending.pop() {
        let Ok(metadata) = path.symlink_metadata() else {
            continue;
        };
        visit(&path, &metadata);
        if metadata.is_dir() {
            let entries = path.read_dir().into_iter().flatten().flatten();
            pending.extend(entries.map(|entry| entry.path()));
        }
    }
}

pub(super) fn size_of_tree(top: &Path) -> u64 {
    let mut bytes = 0;
    for_each_below(top, |_, metadata| bytes += metadata.blocks() * 512);
    bytes
}

pub(crate) struct Disk {
    pub used: u64,
    pub free: u64,
}

/// What a folder takes and has room for. It fails if the folder cannot be written, or made.
pub(crate) fn disk(folder: &Path) -> std::io::Result<Disk> {
    let nearest = folder
        .ancestors()
        .find(|folder| folder.exists())
        .unwrap_or(Path::new("."));
    rustix::fs::access(nearest, rustix::fs::Access::WRITE_OK)?;
    let volume = rustix::fs::statvfs(nearest)?;
    Ok(Disk {
        used: size_of_tree(folder),
        free: volume.f_bavail * volume.f_frsize,
    })
}

/// The usual limit of 1024 open files would let idle connections lock everyone out.
pub(crate) fn allow_many_open_files() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.unwrap_or(u64::MAX).min(65_536);
    let raised = Rlimit {
        current: limit.current.map(|current| current.max(wanted)),
        ..limit
    };
    // Where that is refused, the daemon still works within the old limit.
    let _ = setrlimit(Resource::Nofile, raised);
}
