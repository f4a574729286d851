mod booth;
mod client;
pub mod comfyui;
mod commands;
mod fake;
pub mod model;
mod processes;
mod review;
mod tree;

use std::time::{Duration, Instant};

pub use booth::{Booth, Process, Setup};
pub use client::{Answer, Client, Events};
pub(crate) use commands::*;
pub use fake::FakeServer;
pub use processes::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
pub use review::Review;
pub use serde_json::{Value, json};
pub use tree::{Tree, names_below, size_of_folder, snapshot};

pub const NO_RATE_LIMITS: &str =
    "limits = { calls_per_minute = 10000000, repeat_limit = 10000000 }";

/// Only a test that is failing waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || if holds() { Some(()) } else { None });
}

/// `ENDURANCE=full` runs the long tests at full size.
pub fn size(short: usize, full: usize) -> usize {
    if std::env::var("ENDURANCE").is_ok_and(|size| size == "full") {
        full
    } else {
        short
    }
}

pub fn seeded(cases: u32) -> TestRunner {
    TestRunner::new(Config {
        cases,
        rng_seed: RngSeed::Fixed(7420),
        failure_persistence: None,
        max_shrink_iters: 100,
        ..Config::default()
    })
}

/// One field of each object in a list, or the items themselves when `field` is empty.
#[track_caller]
pub fn texts<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    let items = list
        .as_array()
        .unwrap_or_else(|| panic!("not a list: {list}"))
        .iter();
    items
        .map(|item| {
            if field.is_empty() { item } else { &item[field] }
                .as_str()
                .unwrap()
        })
        .collect()
}

#[track_caller]
pub fn assert_has(text: impl ToString, wanted: &str) {
    let text = text.to_string();
    assert!(text.contains(wanted), "{wanted:?} is not in: {text}");
}

#[track_caller]
pub fn assert_lacks(text: impl ToString, unwanted: &str) {
    let text = text.to_string();
    assert!(!text.contains(unwanted), "{unwanted:?} is in: {text}");
}

/// A valid picture of one pixel.
pub fn png() -> Vec<u8> {
    use base64::Engine;
    base64::prelude::BASE64_STANDARD
        .decode("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==")
        .unwrap()
}
