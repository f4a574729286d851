//! An unasked call destroys nothing that cannot be kept, and pushes nothing recent out of the journal.

use super::*;

const SMALL_JOURNAL: &str = "undo.max_size_mb = 1";
const OVER_HALF: usize = 600_000;

fn undo_all(booth: &Booth) {
    let undone = booth
        .operator
        .post("/v1/undo", json!({"token": "agent"}))
        .body();
    assert_eq!(undone["conflicts"], json!([]), "{undone}");
    assert_eq!(undone["not_undoable"], json!([]), "{undone}");
}

fn delete(agent: &Client, path: &str) -> Answer {
    agent.call("delete_file", json!({"path": path}))
}

fn with_two_large_files(settings: &str) -> (Booth, Client) {
    let (booth, agent) = in_auto(Setup::new(settings));
    booth.write("first", vec![1; OVER_HALF]);
    booth.write("second", vec![2; OVER_HALF]);
    (booth, agent)
}

fn no_way_of_destroying_a_large_file_gets_past_the_gate(variant: Variant) {
    let (booth, agent) = in_auto(variant.for_work("undo.max_change_mb = 1"));
    booth.person("mkdir data node_modules; seq 300000 > data/large; ln data/large linked; echo small > small");
    let before = snapshot(&booth.path(""));
    for command in [
        "rm data/large",
        "rm data/large; rm data/large",
        "rm -r data",
        "echo x > data/large",
        "echo x > linked",
        "truncate -s 0 data/large",
        "mv small data/large",
        "cp small data/large",
        "mv data node_modules",
        "sed -i 1d data/large",
        "echo x 1<> data/large",
    ] {
        let output = fails(&agent, command);
        assert_has(&output["note"], "Auto mode refused writing to");
        assert_has(&output["note"], "undo: false");
        assert_eq!(output["changes"]["undoable"], true, "{output}");
        assert!(snapshot(&booth.path("")) == before, "{command}");
    }
    assert_eq!(Review::of(&booth, "").listed(), [""; 0]);

    is_kept_out(&agent, "echo more >> data/large; : > data/large");
    undo_all(&booth);
    assert!(snapshot(&booth.path("")) == before);
}

in_every_variant! { no_way_of_destroying_a_large_file_gets_past_the_gate }

