//! Work that is paused, cancelled or abandoned really ends.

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
    assert_has(
        stopped.refused(409, "cancelled"),
        "Part of the change was made",
    );
    assert!(booth.has("d/00000"));

    // The operator can undo while the agent stays paused.
    booth.cli(&["undo", &stopped.call_id()]);
    assert_eq!(snapshot(&booth.path("")), before);
}
