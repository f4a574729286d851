use crate::support::*;

#[test]
fn the_daemons_own_secrets_appear_in_no_reply_and_others_reach_the_agent() {
    let booth = Setup::new("model = { url = 'http://model.invalid', api_key_env = 'KEY' }")
        .env("KEY", "an-odd-model-key")
        .start();
    let (made, foreign) = (booth.trusted().secret, format!("ghp_{}", "a".repeat(36)));
    booth.write(
        "notes",
        format!(
            "{} {made} an-odd-model-key {foreign}",
            booth.operator.secret
        ),
    );
    assert_eq!(
        booth.agent.run("read_file", json!({"path": "notes"}))["content"],
        format!("[masked] [masked] [masked] {foreign}")
    );
    booth
        .agent
        .call(
            "write_file",
            json!({"path": "notes", "content": "[masked]"}),
        )
        .refused(409, "conflict");
    let near_miss = json!({"path": "notes", "dry_run": true, "edits": [{"old_text": format!("{} {made} an-odd-model-kez", "x".repeat(46)), "new_text": ""}]});
    assert_has(
        booth
            .agent
            .call("edit_file", near_miss)
            .refused(409, "conflict"),
        "[masked] [masked] [masked]",
    );
    assert_lacks(booth.operator.get("/v1/audit").text, &foreign);
}

#[test]
fn a_call_that_would_send_a_secret_out_always_asks() {
    let server = FakeServer::start(axum::Router::new());
    let settings = format!(
        "commands.sandbox = 'none'\nweb.allow_private_hosts = ['{}']\n[[grants]]\ntools = ['http_fetch']",
        server.address
    );
    let ((booth, trusted), key) = (Booth::trusting(&settings), format!("sk-{}", "a".repeat(30)));
    booth.agent.run("http_fetch", json!({"url": server.url}));
    for arguments in [
        json!({"url": format!("{}/?q=my%20{}", server.url, key.replace('-', "%2D"))}),
        json!({"url": server.url, "body": json!({"text": format!("keys:\n{key}")}).to_string()}),
        json!({"url": server.url, "headers": [{"name": "X-Key", "value": key}]}),
        json!({"url": server.url, "method": "post", "body": "-----BEGIN OPENSSH PRIVATE KEY-----\nb3BlbnNzaC1rZXktdjEAAAAA"}),
    ] {
        booth
            .agent
            .call("http_fetch", arguments.clone())
            .approval_id();
        trusted.call("http_fetch", arguments).approval_id();
    }
    booth
        .operator
        .post("/v1/agent/tools/http_fetch/approve", json!({}))
        .body();
    let pending = booth.operator.get("/v1/approvals").body()["approvals"].take();
    assert_eq!(
        (
            pending.as_array().unwrap().len(),
            pending[0].get("suggested_grant")
        ),
        (8, None)
    );
    assert_has(&pending[0]["preview"]["warnings"], "looks like a key");
    trusted.run(
        "run_shell_command",
        json!({"command": format!("true {key}")}),
    );
    trusted
        .call(
            "run_shell_command",
            json!({"command": format!("true {key}"), "network": "full"}),
        )
        .approval_id();
}
