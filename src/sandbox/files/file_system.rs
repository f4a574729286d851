//! Telling local file systems from those that may have to wait for a server.

use std::os::fd::AsFd;

/// As `statfs` gives them.
const LOCAL_TYPES: [u32; 7] = [
    0xef53,      // ext4
    0x5846_5342, // XFS
    0x9123_683e, // Btrfs
    0xf2f5_2010, // F2FS
    0x0102_1994, // tmpfs
    0x2fc1_2fc1, // ZFS
    0x794c_7630, // overlayfs
];

/// On a network or FUSE file system even opening a known name can wait.
pub(super) fn is_local(handle: impl AsFd) -> bool {
    rustix::fs::fstatfs(handle).is_ok_and(|volume| LOCAL_TYPES.contains(&(volume.f_type as u32)))
}
