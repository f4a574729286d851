use crate::support::*;

fn append(text: &str) -> Value {
    json!({"path": "a", "content": text, "mode": "append"})
}

#[test]
fn retries_act_once_even_at_the_same_time_or_after_a_restart() {
    let (booth, agent) = Booth::trusting("");
    let keyed = agent.header("Idempotency-Key", "k");
    let replies: Vec<_> = std::thread::scope(|threads| {
        let calls: Vec<_> = (0..8)
            .map(|_| threads.spawn(|| keyed.call("write_file", append("x")).body()))
            .collect();
        calls.into_iter().map(|call| call.join().unwrap()).collect()
    });
    let booth = booth.restart();
    let keyed = keyed.at(&booth.url);
    let later = keyed.call("write_file", append("x")).body();
    assert!(replies.iter().all(|reply| *reply == later));
    keyed
        .call("write_file", append("y"))
        .refused(409, "conflict");
    assert_eq!(booth.text("a"), "x");

    booth
        .token(json!({"name": "other", "interactive": true}))
        .header("Idempotency-Key", "k")
        .run("write_file", append("x"));
    assert_eq!(booth.text("a"), "xx", "keys are kept apart by token");
}

#[test]
fn a_call_that_did_not_run_leaves_its_key_free() {
    let booth = Booth::start();
    let keyed = booth.agent.header("Idempotency-Key", "k");
    booth.approve(&keyed.call("write_file", append("x")).approval_id());
    assert_eq!(
        keyed.call("write_file", append("x")).body(),
        keyed.call("write_file", append("x")).body()
    );
    assert_eq!(booth.text("a"), "x");
}
