//! What the journal keeps, and what that costs.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};

use super::*;

fn long_ago() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::new(1_000_000_000, 123_456_789)
}

fn age(booth: &Booth, path: &str) {
    File::open(booth.path(path))
        .unwrap()
        .set_modified(long_ago())
        .unwrap();
}

fn modified(booth: &Booth, path: &str) -> SystemTime {
    booth.path(path).metadata().unwrap().modified().unwrap()
}

fn inode(booth: &Booth, path: &str) -> u64 {
    booth.path(path).metadata().unwrap().ino()
}

#[test]
fn an_append_costs_what_it_adds() {
    let (booth, agent) = conversation("undo.max_size_mb = 2");
    let log = format!("{}\n", "x".repeat(999)).repeat(500);
    booth.write("log", &log);
    booth.write("notes", "mine");
    let overwrite = write(&agent, "notes", "theirs");
    for line in 0..30 {
        append(&agent, "log", &format!("line {line}\n"));
    }
    undo(&agent, &overwrite).body();
    assert_eq!(booth.text("notes"), "mine");

    let appended = booth.text("log");
    let undone = report(&booth, json!({"session": "s", "paths": ["log"]}));
    assert_eq!(booth.text("log"), log);
    assert!(size_of_folder(&booth.data.join("undo")) < 1000);
    report(&booth, json!({"call_id": undone["call_id"]}));
    assert_eq!(booth.text("log"), appended);
}

#[test]
fn equal_contents_are_stored_once() {
    let (booth, agent) = conversation("");
    for number in 0..20 {
        booth.write(&format!("d/{number}"), vec![b'x'; 500_000]);
    }
    delete(&agent, "d");
    assert_eq!(size_of_folder(&booth.data.join("undo")), 500_000);
}

#[test]
fn contents_on_both_sides_of_the_limit_for_rows_come_back_after_a_crash() {
    let (booth, agent) = conversation("");
    const LIMIT: usize = 128 * 1024;
    for size in [0, 1, LIMIT, LIMIT + 1] {
        booth.write(&size.to_string(), vec![b'x'; size]);
    }
    let before = snapshot(&booth.path(""));
    for name in names_below(&booth.path("")) {
        write(&agent, &name, "new");
    }
    assert_eq!(size_of_folder(&booth.data.join("undo")), LIMIT as u64 + 1);
    let booth = booth.crash().start();
    report(&booth, json!({"session": "s"}));
    assert!(snapshot(&booth.path("")) == before);
}

#[test]
fn a_damaged_row_of_contents_is_named_and_not_restored() {
    let (booth, agent) = conversation("");
    booth.write("a", "old");
    write(&agent, "a", "new");
    let (setup, _) = booth.stop();
    let damage = "UPDATE small_contents SET content = x'6f6464'";
    Booth::sql(&setup, "journal.db", damage);
    let booth = setup.start();
    assert_has(booth.cli_failure(&["undo", "--session", "s"]), "damaged");
    assert_eq!(booth.text("a"), "new");

    // A deletion keeps the same contents as a file, which the row must not hide.
    booth.write("b", "old");
    let other = booth.token(json!({"name": "other", "interactive": true}));
    undo(&other, &delete(&other, "b")).body();
    assert_eq!(booth.text("b"), "old");
}

#[test]
fn evicted_rows_of_contents_leave_the_database() {
    let (booth, agent) = conversation("undo.max_size_mb = 1");
    for number in 0..30 {
        write(&agent, "a", &format!("{number:02}").repeat(50_000));
    }
    let journal = rusqlite::Connection::open(booth.data.join("journal.db")).unwrap();
    let query = "SELECT count(*) FROM small_contents";
    wait_until("only the ten that fit into a megabyte are left", || {
        journal.query_one(query, (), |row| row.get(0)) == Ok(10)
    });
}

#[test]
fn evicted_contents_leave_the_disk() {
    let (booth, agent) = conversation("undo.max_size_mb = 1");
    booth.write_many("many", 300);
    delete(&agent, "many");
    booth.write("large", vec![b'x'; 1_040_000]);
    delete(&agent, "large");
    let kept = || fs::read_dir(booth.data.join("undo")).unwrap().count();
    wait_until(
        "only the large file and the staging folder are left",
        || kept() == 2,
    );
}

#[test]
fn a_deleted_folder_comes_back_with_its_times_and_hard_links() {
    let (booth, agent) = conversation("");
    booth.write("d/sub/a", "twins");
    booth.write("d/c", "has a name outside");
    fs::hard_link(booth.path("d/sub/a"), booth.path("d/b")).unwrap();
    fs::hard_link(booth.path("d/c"), booth.path("outside")).unwrap();
    let paths = ["d/sub/a", "d/c", "d/sub", "d"];
    paths.iter().for_each(|path| age(&booth, path));
    undo(&agent, &delete(&agent, "d")).body();
    for path in paths {
        assert_eq!(modified(&booth, path), long_ago(), "{path}");
    }
    assert_eq!(inode(&booth, "d/sub/a"), inode(&booth, "d/b"));
    assert_eq!(inode(&booth, "d/c"), inode(&booth, "outside"));
}

