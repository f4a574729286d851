//! What a failed system call means to the agent.

use std::fmt::Display;
use std::io;

use rustix::io::Errno;

use crate::contract::{ErrorCode, ToolError, text};

/// `path` is spelled as the caller knows it, and the result names no other.
pub(crate) fn explain(path: &dyn Display, error: impl Into<io::Error>) -> ToolError {
    let path = text::quoted(&path.to_string());
    let error = error.into();
    let (code, cause) = match Errno::from_io_error(&error) {
        Some(Errno::NOENT) => (
            ErrorCode::NotFound,
            "does not exist. Use list_files or search_files to find the right path",
        ),
        Some(Errno::NOTDIR) => (
            ErrorCode::NotFound,
            "leads through something that is not a folder. Check the path",
        ),
        Some(Errno::ISDIR) => (
            ErrorCode::InvalidArguments,
            "is a folder, not a file. Use list_files to see what it holds",
        ),
        Some(Errno::NXIO) => (
            ErrorCode::AccessDenied,
            "is a pipe, a socket or a device. Only regular files can be used",
        ),
        Some(Errno::LOOP) => (
            ErrorCode::AccessDenied,
            "leads through a link that was not there a moment ago. Call again",
        ),
        Some(Errno::ACCESS | Errno::PERM | Errno::ROFS) => (
            ErrorCode::AccessDenied,
            "is read-only or closed to the daemon's user. \
             Ask the operator to change its permissions",
        ),
        Some(Errno::EXIST | Errno::NOTEMPTY | Errno::STALE) => (
            ErrorCode::Conflict,
            "was changed by another program during this call. Look at it again, then retry",
        ),
        Some(Errno::CANCELED) => (
            ErrorCode::Cancelled,
            "was left as it was, because the call was stopped",
        ),
        Some(Errno::NAMETOOLONG) => (
            ErrorCode::InvalidArguments,
            "is too long. A name may take 255 bytes, and a path 4095",
        ),
        Some(Errno::XDEV) => (
            ErrorCode::ToolFailed,
            "would move to another file system. Write a copy there, then delete it",
        ),
        Some(Errno::NOSPC | Errno::DQUOT | Errno::FBIG) => (
            ErrorCode::ToolFailed,
            "was left as it was, because the disk is full. Free some space, or tell the operator",
        ),
        _ => {
            return ErrorCode::ToolFailed.with(format!(
                "{path} could not be used: {error}. Tell the operator."
            ));
        }
    };
    code.with(format!("{path} {cause}."))
}
