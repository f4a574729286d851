//! Grants of hosts to commands: what they cover, and how they end.

use super::peers::*;
use crate::support::*;

#[test]
fn always_allow_holds_for_that_conversation_alone() {
    let (booth, agent, site) = with_site();
    let chat = agent.header("x-session-id", "chat");
    let id = Command::start(&chat).is_kept_from(&site.host);
    assert_has(
        booth.cli(&["approve", &id, "--always"]),
        "It lets no command run",
    );

    Command::start_as(&chat, "echo $HTTP_PROXY; read -r other").tunnel(&site);
    Command::start(&agent).is_kept_from(&site.host);
}

#[test]
fn a_lasting_host_outlives_a_restart_and_is_that_tokens_alone() {
    let (booth, agent, site) = with_site();
    let id = Command::start(&agent.header("x-session-id", "chat")).is_kept_from(&site.host);
    assert_has(
        booth.cli(&["approve", &id, "--lasting"]),
        "It holds across restarts",
    );
    let booth = booth.restart();

    Command::start(&agent.at(&booth.url)).tunnel(&site);
    let other = booth.token(json!({"name": "other", "interactive": true}));
    Command::start(&other).is_kept_from(&site.host);
}

#[test]
fn a_grant_of_hosts_lets_no_command_run_and_no_fetch() {
    let (booth, _, site) = with_site();
    booth.cli(&[
        "grant",
        "run_shell_command",
        "--network",
        "hosts",
        "--host",
        &site.host,
    ]);
    for network in ["none", "hosts", "full"] {
        let arguments = json!({"command": "touch a", "network": network});
        booth
            .agent
            .call("run_shell_command", arguments)
            .approval_id();
    }
    booth
        .agent
        .call(
            "http_fetch",
            json!({"url": format!("http://{}/", site.host)}),
        )
        .approval_id();
}

#[test]
fn grants_of_commands_and_of_fetches_let_a_command_run_on_hosts_but_allow_no_host() {
    let (booth, _, site) = with_site();
    booth.cli(&["grant", "run_shell_command"]);
    Command::start(&booth.agent);
    booth.cli(&["grant", "--network", "run_shell_command"]);
    booth.cli(&["grant", "http_fetch", "--host", &site.host]);
    Command::start(&booth.agent).is_kept_from(&site.host);
}

#[test]
fn hosts_can_be_granted_where_each_command_asks() {
    let (booth, _) = unconfined("tools.approval = { run_shell_command = 'always' }");
    grant_host(&booth, "example.test");
    booth
        .agent
        .call("run_shell_command", json!({"command": "touch a"}))
        .approval_id();
}

#[test]
fn a_grant_of_hosts_that_could_not_bind_is_refused() {
    let booth = Booth::start();
    let tools = ["run_shell_command"];
    for (rule, advice) in [
        (
            json!({"tools": tools, "hosts": ["a.test"]}),
            "set network to \"hosts\"",
        ),
        (
            json!({"tools": tools, "hosts": ["a.test"], "network": "hosts", "methods": ["GET"]}),
            "Leave out methods",
        ),
        (
            json!({"tools": tools, "hosts": ["a.test"], "network": "hosts", "command_prefix": "pip"}),
            "another for the rest",
        ),
    ] {
        assert_has(
            booth
                .operator
                .post("/v1/grants", rule)
                .refused(400, "invalid_request"),
            advice,
        );
    }
}

#[test]
fn the_command_line_refuses_network_hosts_with_no_host() {
    let booth = Booth::start();
    let refusal = booth.cli_failure(&["grant", "run_shell_command", "--network=hosts"]);
    assert_has(refusal, "needs --host");
    assert_eq!(booth.operator.get("/v1/grants").body()["grants"], json!([]));
}

#[test]
fn a_grant_on_network_hosts_with_no_host_says_that_commands_run_unasked() {
    let booth = Booth::start();
    let rule = json!({"tools": ["run_shell_command"], "network": "hosts"});
    let grant = booth.operator.post("/v1/grants", rule).body();
    assert_has(&grant["covers"], "run unasked, and ask for each host");
}

#[test]
fn revoking_a_grant_cuts_its_open_connections_and_new_ones_ask() {
    let (booth, agent, site) = with_site();
    let grant = grant_host(&booth, &site.host);
    let command = Command::start(&agent);
    let (mut client, mut server) = command.tunnel(&site);
    booth.cli(&["revoke", &grant]);
    client.assert_reset();
    server.assert_reset();
    assert_has(&command.reply()["note"], "connections were cut");
    command.is_kept_from(&site.host);
}

#[test]
fn a_grant_that_expires_cuts_its_connections() {
    let (booth, agent, site) = with_site();
    let command = Command::start(&agent);
    booth.cli(&[
        "grant",
        "run_shell_command",
        "--network=hosts",
        "--host",
        &site.host,
        "--ttl",
        "3s",
    ]);
    let (mut client, _server) = command.tunnel(&site);
    client.assert_reset();
}