#[test]
fn a_hard_link_whose_other_name_was_edited_comes_back_as_a_copy_and_says_so() {
    let (booth, agent) = conversation("");
    booth.write("a", "first");
    fs::hard_link(booth.path("a"), booth.path("b")).unwrap();
    let id = delete(&agent, "a");
    booth.write("b", "edited in place");
    let undone = undo(&agent, &id).body();
    assert_has(&undone["output"]["note"], "as copies");
    assert_eq!(booth.text("a"), "first");
    assert_eq!(booth.text("b"), "edited in place");
}

#[test]
fn a_hard_link_comes_back_when_its_other_name_is_moved_back_too() {
    let (booth, agent) = conversation("");
    booth.write("d/a", "twins");
    fs::hard_link(booth.path("d/a"), booth.path("b")).unwrap();
    delete(&agent, "b");
    rename(&agent, "d/a", "d/c");
    rename(&agent, "d", "e");
    booth.cli(&["undo", "--session", "s"]);
    assert_eq!(inode(&booth, "b"), inode(&booth, "d/a"));
}

#[test]
fn an_overwritten_hard_link_comes_back_as_a_copy_and_says_so() {
    let (booth, agent) = conversation("");
    booth.write("a", "twins");
    fs::hard_link(booth.path("a"), booth.path("b")).unwrap();
    let undone = undo(&agent, &write(&agent, "b", "parted")).body();
    assert_has(&undone["output"]["note"], "as copies");
    assert_eq!(booth.text("b"), "twins");
}

#[test]
fn changed_contents_come_back_with_a_new_time() {
    let (booth, agent) = conversation("");
    booth.write("main.c", "old");
    age(&booth, "main.c");
    undo(&agent, &write(&agent, "main.c", "new")).body();
    assert_eq!(booth.text("main.c"), "old");
    assert!(modified(&booth, "main.c") > long_ago());
}

#[test]
fn a_program_that_still_writes_to_a_deleted_file_cannot_reach_the_journal() {
    let (booth, agent) = conversation("");
    booth.write("log", "before\n");
    let mut writer = File::options()
        .append(true)
        .open(booth.path("log"))
        .unwrap();
    let id = delete(&agent, "log");
    writer.write_all(b"after\n").unwrap();
    undo(&agent, &id).body();
    assert_eq!(booth.text("log"), "before\n");
}

#[test]
fn damaged_contents_are_named_and_the_rest_comes_back() {
    let (booth, agent) = conversation("");
    for name in ["cut", "gone", "sound"] {
        booth.write(&format!("d/{name}"), name);
    }
    delete(&agent, "d");
    let kept = |text: &str| {
        booth
            .data
            .join("undo")
            .join(blake3::hash(text.as_bytes()).to_string())
    };
    fs::write(kept("cut"), "cu").unwrap();
    fs::remove_file(kept("gone")).unwrap();
    let said = booth.cli_failure(&["undo", "--session", "s"]);
    assert_has(&said, "Restored d/sound");
    assert_has(&said, "damaged");
    assert_has(&said, "not restored: d/cut\n  not restored: d/gone");
    assert_eq!(names_below(&booth.path("d")), ["sound"]);
}

#[test]
fn a_deleted_pipe_is_named_as_not_restored() {
    let (booth, agent) = conversation("");
    booth.write("d/a", "a");
    let mode = rustix::fs::Mode::RUSR;
    rustix::fs::mkfifoat(rustix::fs::CWD, booth.path("d/pipe"), mode).unwrap();
    let undone = undo(&agent, &delete(&agent, "d")).body();
    assert_eq!(undone["output"]["restored"], json!(["d/a"]));
    assert_eq!(undone["output"]["not_restored"], json!(["d/pipe"]));
}

#[test]
fn a_pipe_does_not_keep_the_rest_of_a_moved_folder_from_coming_back() {
    let (booth, agent) = conversation("");
    booth.write("d/a", "mine");
    let mode = rustix::fs::Mode::RUSR;
    rustix::fs::mkfifoat(rustix::fs::CWD, booth.path("d/pipe"), mode).unwrap();
    rename(&agent, "d", "e");
    delete(&agent, "e");
    let undone = report(&booth, json!({"session": "s"}));
    assert_eq!(undone["not_undoable"][0]["paths"], json!(["e/pipe"]));
    assert_eq!(booth.text("d/a"), "mine");
}

