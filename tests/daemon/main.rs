//! The real daemon, driven over HTTP. The modules mirror the routes and the tools.

mod auto;
mod cli;
mod clients;
mod documents;
mod embedding;
mod endurance;
mod lifecycle;
mod mishaps;
mod network;
mod open_webui;
mod remote;
mod review;
mod routes;
mod snapshots;
mod stopping;
mod support;
mod tools;
mod undo;
mod upgrades;
