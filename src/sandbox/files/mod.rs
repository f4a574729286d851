//! The workspace's files. Every one is opened beneath a handle on the root, with the kernel
//! refusing links, so a path that changes after its check fails instead of leading elsewhere.
//!
//! All of this blocks, apart from `cached` and waiting for a lock.
//!
//! | To learn | Read |
//! |---|---|
//! | How a caller's path is checked | `root`, `view`, `deny`, `similar` |
//! | How files are read | `inspect`, `cached`, `walk/`, `ignore_rules` |
//! | How they are changed | `apply`, `draft`, `temporary`, `locks` |
//! | How other programs' changes are noticed | `watch`, `writers` |
//! | Which folders undo does not keep | `skip`, `skip_list` |
//! | Which of git's files can run a program | `git/` |
//! | How a folder and its file system are recognised | `identity`, `file_system` |
//! | What the agent is told of a failed system call | `failure` |

mod apply;
mod cached;
mod deny;
mod draft;
mod failure;
mod file_system;
pub(crate) mod git;
mod identity;
mod ignore_rules;
mod inspect;
mod locks;
mod root;
mod similar;
mod skip;
mod skip_list;
mod temporary;
mod view;
mod walk;
mod watch;
mod writers;

pub(crate) use apply::Conditions;
pub(crate) use draft::{Draft, NewFile};
pub(crate) use failure::explain;
pub(crate) use identity::find_folder;
pub(crate) use inspect::{Found, OpenFile, Stamp};
pub(super) use inspect::{Listed, entries};
pub(crate) use locks::PathLock;
pub(super) use root::open_beneath;
pub(crate) use root::{Root, joined, real_path};
pub(crate) use rustix::fs::FileType as Kind;
pub(crate) use skip::is_marker;
pub(crate) use temporary::MAX_DRAFTS;
pub(super) use temporary::is_half_written;
pub(super) use view::MAX_LINKS;
pub(crate) use view::{LastLink, Place, View};
pub(crate) use walk::{Entry, Findings, Position, Skip, Walk, Walked};
pub(crate) use watch::{FileEvent, FolderWatch};
pub(crate) use writers::has_writer;
