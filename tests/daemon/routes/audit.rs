use crate::support::model::{FakeModel, says};
use crate::support::*;

fn with_calls(settings: &str, count: usize) -> Booth {
    let booth = Booth::with(settings);
    (0..count).for_each(|index| {
        drop(booth.agent.call(
            "read_file",
            json!({"path": index.to_string(), "encoding": " ".repeat(3000)}),
        ))
    });
    booth
}

fn verification(booth: &Booth) -> Value {
    booth.operator.get("/v1/audit/verify").body()
}

#[test]
fn a_head_that_was_kept_elsewhere_shows_a_log_that_was_cut_short() {
    let booth = with_calls("", 5);
    let head = verification(&booth)["head"].as_str().unwrap().to_owned();
    booth.agent.run("list_files", json!({}));
    assert_has(
        booth.cli(&["audit", "verify", "--head", &head]),
        "6 records",
    );
    assert_eq!(
        booth.cli(&["audit", "export"]),
        booth.operator.get("/v1/audit").text
    );
    Booth::sql(&booth, "toolbooth.db", "DELETE FROM audit WHERE seq > 3");
    assert_eq!(verification(&booth)["valid"], true);
    assert_has(
        booth.cli_failure(&["audit", "verify", "--head", &head]),
        "cut short",
    );
}

#[test]
fn pruning_bounds_the_file_and_leaves_the_chain_verifiable() {
    let booth = with_calls("audit.max_size_mb = 1", 700);
    let file = booth.data.join("toolbooth.db");
    // The file itself shrinks only at a checkpoint, so SQLite is asked how large it will be.
    eventually("the log fits its limit", || {
        let database = rusqlite::Connection::open(&file).unwrap();
        let size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
        (database
            .query_one(size, (), |row| row.get::<_, i64>(0))
            .unwrap()
            <= 1 << 20)
            .then_some(())
    });
    let result = verification(&booth);
    assert_eq!(result["valid"], true, "{result}");
    assert!(result["records"].as_u64() > Some(150), "{result}");
    assert_has(
        booth.operator.get("/v1/audit").text,
        &format!(r#""kind":"pruned","through":{},"#, result["pruned"]),
    );
    let (setup, _) = booth.stop();
    let size = file.metadata().unwrap().len();
    assert!(size <= 1 << 20, "{size}");

    // Removing the oldest record by hand is no pruning.
    Booth::sql(
        &setup,
        "toolbooth.db",
        "DELETE FROM audit WHERE seq = (SELECT min(seq) FROM audit)",
    );
    assert_has(&verification(&setup.start())["problem"], "is missing");
}

#[test]
fn steady_verifying_neither_holds_pruning_off_nor_sees_a_gap() {
    let (setup, _) = with_calls("", 400).stop();
    setup.write("../config.toml", "audit.max_size_mb = 1");
    let booth = setup.start();
    let verify_until_pruned = || {
        eventually("the log is pruned", || {
            let result = verification(&booth);
            assert_eq!(result["valid"], true, "{result}");
            (result["pruned"] != 0).then_some(())
        });
    };
    std::thread::scope(|threads| (0..8).for_each(|_| drop(threads.spawn(verify_until_pruned))));
}

#[test]
fn notes_do_not_push_records_out() {
    let booth = Booth::with("audit.max_size_mb = 2");
    (0..50).for_each(|key| {
        drop(booth.agent.run(
            "write_memory",
            json!({"key": key.to_string(), "content": "x".repeat(45_000)}),
        ))
    });
    // This one is pruned for its age, which shows that pruning has run.
    Booth::sql(
        &booth,
        "toolbooth.db",
        "UPDATE audit SET record = json_set(record, '$.recorded', '2020-01-01T00:00:00.000000Z') WHERE seq = 1",
    );
    eventually("pruning runs", || {
        (verification(&booth)["pruned"] != 0).then_some(())
    });
    assert_eq!(verification(&booth)["pruned"], 1);
}

#[test]
fn records_past_their_days_are_pruned() {
    let (setup, _) = with_calls("", 3).stop();
    Booth::sql(
        &setup,
        "toolbooth.db",
        "UPDATE audit SET record = json_set(record, '$.recorded', '2020-01-01T00:00:00.000000Z') WHERE seq < 3",
    );
    let booth = setup.start();
    eventually("the old records go", || {
        (verification(&booth)["pruned"] == 2).then_some(())
    });
    assert_eq!(
        (
            &verification(&booth)["valid"],
            booth.calls("").as_array().unwrap().len()
        ),
        (&json!(true), 1)
    );
}

fn records_of_kind(booth: &Booth, kind: &str) -> Value {
    let export = booth.operator.get("/v1/audit").text;
    export
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .filter(|record| record["kind"] == kind)
        .collect()
}

#[test]
fn each_act_of_the_operator_is_recorded() {
    let booth = Booth::start();
    for (path, decision) in [("a", "approve"), ("b", "deny")] {
        let write = json!({"path": path, "content": ""});
        let id = booth.agent.call("write_file", write).approval_id();
        booth.cli(&[decision, &id]);
    }
    let rule = json!({"tools": ["write_file"]});
    let grant = booth.operator.post("/v1/grants", rule).body();
    booth.cli(&["revoke", grant["id"].as_str().unwrap()]);
    booth.token(json!({"name": "bot"}));
    booth.operator.delete("/v1/tokens/bot").body();
    booth.cli(&["pause"]);
    let pairing = booth.operator.post("/v1/pairings", json!({})).body();
    Client::new(&booth.url, "")
        .post("/v1/pairings/redeem", json!({"code": pairing["code"]}))
        .body();

    assert_eq!(
        texts(&records_of_kind(&booth, "operator"), "action"),
        [
            "approve",
            "deny",
            "grant",
            "revoke_grant",
            "create_token",
            "revoke_token",
            "change_policy",
            "pair"
        ]
    );
}

#[test]
fn a_reply_that_is_given_again_is_recorded() {
    let (booth, agent) = Booth::trusting("");
    let keyed = agent.header("Idempotency-Key", "k");
    let write = json!({"path": "a", "content": ""});
    let id = keyed.call("write_file", write.clone()).call_id();
    keyed.run("write_file", write);
    assert_eq!(texts(&records_of_kind(&booth, "replay"), "call_id"), [id]);
}

#[test]
fn the_end_of_an_agent_run_is_recorded() {
    let model = FakeModel::start([says("Done.")]);
    let booth = Booth::with(&model.settings());
    let prompt = json!({"prompt": "Say so."});
    let run = booth.agent.post("/v1/agent/runs", prompt).body();
    assert_eq!(
        texts(&records_of_kind(&booth, "run"), "termination"),
        [run["termination"].as_str().unwrap()]
    );
}
