//! The names at which things are found inside a bubblewrap sandbox.

/// Where a command finds its home.
pub(super) const HOME: &str = "/run/toolbooth-home";

// The rest are entries of the stand-in for `/etc`, where the helper finds them.

/// A place to mount things out of sight.
pub(super) const EMPTY_FOLDER: &str = "empty";

/// The mask of denied folders. Names in it are refused and not missing, or git would commit their
/// deletion.
pub(super) const CLOSED_FOLDER: &str = "closed";

/// The mask of denied files. It fails to open, and programs that look first see no file.
/// `/dev/null` would do that too, but a watcher of it wakes at every write on the machine.
pub(super) const CLOSED_FILE: &str = "closed-file";

/// Holds the masks of files that git tracks, and the copies of git's index that remember them.
pub(super) const DISGUISES_FOLDER: &str = "disguises";
