//! Which hosts a command may reach, and what is recorded of them.

use super::peers::*;
use crate::support::*;

fn waiting(booth: &Booth) -> Vec<Value> {
    serde_json::from_value(booth.operator.get("/v1/approvals").body()["approvals"].take()).unwrap()
}

#[test]
fn a_new_host_is_asked_for_by_name_port_and_command_and_sees_no_connection() {
    let (booth, agent, site) = with_site();
    let command = Command::start(&agent);
    let id = command.is_kept_from(&site.host);

    let approval = booth.pending();
    assert_eq!(approval["id"], id);
    assert_eq!(
        approval["arguments"],
        json!({"host": site.host, "command": Command::LINE})
    );
    assert_eq!(
        approval["effects"],
        json!([{"kind": "network", "host": site.host}])
    );
    assert_has(
        &approval["preview"]["warnings"],
        "anything that the agent has read",
    );
    assert_has(
        &command.reply()["note"],
        &format!("({id}). Give the user this link"),
    );
    site.assert_untouched();
}

#[test]
fn a_text_reply_names_each_host_that_waits() {
    let sites = [Site::new(), Site::new()];
    let (_booth, agent) = unconfined(&listing(&[&sites[0].host, &sites[1].host]));
    let command = Command::start(&agent);
    let ids = sites
        .each_ref()
        .map(|site| command.is_kept_from(&site.host));
    let job = json!({"job_id": command.job["job_id"]});
    let reply = crate::routes::mcp_text::text(&agent, "read_job", job);
    for (site, id) in sites.iter().zip(ids) {
        assert_has(&reply, &site.host);
        assert_has(&reply, &id);
    }
}

#[test]
fn retries_share_one_request_for_approval() {
    let (booth, agent, site) = with_site();
    let command = Command::start(&agent);
    assert_eq!(
        command.is_kept_from(&site.host),
        command.is_kept_from(&site.host)
    );
    assert_eq!(waiting(&booth).len(), 1);
}

#[test]
fn a_connection_is_held_while_the_operator_watches_and_goes_on_when_approved() {
    let (booth, agent, site) = with_site();
    let _watching = booth.operator.events();
    let command = Command::start(&agent);
    let mut client = command.connect(&site.host);
    let approval = booth.pending();
    site.assert_untouched();

    booth.approve(approval["id"].as_str().unwrap());
    assert_has(client.head(), "HTTP/1.1 200 ");
    assert_eq!(command.reply()["blocked_hosts"], json!([]));
}

#[test]
fn a_held_connection_is_refused_when_the_wait_is_over() {
    let (_booth, agent, site) = with_site();
    let command = Command::start(&agent.header("prefer", "wait=1"));
    command.is_kept_from(&site.host);
}

#[test]
fn a_request_whose_client_gave_up_is_not_sent_after_all() {
    let (booth, agent, site) = with_site();
    let command = Command::start(&agent.header("prefer", "wait=60"));
    let rest = "Content-Length: 2\r\n\r\nhi";
    let mut impatient = command.send(&format!("POST http://{}/pay", site.host), rest);
    let approval = booth.pending();
    impatient.0.shutdown(std::net::Shutdown::Write).unwrap();
    assert_has(impatient.rest(), "403");

    booth.approve(approval["id"].as_str().unwrap());
    let _retry = command.send(&format!("GET http://{}/retry", site.host), "\r\n");
    assert_has(site.accept().head(), "GET /retry");
    site.assert_untouched();
}

#[test]
fn a_late_approval_serves_one_more_run_of_that_command_and_no_other() {
    let (booth, agent, site) = with_site();
    let first = Command::start(&agent);
    let id = first.is_kept_from(&site.host);
    first.end();
    booth.approve(&id);

    Command::start_as(&agent, "echo $HTTP_PROXY; read -r other").is_kept_from(&site.host);
    Command::start(&agent.header("x-session-id", "other")).is_kept_from(&site.host);
    let second = Command::start(&agent);
    second.tunnel(&site);
    second.tunnel(&site);
    assert_ne!(Command::start(&agent).is_kept_from(&site.host), id);
}

#[test]
fn a_command_with_several_hosts_needs_one_late_approval_for_each() {
    let sites = [Site::new(), Site::new(), Site::new()];
    let hosts = sites.each_ref().map(|site| site.host.as_str());
    let (booth, agent) = unconfined(&listing(&hosts));
    let run_up_to = |count: usize| {
        let command = Command::start(&agent);
        for site in &sites[..count] {
            command.tunnel(site);
        }
        command
    };
    for (index, host) in hosts.iter().enumerate() {
        let command = run_up_to(index);
        let id = command.is_kept_from(host);
        command.end();
        for renewed in &hosts[..index] {
            assert_has(&booth.pending()["preview"]["warnings"], renewed);
        }
        booth.approve(&id);
    }
    run_up_to(hosts.len());
    run_up_to(0).is_kept_from(hosts[0]);
}

