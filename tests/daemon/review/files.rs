//! Each file's net change.

use super::*;

#[test]
fn many_calls_on_a_file_come_to_one_diff_that_names_them() {
    let (booth, agent) = conversation("");
    booth.write("a", "one\ntwo\n");
    let first = write(&agent, "a", "one\n2\n");
    let command = sh(&agent, "echo three >> a; echo x > scratch");
    let last = append(&agent, "a", "four\n");
    delete(&agent, "scratch");

    let page = booth.operator.get("/v1/changes?session=s").body();
    assert_eq!(
        page["files"],
        json!([{
            "path": "a", "change": "modified", "is_folder": false, "added": 3, "removed": 1, "notes": [],
            "diff": "--- a/a\n+++ b/a\n@@ -1,2 +1,4 @@\n one\n-two\n+2\n+three\n+four\n",
            "calls": [first, command["call_id"], last], "call_count": 3,
        }])
    );
    assert_eq!(
        page["calls"][1]["command"],
        "echo three >> a; echo x > scratch"
    );
}

#[test]
fn a_file_that_ends_as_it_began_is_not_listed() {
    let (booth, agent) = conversation("");
    booth.write("a", "old");
    booth.write("b", "old");
    write(&agent, "a", "new");
    write(&agent, "a", "old");
    rename(&agent, "b", "c");
    rename(&agent, "c", "b");
    assert_eq!(review(&booth).listed(), [""; 0]);
}

#[test]
fn a_conversation_a_token_a_time_and_a_path_each_narrow_it() {
    let (booth, agent) = conversation("");
    let other = booth.token(json!({"name": "other", "interactive": true}));
    write(&agent, "src/a", "x");
    write(&Client::new(&booth.url, &agent.secret), "src.txt", "x");
    let last = write(&other, "c", "x");
    let time = booth.operator.get(&format!("/v1/calls/{last}")).body()["time"].take();
    let paths = |query: &str| Review::of(&booth, query).listed().join(", ");
    assert_eq!(paths(""), "created c, created src.txt, created src/a");
    assert_eq!(paths("session=s"), "created src/a");
    assert_eq!(paths("token=trusted"), "created src.txt, created src/a");
    assert_eq!(
        paths(&format!("since={}", time.as_str().unwrap())),
        "created c"
    );
    assert_eq!(paths("path=./src/"), "created src/a");
    assert_eq!(
        Review::of(&booth, "").summary["conversations"][0],
        json!({"token": "other", "session": null})
    );
}

#[test]
fn pages_give_each_file_once_and_the_first_counts_all() {
    let (booth, agent) = conversation("");
    booth.write_many("many", 250);
    delete(&agent, "many");
    let first = booth.operator.get("/v1/changes").body();
    assert_eq!(first["files"].as_array().unwrap().len(), 100);
    assert_eq!(first["summary"]["deleted"], 250);
    let expected: Vec<_> = (0..250)
        .map(|number| format!("deleted many/{number:05}"))
        .collect();
    assert_eq!(Review::of(&booth, "limit=7").listed(), expected);
    assert_has(
        booth
            .operator
            .get("/v1/changes?cursor=*")
            .refused(400, "invalid_request"),
        "cursor",
    );
    assert_has(
        booth
            .operator
            .get("/v1/changes?limit=0")
            .refused(400, "invalid_request"),
        "limit",
    );
}

#[test]
fn appends_and_shortenings_have_their_diff_although_no_whole_copy_was_kept() {
    let (booth, agent) = conversation("");
    let lines: String = (0..5000).map(|number| format!("{number}\n")).collect();
    for path in ["grows", "shrinks", "replaced"] {
        booth.write(path, &lines);
    }
    let before = snapshot(&booth.path(""));
    let added = append(&agent, "unrelated", "x\n");
    append(&agent, "grows", "more\n");
    sh(&agent, "echo most >> grows; echo more >> replaced");
    write(&agent, "replaced", "short\n");
    write(&agent, "shrinks", &lines[..10_000]);
    append(&agent, "shrinks", "other\n");
    undo(&agent, &added).body();
    Review::of(&booth, "").assert_leads(&before, &snapshot(&booth.path("")));
}

#[test]
fn a_move_is_shown_with_its_edit_and_with_what_it_replaced() {
    let (booth, agent) = conversation("");
    for path in ["a", "b", "victim", "src/main"] {
        booth.write(path, format!("{path}\n"));
    }
    rename(&agent, "a", "renamed");
    append(&agent, "renamed", "more\n");
    sh(&agent, "mv b victim; mv src lib");
    let review = review(&booth);
    assert_eq!(
        review.listed(),
        ["moved lib", "moved renamed", "moved victim"]
    );
    assert_eq!(review.file("lib")["is_folder"], true);
    assert_eq!(
        review.file("renamed")["diff"],
        "--- a/a\n+++ b/renamed\n@@ -1 +1,2 @@\n a\n+more\n"
    );
    assert_has(&review.file("victim")["diff"], "-victim\\n+b");
    assert_has(&review.file("victim")["notes"], "took the place");
}

