use std::thread::scope;

use crate::support::*;

fn append() -> Value {
    json!({"path": "a.txt", "content": "line\n", "mode": "append"})
}

#[test]
fn a_session_approval_lifts_the_refusal_until_it_is_revoked_or_the_daemon_restarts() {
    let booth = Booth::start();
    let route = "/v1/agent/tools/write_file/approve";
    booth.agent.call("write_file", append()).approval_id();
    let granted = Answer::to(booth.operator.request(reqwest::Method::POST, route)).body();
    assert_eq!(
        (&granted["approved"], &granted["tool"]),
        (&json!(true), &json!("write_file"))
    );
    booth.agent.run("write_file", append());
    assert_eq!(
        booth.calls("")[0]["decided_by"],
        format!("grant:{}", granted["grant_id"].as_str().unwrap())
    );
    booth.operator.delete(route).body();
    booth.agent.call("write_file", append()).approval_id();

    booth.operator.post(route, json!({})).body();
    let booth = booth.restart();
    booth.agent.call("write_file", append()).approval_id();
    assert_eq!(
        texts(&booth.calls(""), "outcome"),
        [
            "approval_required",
            "approval_required",
            "ok",
            "approval_required"
        ]
    );
    assert_eq!(booth.text("a.txt"), "line\n");
}

#[test]
fn an_approval_shows_the_call_and_runs_it_once_when_it_is_sent_again() {
    let booth = Booth::start();
    let agent = booth.agent.header("X-Session-Id", "chat");
    let id = agent.call("write_file", append()).approval_id();
    assert_eq!(
        agent.call("write_file", append()).approval_id(),
        id,
        "identical calls merge"
    );
    let pending = booth.pending();
    assert_eq!(
        (
            &pending["token"],
            &pending["session"],
            &pending["arguments"]
        ),
        (&json!("agent"), &json!("chat"), &append())
    );
    assert_eq!(
        pending["effects"],
        json!([{"kind": "write", "path": "a.txt", "recursive": false}])
    );
    assert_has(&pending["preview"]["diff"], "+line");

    booth.approve(&id);
    assert!(!booth.has("a.txt"), "nothing starts unless a caller waits");
    booth.agent.call("write_file", append()).approval_id();
    agent.run("write_file", append());
    assert_ne!(agent.call("write_file", append()).approval_id(), id);
    assert_eq!(booth.text("a.txt"), "line\n");
    booth
        .operator
        .post(&format!("/v1/approvals/{id}/approve"), json!({}))
        .refused(409, "conflict");
}

#[test]
fn resume_call_waits_for_the_decision_and_serves_only_its_own_token() {
    let booth = Booth::start();
    let id = booth.agent.call("write_file", append()).approval_id();
    let resume = json!({"approval_id": id});
    booth
        .trusted()
        .call("resume_call", resume.clone())
        .refused(404, "not_found");
    assert_eq!(
        booth
            .agent
            .header("Prefer", "wait=0")
            .call("resume_call", resume.clone())
            .approval_id(),
        id
    );
    let mut statuses = scope(|threads| {
        let waiting: Vec<_> = (0..8)
            .map(|_| threads.spawn(|| booth.agent.call("resume_call", resume.clone()).status))
            .collect();
        booth.approve(&id);
        waiting
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .collect::<Vec<_>>()
    });
    statuses.sort();
    assert_eq!(statuses, [200, 409, 409, 409, 409, 409, 409, 409]);
    assert_eq!(booth.text("a.txt"), "line\n");
    let ran = &booth.calls("outcome=ok")[0];
    assert_eq!(
        (&ran["tool"], &ran["decided_by"]),
        (&json!("write_file"), &json!(format!("approval:{id}")))
    );
}

#[test]
fn a_call_is_held_while_an_operator_watches_and_holds_no_lock_meanwhile() {
    let (booth, other) = Booth::trusting("");
    booth.write("a.txt", "old\n");
    let mut events = booth.operator.events();
    scope(|threads| {
        let held = threads.spawn(|| booth.agent.call("write_file", append()));
        let id = events.until("approval_requested")["id"]
            .as_str()
            .unwrap()
            .to_owned();
        other.run(
            "edit_file",
            json!({"path": "a.txt", "edits": [{"old_text": "old", "new_text": "x"}], "dry_run": true}),
        );
        booth.approve(&id);
        held.join().unwrap().body();
    });
    assert_eq!(events.until("approval_resolved")["decision"], "approved");
    assert_eq!(booth.text("a.txt"), "old\nline\n");
}

#[test]
fn a_hold_ends_with_approval_required() {
    let booth = Booth::with("server.hold_secs = 1");
    let _watching = booth.operator.events();
    booth.agent.call("write_file", append()).approval_id();
    assert!(booth.calls("")[0]["duration_ms"].as_u64() >= Some(1000));
}

#[test]
fn a_denials_reason_reaches_the_agent() {
    let booth = Booth::start();
    scope(|threads| {
        let held = threads.spawn(|| {
            booth
                .agent
                .header("Prefer", "respond-async, wait=30")
                .call("write_file", append())
        });
        booth
            .operator
            .post(
                &format!(
                    "/v1/approvals/{}/deny",
                    booth.pending()["id"].as_str().unwrap()
                ),
                json!({"reason": "use b.txt"}),
            )
            .body();
        assert_has(
            held.join().unwrap().refused(403, "approval_denied"),
            "use b.txt",
        );
    });
    assert!(!booth.has("a.txt"));
}