#[test]
fn asking_for_another_host_renews_no_approval_by_itself() {
    let [site, other] = [Site::new(), Site::new()];
    let (booth, agent) = unconfined(&listing(&[&site.host, &other.host]));
    let command = Command::start(&agent);
    booth.approve(&command.is_kept_from(&site.host));
    command.tunnel(&site);
    command.is_kept_from(&other.host);
    Command::start(&agent).is_kept_from(&site.host);
}

#[test]
fn an_approval_shows_the_commands_input_and_serves_no_other() {
    let (booth, agent, site) = with_site();
    let script = "echo $HTTP_PROXY # install\n";
    let first = Command::start_with(&agent, "sh", script);
    let id = first.is_kept_from(&site.host);
    assert_has(&booth.pending()["preview"]["summary"], "# install");
    first.end();
    booth.approve(&id);

    Command::start_with(&agent, "sh", "echo $HTTP_PROXY # upload\n").is_kept_from(&site.host);
    Command::start_with(&agent, "sh", script).tunnel(&site);
}

#[test]
fn allowing_a_host_allows_no_other_port() {
    let [site, other] = [Site::new(), Site::new()];
    let (booth, agent) = unconfined(&listing(&[&site.host, &other.host]));
    let command = Command::start(&agent);
    booth.approve(&command.is_kept_from(&site.host));
    command.tunnel(&site);
    command.is_kept_from(&other.host);
    other.assert_untouched();
}

#[test]
fn a_denied_host_is_not_asked_for_again_and_the_reason_reaches_the_model() {
    let (booth, agent, site) = with_site();
    let command = Command::start(&agent);
    let id = command.is_kept_from(&site.host);
    booth.cli(&["deny", &id, "--reason", "use the mirror"]);
    for _ in 0..2 {
        assert_has(command.connect(&site.host).rest(), "The operator denied");
    }
    assert_eq!(waiting(&booth).len(), 0);
    assert_has(&command.reply()["note"], "use the mirror");
}

#[test]
fn the_note_follows_a_decision_that_comes_after_the_refusal() {
    let (booth, agent, site) = with_site();
    for (decision, note) in [
        ("deny", "The operator denied"),
        ("approve", "The operator has allowed"),
    ] {
        let command = Command::start(&agent.header("x-session-id", decision));
        booth.cli(&[decision, &command.is_kept_from(&site.host)]);
        assert_has(&command.reply()["note"], note);
    }
}

