use crate::support::*;

#[test]
fn a_call_is_recorded_with_who_asked_and_what_decided() {
    let (booth, agent) = Booth::trusting("");
    let agent = agent
        .header("X-Session-Id", "chat")
        .header("Toolbooth-Username", "zoë");
    let id = agent
        .call(
            "write_file",
            json!({"path": "docs/a.md", "content": "hi\n"}),
        )
        .call_id();
    let call = agent.get(&format!("/v1/calls/{id}")).body();
    for (field, value) in [
        ("token", "trusted"),
        ("username", "zoë"),
        ("session", "chat"),
        ("outcome", "ok"),
        ("decided_by", "token:interactive"),
    ] {
        assert_eq!(call[field], value);
    }
    assert_eq!(
        (
            &call["arguments"]["content"],
            &call["effects"][0]["path"],
            &call["undoable"]
        ),
        (&json!("hi\n"), &json!("docs/a.md"), &json!(true))
    );
    assert_has(&call["diff"], "+hi");
    assert_eq!(call["output"]["size"], 3);

    let chain: Vec<Value> = booth
        .operator
        .get("/v1/audit")
        .text
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(texts(&chain.into(), "kind"), ["operator", "intent", "call"]);
}

#[test]
fn refusals_are_recorded_too() {
    let booth = Booth::with("tools.disabled = ['search']");
    for (tool, arguments) in [
        ("nope", json!({})),
        ("search", json!({})),
        ("read_file", json!({})),
        ("read_file", json!({"path": ".env"})),
    ] {
        booth.agent.call(tool, arguments).call_id();
    }
    let calls = booth.calls("");
    assert_eq!(
        texts(&calls, "outcome"),
        [
            "access_denied",
            "invalid_arguments",
            "tool_not_allowed",
            "unknown_tool"
        ]
    );
    assert_eq!(
        texts(&calls, "decided_by"),
        ["sandbox", "arguments", "scope", "scope"]
    );
}

#[test]
fn an_agent_sees_only_its_own_calls_and_no_earlier_holders() {
    let (booth, other) = Booth::trusting("");
    let id = other.call("list_files", json!({})).call_id();
    booth.operator.delete("/v1/tokens/trusted").body();
    for stranger in [&booth.agent, &booth.trusted()] {
        assert_eq!(stranger.get("/v1/calls").body()["calls"], json!([]));
        assert_eq!(
            stranger.get("/v1/calls?token=trusted").body()["calls"],
            json!([])
        );
        stranger
            .get(&format!("/v1/calls/{id}"))
            .refused(404, "not_found");
    }
    assert_eq!(texts(&booth.calls(""), "call_id"), [id]);
}

#[test]
fn filters_and_pages_find_each_call_once() {
    let (booth, agent) = Booth::trusting("");
    let write = agent
        .header("X-Session-Id", "s")
        .call("write_file", json!({"path": "docs/a", "content": "x"}))
        .call_id();
    let read = booth
        .agent
        .call("read_file", json!({"path": "docs/a"}))
        .call_id();
    let other = agent
        .call("write_file", json!({"path": "docs2", "content": "x"}))
        .call_id();
    let failed = agent.call("read_file", json!({"path": "b"})).call_id();
    let since = booth.calls("")[1]["time"].as_str().unwrap().to_owned();
    for (query, expected) in [
        ("tool=read_file", vec![&failed, &read]),
        ("token=agent", vec![&read]),
        ("session=s", vec![&write]),
        ("outcome=not_found", vec![&failed]),
        ("outcome=ok&tool=read_file", vec![&read]),
        ("outcome=running", vec![]),
        ("path=docs/a", vec![&read, &write]),
        ("path=docs&changed=true", vec![&write]),
        ("changed=true", vec![&other, &write]),
        ("changed=false", vec![&failed, &read]),
        (&format!("since={since}"), vec![&failed, &other]),
        ("since=2999-01-01T00:00:00Z", vec![]),
        ("tool=x'%20OR%201=1--", vec![]),
    ] {
        assert_eq!(texts(&booth.calls(query), "call_id"), expected, "{query}");
    }
    let first = booth.operator.get("/v1/calls?limit=3").body();
    let last = booth
        .operator
        .get(&format!(
            "/v1/calls?limit=3&cursor={}",
            first["next"].as_str().unwrap()
        ))
        .body();
    assert_eq!(
        (texts(&last["calls"], "call_id"), &last["next"]),
        (vec![write.as_str()], &Value::Null)
    );
}

