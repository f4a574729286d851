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
    eventually("the daemon is healthy", || {
        (agent.get("/healthz").status == 200).then_some(())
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
