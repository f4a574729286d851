//! The workspace's files. Every one is opened beneath a handle on the root, with the kernel refusing links,
//! so a path that changes after its check fails instead of leading elsewhere.
//!
//! All of this blocks, apart from `cached` and waiting for a lock.

mod apply;
mod cached;
mod deny;
mod draft;
mod failure;
pub(crate) mod git;
mod identity;
mod ignore_rules;
mod inspect;
mod locks;
mod root;
mod similar;
mod skip;
mod view;
mod walk;
mod watch;
mod writers;

pub(crate) use apply::Conditions;
pub(super) use deny::is_half_written;
pub(crate) use draft::{Draft, MAX_DRAFTS, NewFile};
pub(crate) use failure::explain;
pub(crate) use identity::find_folder;
pub(super) use inspect::entries;
pub(crate) use inspect::{Found, OpenFile, Stamp};
pub(crate) use locks::PathLock;
pub(super) use root::open_beneath;
pub(crate) use root::{Root, joined, real_path};
pub(crate) use rustix::fs::FileType as Kind;
pub(crate) use skip::is_marker;
pub(super) use view::MAX_LINKS;
pub(crate) use view::{LastLink, Place, View};
pub(crate) use walk::{Entry, Findings, Position, Skip, Walk, Walked};
pub(crate) use watch::{FileEvent, FolderWatch};
pub(crate) use writers::has_writer;
