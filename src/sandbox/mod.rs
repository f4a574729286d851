//! The only code that opens workspace files or starts processes. What is particular to Linux lives
//! here.

pub(crate) mod capture;
pub(crate) mod commands;
mod credentials;
pub(crate) mod files;
pub(crate) mod host;
pub(crate) mod name_service;
pub(crate) mod system;
pub(crate) mod tcp_table;
