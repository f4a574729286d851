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

const LONG_NAMES: &str = "tb_customer_orders_by_region_and_month_with_totals_2024 \
                          TB tb_Customer_Orders_By_Region_And_Month_With_TOTALS_v2 \
                          tb_b2b_customer_orders_by_region_backup_20240101_old \
                          sk-learn-pipeline-for-text-models";

#[test]
fn a_long_name_that_starts_like_a_key_is_not_masked() {
    let (booth, agent) = Booth::trusting("");
    agent.run(
        "write_file",
        json!({"path": "schema.sql", "content": LONG_NAMES}),
    );
    assert_eq!(
        agent.run("read_file", json!({"path": "schema.sql"}))["content"],
        LONG_NAMES
    );
    assert_eq!(
        booth.calls("tool=write_file")[0]["arguments"]["content"],
        LONG_NAMES
    );
}

#[test]
fn a_long_name_does_not_make_a_request_ask() {
    let server = FakeServer::start(axum::Router::new());
    let (_booth, agent) =
        Booth::trusting(&format!("web.allow_private_hosts = ['{}']", server.address));
    let fetched = agent.run("http_fetch", json!({"url": server.url, "body": LONG_NAMES}));
    assert_eq!(fetched["status"], 404);
}

#[test]
fn a_token_is_masked_in_the_middle_of_a_name() {
    let (booth, agent) = Booth::trusting("");
    booth.write("a", format!("tb_old_{}_backup", agent.secret));
    assert_eq!(
        agent.run("read_file", json!({"path": "a"}))["content"],
        "tb_old_[masked]_backup"
    );
}

#[test]
fn keys_that_have_separators_in_them_stay_out_of_the_log() {
    let (booth, agent) = Booth::trusting("");
    let keys = [
        format!("sk-or-v1-{}", "3f9a".repeat(16)),
        "sk-lf-1b7e04c2-9d3a-4f61-8e25-70c9ad41b6f3".to_owned(),
        format!("tb_{}", &"xQ3_k9-Zp".repeat(5)[..43]),
    ];
    agent.run(
        "write_file",
        json!({"path": "a", "content": keys.join(" ")}),
    );
    let recorded = &booth.calls("")[0]["arguments"]["content"];
    assert_eq!(recorded, "[masked] [masked] [masked]");
}
