//! Things that move, vanish or break under a running daemon.

use std::fs;

use crate::support::*;

fn write(agent: &Client, path: &str) -> Answer {
    agent.call("write_file", json!({"path": path, "content": "new"}))
}

#[test]
fn without_its_data_directory_the_daemon_refuses_calls() {
    let (booth, agent) = Booth::trusting("");
    fs::remove_dir_all(&booth.data).unwrap();
    let refusal = write(&agent, "a").refused(503, "unavailable");
    assert_has(&refusal, "was removed or replaced");
    assert_has(&refusal, "restart the daemon");
    assert!(!booth.has("a"));
    agent
        .call("list_files", json!({}))
        .refused(503, "unavailable");
    assert_has(agent.get("/healthz").refused(503, "unavailable"), "removed");
}

#[test]
fn a_data_directory_that_is_put_back_is_used_again() {
    let (booth, agent) = Booth::trusting("");
    let aside = booth.home().join("aside");
    fs::rename(&booth.data, &aside).unwrap();
    write(&agent, "a").refused(503, "unavailable");
    fs::rename(&aside, &booth.data).unwrap();
    wait_until("the daemon is healthy", || {
        agent.get("/healthz").status == 200
    });
    write(&agent, "a").body();
    assert_has(
        booth.operator.get("/v1/audit").text,
        r#""kind":"recovered""#,
    );
    assert_eq!(booth.operator.get("/v1/audit/verify").body()["valid"], true);
}

#[test]
fn a_damaged_database_is_named_with_a_remedy_that_works() {
    let overwritten: fn(&mut Vec<u8>) = |bytes| bytes[..4096].fill(b'x');
    let cut: fn(&mut Vec<u8>) = |bytes| bytes.truncate(bytes.len() / 2);
    for database in ["toolbooth.db", "journal.db"] {
        for damage in [overwritten, cut, Vec::clear] {
            let (setup, _) = Booth::start().stop();
            let file = setup.data.join(database);
            let mut bytes = fs::read(&file).unwrap();
            damage(&mut bytes);
            fs::write(&file, &bytes).unwrap();

            for complaint in [setup.failed_start(), setup.cli_failure(&["doctor"])] {
                assert_has(
                    &complaint,
                    &format!("{database} in the data directory is damaged"),
                );
                assert_has(&complaint, &format!("move {database}*"));
            }
            assert!(fs::read(&file).unwrap() == bytes, "{database} was touched");
            fs::rename(&file, setup.home().join("aside")).unwrap();
            write(&setup.start().trusted(), "a").body();
        }
    }
}

#[test]
fn damage_that_a_call_meets_is_not_blamed_on_the_disk() {
    let (setup, _) = Booth::start().stop();
    let file = setup.data.join("toolbooth.db");
    let query = "SELECT (rootpage - 1) * page_size FROM sqlite_schema, pragma_page_size
                 WHERE name = 'audit_by_tool'";
    let database = rusqlite::Connection::open(&file).unwrap();
    let page: u32 = database.query_one(query, (), |row| row.get(0)).unwrap();
    drop(database);
    let mut bytes = fs::read(&file).unwrap();
    bytes[page as usize..][..100].fill(0xff);
    fs::write(&file, bytes).unwrap();

    let booth = setup.start();
    let refusal = booth
        .agent
        .call("list_files", json!({}))
        .refused(503, "unavailable");
    assert_has(&refusal, "toolbooth.db in the data directory is damaged");
    assert_has(&refusal, "backup");
}

#[test]
fn a_log_that_is_cut_under_the_daemon_stops_its_calls() {
    // A stop moves the pages from the WAL into the file.
    let booth = Booth::start().restart();
    booth.agent.run("list_files", json!({}));
    let file = booth.data.join("toolbooth.db");
    let log = fs::File::options().write(true).open(file).unwrap();
    log.set_len(100).unwrap();
    wait_until("the damage is found", || {
        booth.agent.get("/healthz").status == 503
    });
    let refusal = booth.agent.call("list_files", json!({}));
    assert_has(refusal.refused(503, "unavailable"), "is damaged");
}

#[test]
fn when_the_kept_contents_are_removed_they_are_named_and_changes_go_on() {
    let (booth, agent) = Booth::trusting("");
    // Small contents are rows, and no files.
    booth.write("a", "first".repeat(100_000));
    booth.write("b", "second".repeat(100_000));
    let lost = write(&agent, "a").call_id();
    fs::remove_dir_all(booth.data.join("undo")).unwrap();
    booth.cli(&["undo", &write(&agent, "b").call_id()]);
    assert!(booth.text("b") == "second".repeat(100_000));
    assert_has(
        booth.cli_failure(&["undo", &lost]),
        "missing from the journal",
    );
}

