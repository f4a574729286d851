//! Turning auto mode on and off, for the daemon and for a token.

use super::*;

fn write(agent: &Client) -> Answer {
    agent.call(
        "write_file",
        json!({"path": "a", "content": "x", "mode": "append"}),
    )
}

fn touch(agent: &Client) -> Answer {
    agent.call("run_shell_command", json!({"command": "touch a"}))
}

#[test]
fn the_daemons_mode_is_switched_at_once_and_a_restart_goes_back_to_the_settings() {
    let booth = Booth::start();
    write(&booth.agent).approval_id();
    assert_has(booth.cli(&["mode", "auto", "--yes"]), "mode is auto");
    assert_eq!(
        decided_by(&booth, &write(&booth.agent).call_id()),
        "mode:auto"
    );
    assert_has(booth.operator.get("/v1/audit").text, r#""mode":"auto""#);
    let booth = booth.restart();
    assert_has(booth.cli(&["mode"]), "mode is ask");
    write(&booth.agent).approval_id();
}

#[test]
fn a_tokens_own_mode_beats_the_daemons_and_outlasts_a_restart() {
    let booth = Booth::with("approvals.mode = 'auto'");
    let careful = booth.token(json!({"name": "careful", "mode": "ask"}));
    write(&careful).approval_id();
    booth.cli(&["mode", "auto", "--token", "agent", "--yes"]);
    assert_has(
        booth.cli(&["mode", "ask"]),
        "The token agent has its own mode: auto.",
    );
    write(&booth.agent).body();

    let booth = booth.restart();
    assert_has(booth.cli(&["token", "list"]), "auto mode");
    write(&careful.at(&booth.url)).approval_id();
    booth.cli(&["mode", "--token", "careful", "--unset"]);
    write(&careful.at(&booth.url)).body();
}

#[test]
fn a_held_call_goes_on_at_the_switch_and_one_that_it_does_not_cover_waits() {
    let booth = Booth::start();
    let online = json!({"command": "true", "network": "full"});
    let still_waiting = booth.agent.call("run_shell_command", online).approval_id();
    let mut events = booth.operator.events();
    std::thread::scope(|threads| {
        let held = threads.spawn(|| write(&booth.agent));
        events.until("approval_requested");
        booth
            .operator
            .patch("/v1/policy", json!({"mode": "auto"}))
            .body();
        held.join().unwrap().body();
    });
    assert_eq!(events.until("policy_changed")["mode"], "auto");
    assert_eq!(booth.pending()["id"], still_waiting);
}

#[test]
fn a_bad_switch_is_refused_with_its_reason() {
    let booth = Booth::start();
    let patch = |path: &str, body: Value| booth.operator.patch(path, body);
    assert_has(
        patch("/v1/policy", json!({"mode": "yolo"})).refused(400, "invalid_request"),
        "`ask` or `auto`",
    );
    assert_has(
        patch("/v1/tokens/agent", json!({})).refused(400, "invalid_request"),
        "mode",
    );
    assert_has(
        patch("/v1/tokens/operator", json!({"mode": "auto"})).refused(400, "invalid_request"),
        "operator's token",
    );
    assert_has(
        patch("/v1/tokens/nobody", json!({"mode": "auto"})).refused(404, "not_found"),
        "no token named",
    );
    assert_has(
        Setup::new("approvals.mode = 'on'").failed_start(),
        "`ask` or `auto`",
    );
}

#[test]
fn a_policy_can_be_sent_back_as_it_was_read() {
    let booth = Booth::start();
    let policy = booth.operator.get("/v1/policy").body();
    assert_eq!(
        booth.operator.patch("/v1/policy", policy.clone()).body(),
        policy
    );
}

#[test]
fn under_landlock_the_switch_says_what_is_weaker_and_changes_nothing_unconfirmed() {
    let booth = Booth::with("commands.sandbox = 'landlock'");
    for command in [
        &["mode", "auto"][..],
        &["token", "create", "night", "--mode", "auto"],
    ] {
        let said = booth.cli_failure(command);
        assert_has(&said, "can also read denied files such as .env");
        assert_has(&said, "--yes");
    }
    write(&booth.agent).approval_id();
    assert_lacks(booth.cli(&["token", "list"]), "night");
}

#[test]
fn where_commands_cannot_be_undone_the_start_says_so_and_they_ask() {
    for (settings, warning) in [
        ("undo.commands = false", "Commands that may write still ask"),
        (
            "commands.sandbox = 'none'",
            "Commands have no sandbox, so they still ask",
        ),
    ] {
        let (booth, agent) = in_auto(Setup::new(settings));
        assert_has(booth.log(), warning);
        touch(&agent).approval_id();
        write(&agent).body();
    }
}

fn where_the_gate_cannot_work_the_switch_says_so_and_commands_ask(variant: Variant) {
    let mut setup = variant.for_work("");
    setup.write("../listen.py", include_str!("../undo/commands/listen.py"));
    setup.wrapper = vec!["/usr/bin/python3".to_owned(), "listen.py".to_owned()];
    let (booth, agent) = in_auto(setup);
    assert_has(
        &booth.operator.get("/v1/policy").body()["auto_warnings"],
        "seccomp listener",
    );
    touch(&agent).approval_id();
}

in_every_variant! { where_the_gate_cannot_work_the_switch_says_so_and_commands_ask }

#[test]
#[ignore = "needs bubblewrap"]
fn with_nothing_to_warn_of_the_switch_needs_no_confirmation() {
    let booth = Booth::with("commands.sandbox = 'bubblewrap'");
    booth.cli(&["mode", "auto"]);
    touch(&booth.agent).body();
}
