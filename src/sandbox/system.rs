//! Facts about the machine.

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
        let kilobytes =
            memory.lines().find_map(|line| line.strip_prefix(name)?.trim().strip_suffix(" kB")?.parse::<u64>().ok());
        kilobytes.map(|count| count * 1024).ok_or_else(|| std::io::Error::other(format!("/proc/meminfo lacks {name}")))
    };
    Ok(Machine {
        kernel: rustix::system::uname().release().to_string_lossy().into_owned(),
        uptime: Duration::from_secs(rustix::system::sysinfo().uptime.try_into().unwrap_or_default()),
        memory_total: bytes("MemTotal:")?,
        memory_available: bytes("MemAvailable:")?,
        processors: processors(),
    })
}