#[test]
fn records_are_bounded_and_hold_no_secret() {
    let (booth, agent) = Booth::trusting("");
    let mut events = booth.operator.events();
    let key = format!("sk-{}", "a1B2".repeat(10));
    let pem = format!(
        "-----BEGIN OPENSSH PRIVATE KEY-----\n{}\n-----END OPENSSH PRIVATE KEY-----\n",
        "Zm9vYmFy".repeat(8)
    );
    let content = format!(
        "key={key}\n{pem}{}\n{}",
        booth.operator.secret,
        "filler\n".repeat(100_000)
    );
    let id = agent
        .call("write_file", json!({"path": "a", "content": content}))
        .call_id();
    assert_eq!(booth.text("a"), content);
    assert_has(
        &agent.run("read_file", json!({"path": "a", "limit": 1}))["content"],
        &key,
    );

    let stored = &booth.operator.get(&format!("/v1/calls/{id}")).body()["arguments"]["content"];
    assert_eq!(
        (&stored["length"], &stored["hash"]),
        (
            &json!(content.len()),
            &json!(blake3::hash(content.as_bytes()).to_string())
        )
    );
    assert_has(&stored["prefix"], "key=[masked]");
    let log = booth.operator.get("/v1/audit").text;
    assert!(log.len() < 100_000);
    for seen in [log, events.until("tool_call_finished").to_string()] {
        for secret in [&key[..12], "Zm9vYmFy", &booth.operator.secret] {
            assert_lacks(&seen, secret);
        }
    }
}

#[test]
fn the_chain_can_be_checked_from_its_export_and_shows_tampering() {
    let booth = Booth::start();
    (0..4).for_each(|depth| drop(booth.agent.call("list_files", json!({"depth": depth}))));
    let mut head = [0; 32];
    for line in booth.operator.get("/v1/audit").text.lines() {
        let (record, hash) = line.rsplit_once(",\"hash\":").unwrap();
        head = *blake3::hash(&[&head[..], record.as_bytes(), b"}"].concat()).as_bytes();
        assert_has(hash, &blake3::Hash::from(head).to_hex());
    }
    let verify = || booth.operator.get("/v1/audit/verify").body();
    assert_eq!(
        verify(),
        json!({"valid": true, "records": 4, "pruned": 0, "head": blake3::Hash::from(head).to_string()})
    );
    Booth::sql(
        &booth,
        "toolbooth.db",
        "UPDATE audit SET record = replace(record, 'agent', 'other') WHERE seq = 3",
    );
    assert_eq!(
        (&verify()["valid"], &verify()["problem"]),
        (&json!(false), &json!("Record 3 was altered."))
    );
    Booth::sql(&booth, "toolbooth.db", "DELETE FROM audit WHERE seq = 2");
    assert_eq!(
        (&verify()["first_bad"], &verify()["problem"]),
        (&json!(2), &json!("Record 2 is missing."))
    );
}

#[test]
fn nothing_is_changed_or_read_while_the_log_cannot_be_written() {
    let (booth, agent) = Booth::trusting("");
    booth.write("a", "secret");
    Booth::sql(
        &booth,
        "toolbooth.db",
        "CREATE TRIGGER full BEFORE INSERT ON audit BEGIN SELECT raise(ABORT, 'full'); END",
    );
    agent
        .call("write_file", json!({"path": "b", "content": "x"}))
        .refused(503, "unavailable");
    agent
        .call("read_file", json!({"path": "a"}))
        .refused(503, "unavailable");
    booth
        .operator
        .post("/v1/agent/tools/write_file/approve", json!({}))
        .refused(503, "unavailable");
    agent.get("/healthz").refused(503, "unavailable");
    assert!(!booth.has("b"));

    Booth::sql(&booth, "toolbooth.db", "DROP TRIGGER full");
    eventually("it recovers by itself", || {
        (agent.get("/healthz").status == 200).then_some(())
    });
    agent.run("write_file", json!({"path": "b", "content": "x"}));
    assert_eq!(booth.operator.get("/v1/grants").body()["grants"], json!([]));
    assert_eq!(booth.operator.get("/v1/audit/verify").body()["valid"], true);
}