#[test]
fn resume_call_waits_for_a_host_and_runs_nothing() {
    let (booth, agent, site) = with_site();
    let id = Command::start(&agent).is_kept_from(&site.host);
    let resume = json!({"approval_id": id});
    let hasty = agent.header("prefer", "wait=0");
    assert_eq!(hasty.call("resume_call", resume.clone()).approval_id(), id);

    booth.approve(&id);
    assert_eq!(agent.run("resume_call", resume)["allowed"], true);
    assert_eq!(
        agent.run("read_job", json!({}))["jobs"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
}

#[test]
fn a_token_without_the_network_permission_gets_no_proxy() {
    let (booth, _) = unconfined("");
    let agent = booth.token(json!({"name": "offline", "interactive": true, "permissions": ["read", "write", "execute"]}));
    let answer = agent.call(
        "run_shell_command",
        json!({"command": "true", "network": "hosts"}),
    );
    assert_has(answer.refused(403, "tool_not_allowed"), "network");
}

#[test]
fn a_pause_cuts_connections_and_closes_the_proxy() {
    let (booth, agent, site) = with_site();
    grant_host(&booth, &site.host);
    let command = Command::start_as(&agent, "trap '' TERM; echo $HTTP_PROXY; read -r line");
    let (_client, mut server) = command.tunnel(&site);
    booth.cli(&["pause"]);
    server.assert_reset();
    super::await_closed(&command.proxy);
}

#[test]
fn a_private_address_is_refused_unasked_even_under_a_grant() {
    let site = Site::new();
    let (booth, agent) = unconfined("");
    let by_name = site.host.replace("127.0.0.1", "localhost");
    let command = Command::start(&agent);
    assert_has(command.connect(&by_name).rest(), "web.allow_private_hosts");
    grant_host(&booth, &site.host);
    assert_has(
        command.connect(&site.host).rest(),
        "web.allow_private_hosts",
    );

    site.assert_untouched();
    assert_eq!(waiting(&booth).len(), 0);
    let blocked =
        json!([{"host": site.host, "approval_id": null}, {"host": by_name, "approval_id": null}]);
    assert_eq!(command.reply()["blocked_hosts"], blocked);
}

#[test]
fn an_allowed_host_that_is_not_found_is_not_called_blocked() {
    let (booth, agent) = unconfined("");
    grant_host(&booth, "*.test");
    let command = Command::start(&agent);
    assert_has(
        command.connect(&format!("{UNKNOWN_NAME}:443")).rest(),
        "502",
    );
    let reply = command.reply();
    assert_eq!(reply["blocked_hosts"], json!([]));
    assert_has(&reply["note"], "its name was not found");
}

#[test]
fn a_token_has_at_most_32_hosts_waiting_and_its_calls_can_still_ask() {
    let (booth, agent) = unconfined("");
    let command = Command::start(&agent);
    for port in 1..=32 {
        command.is_kept_from(&format!("{UNKNOWN_NAME}:{port}"));
    }
    assert_has(
        command.connect(&format!("{UNKNOWN_NAME}:33")).rest(),
        "was not asked for",
    );
    assert_eq!(waiting(&booth).len(), 32);
    let unattended = agent.header("toolbooth-autonomous", "true");
    unattended
        .call("write_file", json!({"path": "a", "content": ""}))
        .approval_id();
}

#[test]
fn the_record_lists_each_host_with_its_bytes() {
    let (booth, agent, site) = with_site();
    let grant = grant_host(&booth, &site.host);
    let command = Command::start(&agent);
    for _ in 0..2 {
        let (mut client, mut server) = command.tunnel(&site);
        client.send("ping");
        server.read_to("ping");
        server.send("pong!");
        client.read_to("pong!");
    }
    let unknown = format!("{UNKNOWN_NAME}:443");
    let id = command.is_kept_from(&unknown);
    command.end();

    let expected = json!([
        {"host": site.host, "allowed": true, "decided_by": format!("grant:{grant}"), "connections": 2, "bytes_sent": 8, "bytes_received": 10},
        {"host": unknown, "allowed": false, "decided_by": format!("approval:{id}"), "connections": 0, "bytes_sent": 0, "bytes_received": 0},
    ]);
    assert_eq!(command.recorded_hosts(&booth), expected);
}

#[test]
fn a_host_that_was_reached_is_on_record_after_kill_9() {
    let (booth, agent, site) = with_site();
    grant_host(&booth, &site.host);
    let command = Command::start(&agent);
    command.tunnel(&site);
    let booth = booth.crash().start();
    assert_eq!(command.recorded_hosts(&booth)[0]["host"], site.host);
    assert_eq!(command.recorded_hosts(&booth)[0]["allowed"], true);
    booth.cli(&["audit", "verify"]);
}

fn an_undo_names_only_the_commands_that_reached_a_host(variant: Variant) {
    let site = FakeServer::start(axum::Router::new().fallback(async || "a package"));
    let host = site.url.strip_prefix("http://").unwrap();
    let settings = format!("approvals.mode = 'auto'\n{}", listing(&[host]));
    let (booth, _) = variant.start(variant.for_work(&settings));
    let install = format!("curl -fsS --noproxy '' -o package {}", site.url);
    let not_undoable = || {
        let request = json!({"token": "agent", "dry_run": true});
        booth.operator.post("/v1/undo", request).body()["not_undoable"].take()
    };

    super::on_hosts(&booth.agent, "touch offline");
    let blocked = super::on_hosts(&booth.agent, &install)["blocked_hosts"].take();
    assert_eq!(not_undoable(), json!([]));

    booth.approve(blocked[0]["approval_id"].as_str().unwrap());
    assert_eq!(super::on_hosts(&booth.agent, &install)["exit_code"], 0);
    let named = not_undoable();
    assert_eq!(named.as_array().unwrap().len(), 1, "{named}");
    assert_eq!(named[0]["arguments"]["command"], install);
    assert_has(&named[0]["reason"], "had the network");
}

fn in_auto_mode_only_a_new_host_asks_and_the_review_names_it(variant: Variant) {
    let site = FakeServer::start(axum::Router::new().fallback(async || "a package"));
    let host = site.url.strip_prefix("http://").unwrap();
    let settings = format!("approvals.mode = 'auto'\n{}", listing(&[host]));
    let (booth, _) = variant.start(variant.for_work(&settings));
    let install = format!("curl -fsS --noproxy '' -o package {}", site.url);
    let blocked = super::on_hosts(&booth.agent, &install)["blocked_hosts"].take();
    assert_eq!(texts(&blocked, "host"), [host]);
    booth.cli(&[
        "approve",
        blocked[0]["approval_id"].as_str().unwrap(),
        "--always",
    ]);
    assert_eq!(super::on_hosts(&booth.agent, &install)["exit_code"], 0);
    assert_eq!(waiting(&booth).len(), 0);

    let review = Review::of(&booth, "token=agent");
    assert_eq!(review.listed(), ["created package"]);
    assert_eq!(texts(&review.summary["hosts"], "host"), [host]);
    assert_eq!(review.summary["hosts"][0]["reached"], true);
    assert_eq!(review.summary["not_undoable"], json!([]));
}

in_every_variant! {
    an_undo_names_only_the_commands_that_reached_a_host
    in_auto_mode_only_a_new_host_asks_and_the_review_names_it
}