#[test]
fn commands_go_on_when_their_temporary_folders_are_removed() {
    let (booth, agent) = Booth::trusting("commands.sandbox = 'none'");
    fs::remove_dir_all(booth.data.join("tmp")).unwrap();
    let output = agent.run("run_shell_command", json!({"command": "echo on"}));
    assert_eq!(output["stdout"], "on\n");
}

#[test]
fn doctor_tells_of_a_workspace_that_was_replaced_under_the_daemon() {
    let booth = Booth::with("commands.sandbox = 'none'");
    fs::rename(booth.home().join("ws"), booth.home().join("backup")).unwrap();
    fs::create_dir(booth.home().join("ws")).unwrap();
    assert_has(booth.cli_failure(&["doctor"]), "replaced");
}

#[test]
fn a_daemon_without_its_journal_is_not_healthy() {
    let booth = Booth::start();
    fs::remove_file(booth.data.join("journal.db")).unwrap();
    let health = booth.agent.get("/healthz");
    assert_has(health.refused(503, "unavailable"), "journal.db is gone");
}

#[test]
fn a_replaced_workspace_is_refused_until_it_is_back() {
    let (booth, agent) = Booth::trusting("commands.sandbox = 'none'");
    booth.write("a", "old");
    let workspace = booth.home().join("ws");
    let backup = booth.home().join("backup");
    fs::rename(&workspace, &backup).unwrap();
    fs::create_dir(&workspace).unwrap();
    for refusal in [
        write(&agent, "a"),
        agent.call("read_file", json!({"path": "a"})),
        agent.call("run_shell_command", json!({"command": "touch b"})),
        agent.get("/healthz"),
    ] {
        assert_has(
            refusal.refused(503, "unavailable"),
            "workspace folder was moved",
        );
    }
    assert_eq!(fs::read_to_string(backup.join("a")).unwrap(), "old");

    fs::rename(&backup, &workspace).unwrap();
    write(&agent, "a").body();
    assert_eq!(booth.text("a"), "new");
}

#[test]
fn a_workspace_that_is_made_anew_is_used_after_a_restart() {
    let (booth, agent) = Booth::trusting("");
    fs::remove_dir(booth.path("")).unwrap();
    fs::create_dir(booth.path("")).unwrap();
    assert_has(
        write(&agent, "a").refused(503, "unavailable"),
        "restart the daemon",
    );
    let booth = booth.restart();
    write(&agent.at(&booth.url), "a").body();
}

/// Starts the daemon with its system clock off by this much, such as `+400d`.
fn start_with_clock(mut setup: Setup, offset: &str) -> Booth {
    let mut libraries = fs::read_dir("/usr/lib")
        .unwrap()
        .map(|folder| folder.unwrap().path().join("faketime/libfaketimeMT.so.1"));
    let library = libraries
        .find(|path| path.exists())
        .expect("libfaketime is installed");
    setup.environment.clear();
    setup
        .env("LD_PRELOAD", library.to_str().unwrap())
        .env("FAKETIME", offset)
        .env("FAKETIME_DONT_FAKE_MONOTONIC", "1")
        .start()
}

#[test]
#[ignore = "needs libfaketime"]
fn a_clock_that_is_far_ahead_for_a_while_loses_nothing() {
    let booth = Booth::start();
    let agent = booth.token(json!({"name": "month", "interactive": true, "ttl_secs": 2_600_000}));
    booth.write("a", "old");
    booth.write("dot.png", png());
    let change = write(&agent, "a").call_id();
    let mut published = agent.run("publish_media_to_chat", json!({"paths": ["dot.png"]}));
    let link = published["media"][0]["url"].take();
    let link = link
        .as_str()
        .unwrap()
        .strip_prefix(&booth.url)
        .unwrap()
        .to_owned();

    let booth = start_with_clock(booth.stop().0, "+400d");
    agent
        .at(&booth.url)
        .get("/v1/tools")
        .refused(401, "unauthenticated");
    // Nothing shows a pruning that rightly does nothing. It is due every two seconds.
    std::thread::sleep(std::time::Duration::from_secs(5));
    let booth = start_with_clock(booth.stop().0, "+0d");

    assert_eq!(booth.operator.get("/v1/audit/verify").body()["pruned"], 0);
    let agent = agent.at(&booth.url);
    agent.run("undo_change", json!({"call_id": change}));
    assert_eq!(booth.text("a"), "old");
    assert_eq!(agent.get(&link).bytes, png());
}
