//! `kill -9` in the middle of a change and of an undo.

use rustix::process::Signal;

use super::*;

const FILES: usize = 2000;

/// Sends the request, and kills the daemon once `is_midway` holds.
fn crash_during(
    booth: Booth,
    request: reqwest::blocking::RequestBuilder,
    is_midway: impl Fn(&Booth) -> bool,
) -> Setup {
    std::thread::scope(|threads| {
        let call = threads.spawn(|| request.send());
        wait_until("it is under way", || is_midway(&booth));
        booth.signal(Signal::KILL);
        assert!(call.join().unwrap().is_err(), "it ended before the kill");
    });
    booth.crash()
}

#[test]
fn a_crash_during_a_delete_loses_nothing() {
    for last_gone in [FILES - 1, FILES - 300] {
        let (booth, agent) = conversation("");
        booth.write_many("d", FILES);
        let before = snapshot(&booth.path(""));
        let request = agent
            .calling("delete_file")
            .json(&json!({"path": "d", "recursive": true}));
        let setup = crash_during(booth, request, |booth| {
            !booth.has(&format!("d/{last_gone:05}"))
        });
        let missing = before.len() - snapshot(&setup.path("")).len();

        let booth = setup.start();
        assert_eq!(booth.calls("tool=delete_file")[0]["outcome"], "interrupted");
        // The delete never reached this file, so the edit is no conflict.
        booth.write("d/00000", "edited since");
        let undone = report(&booth, json!({"session": "s"}));
        assert_eq!(texts(&undone["steps"], "action"), vec!["restored"; missing]);
        assert_eq!(booth.text("d/00000"), "edited since");
        booth.write("d/00000", "file 0\n");
        assert_eq!(snapshot(&booth.path("")), before);
    }
}

#[test]
fn a_crash_during_an_undo_loses_nothing() {
    let (booth, agent) = conversation("");
    booth.write_many("d", FILES);
    let before = snapshot(&booth.path(""));
    delete(&agent, "d");
    let request = booth.operator.request(reqwest::Method::POST, "/v1/undo");
    let request = request.json(&json!({"session": "s"}));
    let booth = crash_during(booth, request, |booth| booth.has("d/00300")).start();

    // The part that was done can be redone, and all of it undone after that.
    let interrupted = booth.calls("tool=undo")[0]["call_id"].take();
    booth.cli(&["undo", interrupted.as_str().unwrap()]);
    assert_eq!(snapshot(&booth.path("")).len(), 0);
    booth.cli(&["undo", "--session", "s"]);
    assert_eq!(snapshot(&booth.path("")), before);
}

#[test]
fn a_crash_during_a_redo_keeps_the_only_copy_of_what_it_removed() {
    let (booth, agent) = conversation("");
    booth.write_many("d", FILES);
    let before = snapshot(&booth.path(""));
    let undone = undo(&agent, &delete(&agent, "d")).call_id();
    let request = agent
        .calling("undo_change")
        .json(&json!({"call_id": undone}));
    let last = format!("d/{:05}", FILES - 300);
    let booth = crash_during(booth, request, |booth| !booth.has(&last)).start();
    booth.cli(&["undo", "--session", "s"]);
    assert_eq!(snapshot(&booth.path("")), before);
}
