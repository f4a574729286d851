//! The steps that a review is of.

use std::path::PathBuf;

use crate::contract::Result;
use crate::store::{ChangeFilter, StoredStep};
use crate::tools::Workspace;
use crate::tools::files::undo::selection::{Selection, Wanted};
use crate::tools::files::undo::unit::Unit;
use crate::tools::workspace::Row;

/// A step, and the change that it is part of.
#[derive(Clone, Copy)]
pub(super) struct Mark<'a> {
    pub unit: &'a Unit,
    pub stored: &'a StoredStep,
}

pub(super) type FileRow<'a> = (PathBuf, Row<'a, Mark<'a>>);

pub(super) struct History {
    pub selection: Selection,
    /// Files that the chosen commands have changed and still write.
    pub being_written: Vec<PathBuf>,
}

impl History {
    /// This blocks.
    pub(super) fn read(workspace: &Workspace, changes: ChangeFilter) -> Result<Self> {
        let open_files = workspace.captures.flush_all().into_iter();
        let being_written = open_files
            .filter(|(author, _)| changes.admits(author))
            .flat_map(|(_, paths)| paths)
            .collect();
        let wanted = Wanted {
            changes,
            paths: Vec::new(),
            force: false,
        };
        Ok(Self {
            selection: Selection::read(&workspace.journal, &wanted)?,
            being_written,
        })
    }
}
