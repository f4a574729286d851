use crate::support::*;

#[test]
fn values_are_read_as_the_schemas_type_before_policy_sees_them() {
    let booth = Booth::start();
    booth.write("d/a.txt", "1\n2\n3\n");
    assert_eq!(
        booth.agent.run(
            "read_file",
            json!({"path": "d/a.txt", "offset": 2.0, "limit": "1"})
        )["content"],
        "2\n"
    );
    booth
        .agent
        .call("delete_file", json!({"path": "d", "recursive": "false"}))
        .refused(409, "conflict");
    booth
        .agent
        .call(
            "edit_file",
            json!({"path": "d/a.txt", "edits": r#"[{"oldText": "1", "newText": "x"}]"#}),
        )
        .approval_id();
    assert_eq!(
        booth.pending()["arguments"]["edits"],
        json!([{"old_text": "1", "new_text": "x"}])
    );
}

#[test]
fn null_and_empty_mean_absent_but_text_is_never_reinterpreted() {
    let (booth, agent) = Booth::trusting("");
    agent.run(
        "write_file",
        json!({"path": "null", "content": "[1, 2]", "mode": "", "encoding": null}),
    );
    assert_eq!(booth.text("null"), "[1, 2]");
    assert_eq!(
        agent.run(
            "read_file",
            json!({"path": "null", "limit": "", "offset": null})
        )["content"],
        "[1, 2]"
    );
    agent.run("write_file", json!({"path": "empty", "content": ""}));
    assert_eq!(
        agent.run("search_files", json!({"pattern": "*", "maxResults": 1}))["matches"],
        json!(["empty"])
    );
}

#[test]
fn a_bad_argument_is_named_with_the_valid_ones() {
    let booth = Booth::start();
    for (arguments, cause) in [
        (
            json!({"path": "a", "limt": 1}),
            "\"limt\". Did you mean limit?",
        ),
        (json!({}), "path is required"),
        (
            json!({"path": "a", "limit": "many"}),
            "limit must be a whole number",
        ),
        (
            json!({"path": "a", "limit": 1.5}),
            "limit must be a whole number",
        ),
        (json!({"path": "a", "limit": 0}), "limit must be at least 1"),
        (json!({"path": 5}), "path must be text"),
        (json!([]), "must be an object"),
    ] {
        let detail = booth
            .agent
            .call("read_file", arguments)
            .refused(422, "invalid_arguments");
        assert_has(&detail, cause);
        assert_has(&detail, "path (required), offset, limit");
    }
}

#[test]
fn an_empty_body_and_a_plain_curl_work() {
    let booth = Booth::start();
    assert_eq!(
        Answer::to(booth.agent.calling("get_system_info")).body()["output"]["platform"],
        "linux"
    );
    let form = booth
        .agent
        .header("Content-Type", "application/x-www-form-urlencoded");
    Answer::to(form.calling("list_files").body("\u{feff}{\"path\": \".\"}")).body();
}

#[test]
fn a_huge_deep_or_broken_body_is_refused_and_recorded() {
    let booth = Booth::with("workspace.max_file_size_mb = 1");
    let send = |body: String| Answer::to(booth.agent.calling("write_file").body(body));
    send(" ".repeat(5 << 20)).refused(413, "too_large");
    let endless = reqwest::blocking::Body::new(std::io::Read::take(std::io::repeat(b' '), 5 << 20));
    Answer::to(booth.agent.calling("write_file").body(endless)).refused(413, "too_large");
    assert_has(
        send("[".repeat(10_000)).refused(400, "invalid_request"),
        "recursion",
    );
    assert_has(
        send(format!("[{}0]", "0,".repeat(600_000))).refused(400, "invalid_request"),
        "values",
    );
    send("{\"path\":".to_owned()).refused(400, "invalid_request");
    booth
        .agent
        .call(
            "edit_file",
            json!({"path": "a", "edits": "[".repeat(10_000)}),
        )
        .refused(422, "invalid_arguments");
    assert_eq!(booth.calls("").as_array().unwrap().len(), 6);
}
