//! The two SQLite files of the data directory.

#[derive(Clone, Copy, Debug)]
pub(crate) enum Database {
    Main,
    Journal,
}

impl Database {
    pub(super) fn file_name(self) -> &'static str {
        match self {
            Self::Main => "toolbooth.db",
            Self::Journal => "journal.db",
        }
    }

    /// What the operator can do when the file is damaged.
    pub(super) fn remedy(self) -> &'static str {
        match self {
            Self::Main => {
                "Stop the daemon, and restore the file from a backup. Or move toolbooth.db* aside, \
                 to start without the log, the notes, and the tokens and grants that you made"
            }
            Self::Journal => {
                "Stop the daemon, and restore the file from a backup. Or move journal.db* and the \
                 folder undo aside, after which earlier changes cannot be undone"
            }
        }
    }
}