#[test]
fn a_command_is_stopped_short_at_the_limit_and_its_part_can_be_undone() {
    let (booth, agent) = with_two_large_files("undo.max_change_mb = 1");
    let output = fails(&agent, "rm first second");
    assert_has(&output["note"], r#"\"second\""#);
    assert_has(&output["note"], "undo.max_change_mb");
    assert_eq!(names_below(&booth.path("")), ["second"]);
    assert_eq!(booth.calls("path=second")[0]["call_id"], output["call_id"]);
    undo_all(&booth);
    assert_eq!(booth.bytes("first"), vec![1; OVER_HALF]);
}

#[test]
fn what_the_note_advises_asks_and_then_runs() {
    let (booth, agent) = with_two_large_files("undo.max_change_mb = 1");
    let arguments = json!({"command": "rm first second", "undo": false});
    booth.approve(
        &agent
            .call("run_shell_command", arguments.clone())
            .approval_id(),
    );
    assert_eq!(agent.run("run_shell_command", arguments)["exit_code"], 0);
    assert!(!booth.has("second"));
}

#[test]
fn a_command_that_a_grant_covers_goes_on_past_the_limit_as_in_ask_mode() {
    let settings = "undo.max_change_mb = 1\ngrants = [{ tools = ['run_shell_command'] }]";
    let (_booth, agent) = with_two_large_files(settings);
    let output = sh(&agent, "rm first second");
    assert_eq!(output["changes"]["not_kept"], json!(["second"]));
}

#[test]
fn unasked_input_puts_an_approved_job_under_the_same_guard() {
    let (booth, agent) = with_two_large_files("undo.max_change_mb = 1");
    booth
        .operator
        .patch("/v1/policy", json!({"mode": "ask"}))
        .body();
    let shell = json!({"command": "sh", "background": true});
    booth.approve(&agent.call("run_shell_command", shell.clone()).approval_id());
    let job = agent.run("run_shell_command", shell);

    booth
        .operator
        .patch("/v1/policy", json!({"mode": "auto"}))
        .body();
    agent.run(
        "write_job",
        json!({"job_id": job["job_id"], "input": "rm first second; echo done\n"}),
    );
    assert_has(
        &await_output(&agent, &job, "done")["note"],
        "Auto mode refused",
    );
    assert!(booth.has("second"));
}

#[test]
fn with_no_room_a_file_tool_asks_and_says_why() {
    let (booth, agent) = with_two_large_files(SMALL_JOURNAL);
    delete(&agent, "first").body();
    let refusal = delete(&agent, "second");
    assert_has(
        refusal.refused(403, "approval_required"),
        "journal is full of recent changes",
    );
    assert_has(
        &booth.pending()["preview"]["warnings"],
        "may leave the journal",
    );

    booth.approve(&refusal.approval_id());
    delete(&agent, "second").body();
    assert_has(
        &Review::of(&booth, "").summary["not_undoable"],
        "to make room",
    );
}

#[test]
fn with_no_room_the_gate_refuses_and_then_commands_ask() {
    let (booth, agent) = with_two_large_files(SMALL_JOURNAL);
    booth.write("third", vec![3; 420_000]);
    let before = snapshot(&booth.path(""));
    succeeds(&agent, "rm first");
    assert_has(
        &fails(&agent, "rm second")["note"],
        "full of recent changes",
    );
    delete(&agent, "third").body();
    let refusal = agent.call("run_shell_command", json!({"command": "touch a"}));
    assert_has(
        refusal.refused(403, "approval_required"),
        "undo.protect_hours",
    );
    succeeds(&agent, "ls");
    undo_all(&booth);
    assert!(snapshot(&booth.path("")) == before);
}

#[test]
fn calls_at_once_do_not_count_on_the_same_room() {
    let (booth, agent) = in_auto(Setup::new(SMALL_JOURNAL));
    for number in 0..8 {
        booth.write(&number.to_string(), vec![number; OVER_HALF]);
    }
    std::thread::scope(|threads| {
        for number in 0..8 {
            let agent = &agent;
            threads.spawn(move || match number % 2 {
                0 => delete(agent, &number.to_string()),
                _ => agent.call(
                    "run_shell_command",
                    json!({"command": format!("rm {number}")}),
                ),
            });
        }
    });
    assert_eq!(names_below(&booth.path("")).len(), 7);
    undo_all(&booth);
    assert_eq!(names_below(&booth.path("")).len(), 8);
}

#[test]
fn an_agent_in_a_loop_cannot_erase_its_first_mistake() {
    let (booth, agent) = in_auto(Setup::new(&format!("{NO_RATE_LIMITS}\n{SMALL_JOURNAL}")));
    booth.write("thesis", "years of work");
    delete(&agent, "thesis").body();
    let write = |round: usize| {
        let content = format!("{round:8}").repeat(10_000);
        agent.call("write_file", json!({"path": "scratch", "content": content}))
    };
    let refusal = (0..100).map(write).find(|answer| answer.status != 200);
    refusal.unwrap().approval_id();
    undo_all(&booth);
    assert_eq!(booth.text("thesis"), "years of work");
}

#[test]
fn what_is_older_than_protect_hours_makes_room() {
    let (booth, agent) = with_two_large_files(&format!("{SMALL_JOURNAL}\nundo.protect_hours = 2"));
    let age_to = |hours: u32| {
        let time = format!("strftime('%Y-%m-%dT%H:%M:%f000Z', 'now', '-{hours} hours')");
        Booth::sql(
            &booth,
            "journal.db",
            &format!("UPDATE changes SET time = {time}"),
        );
    };
    delete(&agent, "first").body();
    age_to(1);
    delete(&agent, "second").approval_id();
    age_to(3);
    delete(&agent, "second").body();
    let lost = Review::of(&booth, "").summary["not_undoable"].take();
    assert_eq!(lost[0]["paths"], json!(["first"]));
    assert_eq!(lost.as_array().unwrap().len(), 1);
}

#[test]
#[ignore = "needs Landlock and python3"]
fn what_the_gate_cannot_see_or_read_is_refused() {
    let setup = Setup::new("commands.sandbox = 'landlock'").env("PATH", "/usr/bin:/bin");
    let (booth, agent) = in_auto(setup.unprivileged());
    booth.person("echo mine > a; echo mine > closed; chmod 200 closed");
    let hidden = "import ctypes; ctypes.CDLL(None).prctl(4, 0, 0, 0, 0); open('a', 'w')";
    assert_has(
        &fails(&agent, &format!("python3 -c \"{hidden}\""))["note"],
        "could not be looked into",
    );
    assert_has(&fails(&agent, "rm -f closed")["note"], "could not be read");
    assert_eq!(booth.text("a"), "mine\n");
    assert!(booth.has("closed"));
}

#[test]
fn a_file_that_an_undo_puts_back_beside_a_marker_is_protected_again() {
    for commands in [
        &["rm src/main; touch src/pyvenv.cfg"][..],
        &["rm src/main", "touch src/pyvenv.cfg"],
    ] {
        let (booth, agent) = in_auto(Setup::new(""));
        booth.write("src/main", "mine");
        let calls: Vec<_> = commands.iter().map(|command| sh(&agent, command)).collect();
        agent.run("undo_change", json!({"call_id": calls[0]["call_id"]}));
        succeeds(&agent, "rm -r src");
        undo_all(&booth);
        assert_eq!(booth.text("src/main"), "mine");
    }
}

#[test]
fn a_job_with_an_open_log_gives_back_the_room_of_files_that_it_left_unchanged() {
    let (booth, agent) = in_auto(Setup::new(&format!("{NO_RATE_LIMITS}\n{SMALL_JOURNAL}")));
    booth.write("database", vec![1; 300_000]);
    let job = start_job(
        &agent,
        "exec 3>> log; while read -r line; do : 1<> database; echo $line; done",
    );
    for round in 0..6 {
        let line = format!("round {round}\n");
        agent.run("write_job", json!({"job_id": job["job_id"], "input": line}));
        assert_lacks(&await_output(&agent, &job, &line)["note"], "refused");
        // It has the job's finished files put on record.
        Review::of(&booth, "");
    }
}