/// The person keeps growing and shrinking a file, so that its size differs from one look to the next.
#[test]
fn nothing_without_its_contents_counts_as_undoable() {
    let (booth, agent) = conversation("undo.max_change_mb = 1");
    for round in 0..10 {
        let folder = format!("d{round}");
        booth.write_many(&folder, 200);
        let shrinking = File::create(booth.path(&format!("{folder}/0"))).unwrap();
        let answer = std::thread::scope(|threads| {
            let deleting = threads
                .spawn(|| agent.call("delete_file", json!({"path": folder, "recursive": true})));
            while !deleting.is_finished() {
                shrinking.set_len(2 << 20).unwrap();
                std::thread::sleep(Duration::from_micros(300));
                shrinking.set_len(0).unwrap();
                std::thread::sleep(Duration::from_micros(300));
            }
            deleting.join().unwrap()
        });
        let undone = report(
            &booth,
            json!({"call_id": answer.call_id(), "skip_conflicts": true}),
        );
        for number in 0..200 {
            let path = format!("{folder}/{number:05}");
            if booth.has(&path) {
                assert_eq!(booth.text(&path), format!("file {number}\n"));
            } else {
                assert_has(&undone["not_undoable"][0]["paths"], &path);
                assert_ne!(answer.json["output"]["undoable"], true);
            }
        }
    }
}

#[test]
fn an_undo_that_could_not_be_redone_needs_force() {
    let (booth, agent) = conversation("undo.max_change_mb = 1");
    for name in ["a", "b", "c"] {
        write(&agent, name, &name.repeat(400_000));
    }
    assert_has(
        booth.cli_failure(&["undo", "--session", "s"]),
        "could not be redone",
    );
    let preview = report(&booth, json!({"session": "s", "dry_run": true}));
    assert_eq!(preview["redoable"], false);
    assert_eq!(snapshot(&booth.path("")).len(), 3);

    assert_has(
        booth.cli(&["undo", "--session", "s", "--force"]),
        "cannot be redone",
    );
    assert_eq!(snapshot(&booth.path("")).len(), 0);
    let forced = booth.calls("tool=undo")[0]["call_id"].take();
    let redo = booth.cli_failure(&["undo", forced.as_str().unwrap()]);
    assert_has(
        redo,
        "not restored: a\n  not restored: b\n  not restored: c",
    );
}

#[test]
fn an_agent_has_no_force() {
    let (booth, agent) = conversation("undo.max_change_mb = 1");
    let id = write(&agent, "large", &"x".repeat(1_100_000));
    assert_has(
        undo(&agent, &id).refused(409, "conflict"),
        "could not be redone",
    );
    let forced = agent.call("undo_change", json!({"call_id": id, "force": true}));
    assert_has(forced.refused(422, "invalid_arguments"), "force");
    let by_route = agent.post("/v1/undo", json!({"call_id": id, "force": true}));
    assert_has(by_route.refused(403, "forbidden"), "operator");
    assert!(booth.has("large"));
}

#[test]
fn an_undo_during_a_slow_download_holds_up_no_other_write() {
    let (arrive, arrived) = std::sync::mpsc::channel();
    let stall = async move || {
        arrive.send(()).unwrap();
        std::future::pending::<String>().await
    };
    let server = FakeServer::start(axum::Router::new().route("/", axum::routing::get(stall)));
    let (booth, agent) = conversation(&format!("web.allow_private_hosts = ['{}']", server.address));
    let earlier = write(&agent, "a", "a");
    let download = json!({"url": server.url, "save_to": "slow"});
    std::thread::scope(|threads| {
        let downloading = threads.spawn(|| agent.call("http_fetch", download));
        arrived.recv_timeout(PATIENCE).unwrap();
        let impatient = agent.header("Prefer", "wait=10");
        let undone = undo(&impatient, &earlier).status;
        let written = impatient
            .call("write_file", json!({"path": "b", "content": "b"}))
            .status;
        let was_still_downloading = !downloading.is_finished();
        booth.cli(&["pause"]);
        assert_eq!([undone, written], [200, 200]);
        assert!(was_still_downloading);
    });
}

#[test]
fn a_write_does_not_wait_for_the_journal_to_take_a_large_delete() {
    const FILES: u64 = 8000;
    const FILE_BYTES: u64 = 10_000;
    let (booth, agent) = conversation("");
    for number in 0..FILES {
        let content = format!("{number:0width$}", width = FILE_BYTES as usize);
        booth.write(&format!("d/{number}"), content);
    }
    std::thread::scope(|threads| {
        threads.spawn(|| delete(&agent, "d"));
        wait_until("the journal takes the files", || {
            size_of_folder(&booth.data) > FILES * FILE_BYTES / 10
        });
        write(&agent, "elsewhere", "x");
        let taken = size_of_folder(&booth.data);
        assert!(taken < FILES * FILE_BYTES, "the write waited for {taken}");
    });
}

#[test]
fn a_large_delete_holds_up_only_writes_to_its_own_paths() {
    let (booth, agent) = conversation("");
    booth.write_many("d", 8000);
    std::thread::scope(|threads| {
        threads.spawn(|| delete(&agent, "d"));
        wait_until("the delete has begun", || !booth.has("d/07999"));
        write(&agent, "elsewhere", "x");
        assert!(booth.has("d/00000"), "the write waited for the delete");
        write(&agent, "d/inside", "x");
    });
    assert_eq!(names_below(&booth.path("d")), ["inside"]);
}