#[test]
fn what_has_no_diff_says_why() {
    let (booth, agent) = conversation("");
    booth.write("picture", png());
    booth.write("script", "echo\n");
    booth.write("large", "line\n".repeat(1_000_000));
    succeeds(
        &agent,
        "echo x >> picture; chmod 700 script; rm large; ln -s /etc link; touch empty; echo KEY=1 > .env",
    );
    let review = review(&booth);
    for (path, note) in [
        ("picture", "not text"),
        ("script", "to 700"),
        ("large", "too large for a diff: 5000000 bytes"),
        ("link", "a link to /etc"),
        ("empty", "It is empty"),
        (".env", "deny list"),
    ] {
        assert_has(&review.file(path)["notes"], note);
        assert_eq!(review.file(path)["diff"], Value::Null);
    }
}

#[test]
fn a_long_diff_is_cut_with_a_note_and_whole_counts() {
    let (booth, agent) = conversation("");
    write(&agent, "long", &"line\n".repeat(100_000));
    let review = review(&booth);
    assert_eq!(review.file("long")["added"], 100_000);
    assert_has(&review.file("long")["notes"], "cut short");
}

#[test]
fn a_later_change_by_another_call_is_not_taken_for_the_conversations() {
    let (booth, agent) = conversation("");
    let other = booth.token(json!({"name": "other", "interactive": true}));
    for path in ["by_tool", "by_command", "appended"] {
        write(&agent, path, "ours\n");
    }
    write(&other, "by_tool", "theirs\n");
    sh(&other, "echo theirs > by_command");
    booth.write("appended", "ours\ntheirs\n");
    for file in review(&booth).files {
        assert_lacks(&file["diff"], "theirs");
        assert_has(&file["diff"], "+ours");
        assert_has(&file["notes"], "changed since");
    }
}

#[test]
fn the_persons_later_edit_is_named_where_the_diff_must_hold_it() {
    let (booth, agent) = conversation("");
    write(&agent, "a", "the agent's\n");
    booth.write("a", "mine\n");
    assert_has(&review(&booth).file("a")["notes"], "as it is now");
}

#[test]
fn an_edit_of_the_person_that_the_agent_destroyed_is_shown_although_the_net_change_is_nothing() {
    let (booth, agent) = conversation("");
    booth.write("reverted", "old\n");
    write(&agent, "reverted", "new\n");
    write(&agent, "removed", "scratch\n");
    booth.write("reverted", "my edit\n");
    booth.write("removed", "my edit\n");
    sh(&agent, "echo old > reverted; rm removed");
    let review = review(&booth);
    assert_eq!(review.listed(), ["deleted removed", "modified reverted"]);
    for file in &review.files {
        assert_has(&file["diff"], "-my edit");
    }
}

#[test]
fn a_files_undo_does_what_its_preview_showed_and_takes_it_out_of_the_review() {
    let (booth, agent) = conversation("");
    booth.write("a", "old\n");
    sh(&agent, "echo new > a; echo new > b");
    write(&agent, "a", "newer\n");
    let preview = report(
        &booth,
        json!({"session": "s", "paths": ["a"], "dry_run": true}),
    );
    assert_has(&preview["diff"], "-newer\\n+old");
    let undone = report(
        &booth,
        json!({"session": "s", "paths": ["a"], "expected_plan": preview["plan"]}),
    );
    assert_eq!(booth.text("a"), "old\n");
    for query in ["session=s", ""] {
        assert_eq!(Review::of(&booth, query).listed(), ["created b"]);
    }
    report(&booth, json!({"call_id": undone["call_id"]}));
    for query in ["session=s", ""] {
        assert_has(
            &Review::of(&booth, query).file("a")["diff"],
            "-old\\n+newer",
        );
    }
}

#[test]
fn the_command_line_prints_the_review_and_keeps_it_text() {
    let (booth, agent) = conversation("");
    booth.write("windows", "one\r\n");
    let id = write(&agent, "a\u{1b}[2J", "\u{1b}]0;title\u{7}\n");
    write(&agent, "windows", "two\r\n");
    let printed = booth.cli(&["diff", "--session", "s"]);
    assert_has(&printed, "Files: 1 created, 1 modified.");
    assert_has(
        &printed,
        &format!("created   a\\u001b[2J  +1 -0\n  by {id}  write_file\n"),
    );
    assert_has(&printed, "-one\n+two\n");
    assert_has(&printed, "toolbooth undo --session s");
    assert_lacks(&printed, "\u{1b}");
    assert_lacks(booth.cli(&["diff", "--stat"]), "+two");
    assert_has(
        booth.cli(&["diff", "--path", "windows"]),
        "--path windows --dry-run",
    );
    assert_has(
        booth.cli_failure(&["diff", "--session", "z"]),
        "no call of that token or conversation",
    );
}
