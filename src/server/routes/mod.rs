//! One file for each resource. The doc comments are the API's documentation.

pub(crate) mod activity;
pub(crate) mod approvals;
pub(crate) mod audit;
pub(crate) mod calls;
pub(crate) mod changes;
pub(crate) mod consents;
pub(crate) mod events;
pub(crate) mod files;
pub(crate) mod grants;
pub(crate) mod health;
pub(crate) mod jobs;
pub(crate) mod media;
pub(crate) mod metrics;
pub(crate) mod oauth;
pub(crate) mod pairings;
pub(crate) mod policy;
pub(crate) mod runs;
pub(crate) mod tokens;
pub(crate) mod tool_calls;
pub(crate) mod tools;
pub(crate) mod undo;
