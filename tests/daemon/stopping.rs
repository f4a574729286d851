//! Work that is paused, cancelled or abandoned really ends.

use std::fs::File;
use std::io::Write;
use std::net::TcpStream;
use std::time::Duration;

use crate::support::*;

#[test]
fn a_pause_stops_a_recursive_delete_and_what_was_done_can_be_undone() {
    let (booth, agent) = Booth::trusting("");
    booth.write_many("d", 8000);
    let before = snapshot(&booth.path(""));
    let stopped = std::thread::scope(|threads| {
        let deleting =
            threads.spawn(|| agent.call("delete_file", json!({"path": "d", "recursive": true})));
        wait_until("the delete has begun", || !booth.has("d/07999"));
        booth
            .operator
            .patch("/v1/policy", json!({"paused": true}))
            .body();
        deleting.join().unwrap()
    });
    let detail = stopped.refused(409, "cancelled");
    assert_has(&detail, "Part of the change was made");
    assert_has(&detail, "paused");
    assert!(booth.has("d/00000"));

    // The operator can undo while the agent stays paused.
    booth.cli(&["undo", &stopped.call_id()]);
    assert_eq!(snapshot(&booth.path("")), before);
}

/// A file of 10 MB, and a dry run of 1,000 edits that are spread over it.
fn large_dry_run(booth: &Booth, line_end: &str) -> Value {
    let line = |number: usize| format!("<{number:04}>{}{line_end}", ".".repeat(9990));
    booth.write("large", (0..1000).map(line).collect::<String>());
    let edit = |number| json!({"old_text": format!("<{number:04}>"), "new_text": "edited"});
    json!({"path": "large", "dry_run": true, "edits": Vec::from_iter((0..1000).map(edit))})
}

#[test]
fn a_thousand_edits_on_a_large_file_are_all_made() {
    let (booth, agent) = Booth::trusting("");
    let edits = large_dry_run(&booth, "\r\n");
    assert_eq!(agent.run("edit_file", edits)["replacements"], 1000);
}

#[test]
fn a_dry_run_that_outlasts_its_wait_ends_and_frees_its_file() {
    let (booth, agent) = Booth::trusting("");
    // On a single line, each edit must read the whole file.
    let mut edits = large_dry_run(&booth, "");
    edits["edits"][999]["old_text"] = "not there".into();
    let given_up = agent.header("Prefer", "wait=1").call("edit_file", edits);
    assert_ne!(given_up.status, 200, "{}", given_up.text);
    let write = json!({"path": "large", "content": "next"});
    agent.header("Prefer", "wait=10").run("write_file", write);
    wait_until_idle(&booth);
}

#[test]
fn a_read_that_its_caller_left_stops_reading() {
    const SIZE: u64 = 4 << 30;
    let booth = Booth::start();
    booth.write("sparse", "text\n".repeat(20_000));
    let sparse = File::options().write(true).open(booth.path("sparse"));
    sparse.unwrap().set_len(SIZE).unwrap();

    let address = booth.url.trim_start_matches("http://");
    let body = json!({"path": "sparse", "offset": 1_000_000}).to_string();
    let request = format!(
        "POST /v1/tools/read_file/call HTTP/1.1\r\nHost: {address}\r\n\
         Authorization: Bearer {}\r\nContent-Length: {}\r\n\r\n{body}",
        booth.agent.secret,
        body.len()
    );
    let mut connection = TcpStream::connect(address).unwrap();
    connection.write_all(request.as_bytes()).unwrap();
    wait_until("the read has begun", || bytes_read(&booth) > 10 << 20);
    drop(connection);

    wait_until_idle(&booth);
    assert!(bytes_read(&booth) < SIZE);
}

fn bytes_read(booth: &Booth) -> u64 {
    let counts = std::fs::read_to_string(format!("/proc/{}/io", booth.pid())).unwrap();
    let count = counts.lines().find_map(|line| line.strip_prefix("rchar: "));
    count.unwrap().parse().unwrap()
}

fn wait_until_idle(booth: &Booth) {
    let processor_ticks = || {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", booth.pid())).unwrap();
        let user_and_system = stat.split(' ').skip(13).take(2);
        user_and_system
            .map(|ticks| ticks.parse::<u64>().unwrap())
            .sum::<u64>()
    };
    wait_until("the daemon is idle", || {
        let before = processor_ticks();
        std::thread::sleep(Duration::from_millis(300));
        processor_ticks() == before
    });
}
