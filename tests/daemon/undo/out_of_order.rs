//! Undoing an older call, or a part of one, while later ones stand.

use std::cell::Cell;
use std::fs;

use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::*;

#[test]
fn a_call_is_not_undone_by_a_later_one_that_puts_the_file_back() {
    let (booth, agent) = conversation("");
    booth.write("a", "mine");
    let deleted = delete(&agent, "a");
    write(&agent, "a", "mine");
    assert_has(
        undo(&agent, &deleted).refused(409, "conflict"),
        "changed by another call",
    );
    booth.cli(&["undo", "--session", "s"]);
    assert_eq!(booth.text("a"), "mine");
}

#[test]
fn a_file_that_the_person_put_back_counts_as_undone() {
    let (booth, agent) = conversation("");
    booth.write("a", "first");
    write(&agent, "a", "second");
    let id = write(&agent, "a", "third");
    booth.write("a", "second");
    assert_eq!(undo(&agent, &id).body()["output"]["steps"], json!([]));
    booth.cli(&["undo", "--session", "s"]);
    assert_eq!(booth.text("a"), "first");
}

#[test]
fn a_folder_that_the_person_moved_back_counts_as_undone() {
    let (booth, agent) = conversation("");
    booth.write("src/a", "mine");
    let id = rename(&agent, "src", "old");
    fs::rename(booth.path("old"), booth.path("src")).unwrap();
    assert_eq!(undo(&agent, &id).body()["output"]["steps"], json!([]));
}

#[test]
fn another_folder_of_the_old_name_does_not_count_as_moved_back() {
    let (booth, agent) = conversation("");
    booth.write("src/a", "mine");
    let id = rename(&agent, "src", "old");
    fs::rename(booth.path("old"), booth.path("archive")).unwrap();
    booth.write("src/new", "by hand");
    assert_has(
        booth.cli_failure(&["undo", &id]),
        "\"old\" was moved or deleted",
    );
}

#[test]
fn a_path_is_not_followed_to_other_files_that_had_its_old_name() {
    let (booth, agent) = conversation("");
    for name in ["x", "y"] {
        booth.write(name, "mine");
        write(&agent, "draft", name);
        delete(&agent, name);
        rename(&agent, "draft", name);
    }
    booth.cli(&["undo", "--path", "y"]);
    assert_eq!([booth.text("x"), booth.text("y")], ["x", "mine"]);
}

#[test]
fn a_path_names_the_file_that_is_there_now_before_one_that_was_moved_away() {
    let (booth, agent) = conversation("");
    write(&agent, "d/f", "first");
    rename(&agent, "d", "e");
    write(&agent, "d/f", "second");
    booth.cli(&["undo", "--path", "d/f"]);
    assert_eq!(names_below(&booth.path("")), ["e", "e/f"]);
}

#[test]
fn a_file_in_a_moved_folder_can_be_named_by_its_old_path() {
    let (booth, agent) = conversation("");
    write(&agent, "d/f", "x");
    rename(&agent, "d", "e");
    booth.cli(&["undo", "--path", "d/f"]);
    assert_eq!(names_below(&booth.path("")), ["e"]);
}

#[derive(Clone, Debug)]
enum Event {
    Change(&'static str, Value),
    UndoCall(Index),
    UndoPath(&'static str),
}

/// There are few contents, so that a file often comes back to an earlier state.
fn event() -> impl Strategy<Value = Event> {
    let path = || select(vec!["a", "b", "d", "e", "d/a", "d/b", "e/a", "d/e"]);
    prop_oneof![
        4 => (path(), select(vec!["mine", "other"])).prop_map(|(path, content)| {
            Event::Change("write_file", json!({"path": path, "content": content}))
        }),
        4 => (path(), path()).prop_map(|(source, destination)| {
            Event::Change("move_file", json!({"source": source, "destination": destination}))
        }),
        3 => path().prop_map(|path| {
            Event::Change("delete_file", json!({"path": path, "recursive": true}))
        }),
        3 => any::<Index>().prop_map(Event::UndoCall),
        2 => path().prop_map(Event::UndoPath),
    ]
}

#[test]
fn after_any_partial_undos_the_conversation_can_be_undone_whole() {
    let (booth, agent) = Booth::trusting(NO_RATE_LIMITS);
    let rounds = Cell::new(0);
    let partial_undos = Cell::new(0);
    let check = |events: Vec<Event>| {
        let name = format!("round{}", rounds.replace(rounds.get() + 1));
        let within_round = |client: &Client| {
            let client = client.header("X-Session-Id", &name);
            client.header("Toolbooth-Working-Directory", &name)
        };
        let agent = within_round(&agent);
        let operator = within_round(&booth.operator);
        for path in ["a", "d/a", "d/b"] {
            booth.write(&format!("{name}/{path}"), "mine");
        }
        let first = snapshot(&booth.path(&name));
        let mut calls = Vec::new();
        for event in events {
            let request = match event {
                Event::Change(tool, arguments) => {
                    let mut answer = agent.call(tool, arguments).json;
                    calls.extend(Some(answer["output"]["call_id"].take()).filter(Value::is_string));
                    continue;
                }
                Event::UndoCall(_) if calls.is_empty() => continue,
                Event::UndoCall(index) => json!({"call_id": index.get(&calls)}),
                Event::UndoPath(path) => json!({"session": name, "paths": [path]}),
            };
            let mut undone = operator.post("/v1/undo", request).json;
            if undone["steps"][0].is_object() {
                partial_undos.set(partial_undos.get() + 1);
                calls.push(undone["call_id"].take());
            }
        }
        let last = operator.post("/v1/undo", json!({"session": name})).body();
        prop_assert_eq!(&snapshot(&booth.path(&name)), &first, "{}", last);
        let again = operator.post("/v1/undo", json!({"session": name})).body();
        prop_assert_eq!(&snapshot(&booth.path(&name)), &first, "{}", again);
        prop_assert_eq!(&again["steps"], &json!([]));
        Ok(())
    };
    seeded(size(100, 5000) as u32)
        .run(&prop::collection::vec(event(), 1..20), check)
        .unwrap();
    assert!(partial_undos.get() > 50, "{partial_undos:?}");
}
