//! Showing denied files to one command.

use super::jobs::unconfined;
use crate::support::*;

/// The call must ask, although the token is trusted.
#[track_caller]
fn approved(booth: &Booth, agent: &Client, tool: &str, call: Value) -> Value {
    booth.approve(&agent.call(tool, call.clone()).approval_id());
    agent.run(tool, call)
}

#[track_caller]
fn revealing(booth: &Booth, agent: &Client, file: &str, command: &str) -> Value {
    approved(
        booth,
        agent,
        "run_shell_command",
        json!({"command": command, "reveal": [file]}),
    )
}

fn an_app_loads_its_secrets_and_neither_the_reply_nor_the_log_has_them(variant: Variant) {
    let setup = variant.for_work("");
    setup.write(".env", "KEY=hunter2-SECRET\n");
    let (booth, agent) = variant.start(setup);
    let app = "source .env && echo ${#KEY} $KEY && echo bad key $KEY >&2";
    let output = revealing(&booth, &agent, ".env", app);
    assert_eq!(output["stdout"], "14 [masked]\n");
    assert_eq!(output["stderr"], "bad key [masked]\n");
    let record = booth.operator.get(&format!(
        "/v1/calls/{}",
        output["call_id"].as_str().unwrap()
    ));
    assert_has(&record.text, "[masked]");
    assert_lacks(
        record.text + &booth.operator.get("/v1/audit").text + &booth.log(),
        "SECRET",
    );
}

fn a_revealed_file_cannot_be_changed(variant: Variant) {
    let setup = variant.for_work("");
    setup.write(".env", "KEY=hunter2\n");
    let (booth, agent) = variant.start(setup);
    let output = revealing(
        &booth,
        &agent,
        ".env",
        "echo x > .env; rm .env; mv .env open; ln .env open",
    );
    assert_eq!(
        output["stderr"]
            .as_str()
            .unwrap()
            .matches("Permission denied")
            .count(),
        4,
        "{output}"
    );
    assert_eq!(booth.text(".env"), "KEY=hunter2\n");
}

fn only_the_named_file_is_shown_and_only_to_that_command(variant: Variant) {
    let setup = variant.for_work("commands.allow = ['cat']");
    for path in [
        ".aws/sso/config",
        ".aws/sso/cache",
        ".aws/credentials",
        ".env",
    ] {
        setup.write(path, "key = hunter2\n");
    }
    let (booth, agent) = variant.start(setup);
    let all = "cat .aws/sso/config .aws/sso/cache .aws/credentials .env";
    assert_eq!(
        revealing(&booth, &agent, ".aws/sso/config", all)["stdout"],
        "key = [masked]\n"
    );
    assert_eq!(is_kept_out(&agent, all)["stdout"], "");
}

fn a_link_is_shown_with_its_target(variant: Variant) {
    let setup = variant.for_work("");
    setup.write("conf/dev.txt", "KEY=hunter2\n");
    setup.link(".env", "conf/dev.txt");
    let (booth, agent) = variant.start(setup);
    assert_eq!(
        revealing(&booth, &agent, ".env", "cat .env")["stdout"],
        "KEY=[masked]\n"
    );
}

in_every_variant! {
    an_app_loads_its_secrets_and_neither_the_reply_nor_the_log_has_them
    a_revealed_file_cannot_be_changed
    only_the_named_file_is_shown_and_only_to_that_command
    a_link_is_shown_with_its_target
}

#[test]
fn it_asks_whatever_is_granted_or_listed_and_names_the_file() {
    let (booth, _) = unconfined("");
    booth.write(".env", "KEY=hunter2\n");
    booth
        .operator
        .post("/v1/agent/tools/run_shell_command/approve", json!({}))
        .body();
    let call = json!({"command": "ls", "reveal": [".env"]});
    booth.agent.call("run_shell_command", call).approval_id();
    let pending = booth.pending();
    assert_eq!(pending["effects"][0]["reveal"], json!([".env"]));
    assert_has(&pending["preview"]["warnings"], "can read the secrets in");
}

#[test]
fn input_asks_too_and_a_value_that_the_person_adds_is_masked_on_the_screen() {
    let (booth, agent) = unconfined("");
    booth.write(".env", "KEY=hunter2\n");
    let call =
        json!({"command": "printf '>'; read -r; cat .env", "terminal": true, "reveal": [".env"]});
    let job = approved(&booth, &agent, "run_shell_command", call);
    booth.write(".env", "KEY=changed-SECRET\n");
    approved(
        &booth,
        &agent,
        "write_job",
        json!({"job_id": job["job_id"], "input": "\n"}),
    );
    let output = await_output(&agent, &job, "KEY=[masked]");
    assert_eq!(output["screen"], ">\nKEY=[masked]");
}

#[test]
fn what_cannot_be_revealed_is_refused_with_its_reason() {
    let (booth, agent) = unconfined("");
    for path in ["open.txt", ".git/config", ".ssh/id", "../outside"] {
        booth.write(path, "x");
    }
    booth.write("big.pem", vec![b'x'; 2 << 20]);
    booth.link(".env.out", "../outside");
    booth.link(".env.git", ".git/config");
    for (path, status, code, reason) in [
        ("open.txt", 422, "invalid_arguments", "not on the deny list"),
        (".ssh", 422, "invalid_arguments", "not a file"),
        (".env", 404, "not_found", "does not exist"),
        ("big.pem", 413, "too_large", "1 MB"),
        (".git/config", 403, "access_denied", "git's own"),
        (".env.git", 403, "access_denied", "git's own"),
        (".env.out", 403, "access_denied", "outside the workspace"),
        ("../outside", 403, "access_denied", "outside the workspace"),
    ] {
        let answer = agent.call(
            "run_shell_command",
            json!({"command": "ls", "reveal": [path]}),
        );
        assert_has(answer.refused(status, code), reason);
    }
}
