//! Lines run as bash runs them, and the lists read them as it does.

use super::jobs::unconfined;
use crate::support::*;

fn lines_are_bashs(variant: Variant) {
    let setup = variant.for_work("");
    setup.write(".venv/bin/activate", "export VIRTUAL_ENV=on\n");
    setup.write("no-shebang", "[[ -n a ]] && echo {a,b}\n");
    setup.person("chmod +x no-shebang");
    let (booth, agent) = variant.start(setup);
    succeeds(&agent, "mkdir -p src/{api,ui}");
    assert_eq!(booth.person("ls src"), "api\nui\n");
    assert_eq!(
        succeeds(&agent, "source .venv/bin/activate && echo $VIRTUAL_ENV"),
        "on\n"
    );
    assert_eq!(
        sh(&agent, "set -o pipefail; (exit 3) | cat")["exit_code"],
        3
    );
    assert_eq!(succeeds(&agent, "./no-shebang"), "a b\n");
    assert_has(
        &fails(&agent, "no-such-program")["stderr"],
        "command not found",
    );
}

fn a_line_of_listed_commands_runs_unasked(variant: Variant) {
    let setup = variant.for_work("commands.allow = ['ls', 'head', 'cat']");
    setup.write("a.txt", "text\n");
    let (booth, _) = variant.start(setup);
    assert_has(succeeds(&booth.agent, "ls -la 2>&1 | head"), "a.txt");
    assert_eq!(
        succeeds(&booth.agent, "cat *.txt 2>/dev/null && cat < a.txt"),
        "text\ntext\n"
    );
    for line in [
        "ls | sort",
        "ls > list",
        "ls $(touch x)",
        "PATH=. ls",
        "ls() { :; }; ls",
        "ls ${PWD#<(touch x)}",
        "ls (",
    ] {
        booth
            .agent
            .call("run_shell_command", json!({"command": line}))
            .approval_id();
    }
}

fn a_denied_program_is_found_in_any_compound_command(variant: Variant) {
    let setup = variant.for_work("commands.deny = ['rm']");
    setup.write("f", "");
    let (booth, agent) = variant.start(setup);
    for line in [
        "rm \"f (1)\" && ls",
        "if rm f; then :; fi",
        "for x in f; do rm $x; done",
        "case a in a) rm f;; esac",
        "clean() { rm f; }; clean",
        "echo \"$(rm f)\"",
        "cat <(rm f)",
        "! { \\rm f; }",
    ] {
        let answer = agent.call("run_shell_command", json!({"command": line}));
        assert_has(answer.refused(403, "command_not_allowed"), "commands.deny");
    }
    assert!(booth.has("f"));
}

fn the_temporary_folder_lasts_for_the_conversation(variant: Variant) {
    let (booth, agent) = variant.start(variant.for_work("commands.allow = ['cat', 'touch']"));
    let first = agent.header("X-Session-Id", "first");
    succeeds(&first, "echo kept > $TMPDIR/note; chmod 0 $TMPDIR");
    assert_eq!(succeeds(&first, "sh -c 'cat $TMPDIR/note'"), "kept\n");
    assert_eq!(succeeds(&first, "cat $TMPDIR/note"), "kept\n");
    assert_has(
        &fails(&first, "touch $TMPDIR/listed")["note"],
        "commands.allow",
    );

    let stranger = booth.token(json!({"name": "other", "interactive": true}));
    for other in [
        agent.header("X-Session-Id", "second"),
        stranger.header("X-Session-Id", "first"),
    ] {
        assert_has(
            &fails(&other, "sh -c 'cat $TMPDIR/note'")["stderr"],
            "No such file",
        );
    }
}

in_every_variant! {
    lines_are_bashs
    a_line_of_listed_commands_runs_unasked
    a_denied_program_is_found_in_any_compound_command
    the_temporary_folder_lasts_for_the_conversation
}

#[test]
fn the_operator_can_choose_another_shell() {
    let (_booth, agent) = unconfined("commands.shell = 'sh'");
    assert_eq!(succeeds(&agent, "echo $0"), "sh\n");
    assert_has(
        Setup::new("commands.shell = 'no-such-shell'").failed_start(),
        "commands.shell",
    );
}

#[test]
fn a_line_that_does_not_parse_asks_if_it_could_hide_a_denied_program() {
    let (booth, agent) = unconfined("commands.deny = ['rm']");
    agent
        .call("run_shell_command", json!({"command": "echo a\nif then"}))
        .approval_id();
    assert_has(&booth.pending()["preview"]["warnings"], "commands.deny");
}

#[test]
fn grants_cover_a_line_if_they_cover_each_of_its_commands() {
    let (booth, _) = unconfined("");
    for prefix in ["touch a", "mkdir"] {
        let grant = json!({"command_prefix": prefix});
        booth
            .operator
            .post("/v1/agent/tools/run_shell_command/approve", grant)
            .body();
    }
    succeeds(&booth.agent, "mkdir b && touch a");
    for line in ["mkdir c && touch b", "mkdir c > log", "cd b && touch a"] {
        booth
            .agent
            .call("run_shell_command", json!({"command": line}))
            .approval_id();
    }
}