#[test]
fn what_changed_after_its_preview_is_a_conflict() {
    let booth = Booth::start();
    booth.write("a.txt", "one\n");
    let id = booth.agent.call("write_file", append()).approval_id();
    booth.approve(&id);
    booth.write("a.txt", "edited by hand\n");
    booth
        .agent
        .call("resume_call", json!({"approval_id": id}))
        .refused(409, "conflict");
    assert_eq!(booth.text("a.txt"), "edited by hand\n");
    assert_ne!(booth.agent.call("write_file", append()).approval_id(), id);
}

#[test]
fn a_caller_that_left_is_recorded_and_its_call_does_not_start() {
    let booth = Booth::start();
    let request = booth
        .agent
        .header("Prefer", "wait=50")
        .calling("write_file")
        .json(&append());
    assert!(
        request
            .timeout(std::time::Duration::from_secs(1))
            .send()
            .is_err()
    );
    eventually("the call is recorded", || {
        booth.calls("outcome=cancelled").get(0).cloned()
    });
    booth.approve(booth.pending()["id"].as_str().unwrap());
    assert_eq!(booth.calls("changed=true"), json!([]));
    assert!(!booth.has("a.txt"));
}

#[test]
fn always_asks_even_an_interactive_token_and_cannot_be_granted() {
    let (booth, agent) =
        Booth::trusting("tools.approval = { write_file = 'always', delete_file = 'never' }");
    agent.call("write_file", append()).approval_id();
    booth
        .operator
        .post("/v1/agent/tools/write_file/approve", json!({}))
        .refused(409, "conflict");
    booth.write("b", "");
    booth.agent.run("delete_file", json!({"path": "b"}));
}

#[test]
fn pending_approvals_are_bounded_and_expire() {
    let booth = Booth::with("approvals = { max_pending = 2, expire_secs = 3 }");
    let write = |name: &str| {
        booth
            .agent
            .call("write_file", json!({"path": name, "content": ""}))
    };
    let id = write("a").approval_id();
    write("b").approval_id();
    write("c").refused(429, "rate_limited");
    eventually("they expire", || {
        (booth.operator.get("/v1/approvals").body()["approvals"] == json!([])).then_some(())
    });
    booth
        .agent
        .call("resume_call", json!({"approval_id": id}))
        .refused(404, "not_found");
    write("c").approval_id();
}

#[test]
fn a_restart_clears_waiting_calls() {
    let booth = Booth::start();
    let id = booth.agent.call("write_file", append()).approval_id();
    let booth = booth.restart();
    let late = booth
        .operator
        .post(&format!("/v1/approvals/{id}/approve"), json!({}));
    assert_has(late.refused(404, "not_found"), "No call waits");
}

fn note_on_approving(booth: &Booth, id: &str) -> Value {
    let path = format!("/v1/approvals/{id}/approve");
    booth.operator.post(&path, json!({})).body()["note"].take()
}

#[test]
fn a_decision_says_what_follows_after_the_hold_in_a_pause_and_on_a_changed_file() {
    let booth = Booth::start();
    let ask = |path: &str| {
        booth.write(path, "old");
        booth
            .agent
            .call("delete_file", json!({"path": path}))
            .approval_id()
    };
    let [late, changed, paused] = ["a", "b", "c"].map(ask);
    assert_has(note_on_approving(&booth, &late), "no longer waiting");
    booth.write("b", "the person's edit");
    assert_has(
        note_on_approving(&booth, &changed),
        "has changed since this preview",
    );
    booth.cli(&["pause"]);
    assert_has(booth.cli(&["approve", &paused]), "paused, so nothing runs");
}

#[test]
fn a_held_calls_decision_says_that_it_runs_and_its_record_names_the_approval() {
    let booth = Booth::start();
    let mut events = booth.operator.events();
    std::thread::scope(|threads| {
        threads.spawn(|| booth.agent.run("write_file", append()));
        let id = events.until("approval_requested")["id"].take();
        assert_has(note_on_approving(&booth, id.as_str().unwrap()), "runs now");
        assert_has(&events.until("approval_resolved")["note"], "runs now");
        assert_eq!(events.until("tool_call_finished")["approval_id"], id);
    });
}

#[test]
fn an_expiry_is_announced_with_its_reason_and_a_late_approval_is_refused() {
    let booth = Booth::with("approvals.expire_secs = 1");
    let id = booth.agent.call("write_file", append()).approval_id();
    let lapse = booth.operator.events().until("approval_resolved");
    assert_eq!(lapse["decision"], "lapsed");
    assert_has(&lapse["note"], "Nobody decided in time");
    let late = booth
        .operator
        .post(&format!("/v1/approvals/{id}/approve"), json!({}));
    assert_has(late.refused(404, "not_found"), "No call waits");
}

#[test]
fn a_waiting_call_carries_a_link_to_its_card_and_no_credential() {
    let booth = Booth::with("server.public_url = 'https://booth.example/tools/'");
    let arguments = json!({"path": "a.txt", "content": "a"});
    let waiting = booth.agent.call("write_file", arguments.clone());
    let link = format!(
        "https://booth.example/tools/#approval={}",
        waiting.approval_id()
    );
    assert_eq!(waiting.json["approval_url"], link);
    assert_has(
        &waiting.json["detail"],
        &format!("Give the user this link to decide: {link} "),
    );

    let function = json!({"name": "write_file", "arguments": arguments.to_string()});
    let message = json!({"role": "assistant", "tool_calls": [{"id": "1", "type": "function", "function": function}]});
    let results = booth.agent.post("/v1/tool-calls", message).body();
    let for_model: Value =
        serde_json::from_str(results["messages"][0]["content"].as_str().unwrap()).unwrap();
    assert_eq!(for_model["approval_url"], link);
}
