//! The real daemon, driven over HTTP. The modules mirror the routes and the tools.

mod embedding;
mod lifecycle;
mod routes;
mod snapshots;
mod support;
mod tools;
