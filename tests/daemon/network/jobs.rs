//! `/v1/jobs` and `toolbooth jobs`

use super::peers::{Peer, unconfined};
use super::{await_closed, await_port, held_namespaces, serve_workspace};
use crate::support::*;

fn id_of(job: &Value) -> &str {
    job["job_id"].as_str().unwrap()
}

/// Gives the forward's address.
fn open(booth: &Booth, job: &Value, port: u64) -> String {
    let path = format!("/v1/jobs/{}/ports/{port}", id_of(job));
    let url = booth.operator.post(&path, json!({})).body()["url"].take();
    let url = reqwest::Url::parse(url.as_str().unwrap()).unwrap();
    assert_eq!(url.host_str(), Some("127.0.0.1"));
    url.authority().to_owned()
}

fn get(address: &str, host: &str) -> String {
    let mut browser = Peer::connect(address);
    browser.send(format!("GET /page.txt HTTP/1.0\r\nHost: {host}\r\n\r\n"));
    browser.rest()
}

#[test]
fn the_operator_lists_the_jobs_of_all_tokens() {
    let (booth, agent) = unconfined("");
    let other = booth.token(json!({"name": "other", "interactive": true}));
    let first = start_job(&agent, "read -r line");
    await_end(&other, &start_job(&other, "exit 3")["job_id"]);

    let jobs = booth.operator.get("/v1/jobs").body()["jobs"].take();
    assert_eq!(texts(&jobs, "token"), ["trusted", "other"]);
    assert_eq!(texts(&jobs, "command"), ["read -r line", "exit 3"]);
    assert_eq!(jobs[0]["job_id"], first["job_id"]);
    assert_eq!(jobs[0]["running"], true);
    assert_eq!(jobs[0]["ports"], json!([]));
    assert_has(booth.cli(&["jobs"]), "exit 3");
}

#[test]
fn an_agent_may_use_none_of_these_routes() {
    let (_booth, agent) = unconfined("");
    let job = format!("/v1/jobs/{}", id_of(&start_job(&agent, "read -r line")));
    for answer in [
        agent.get("/v1/jobs"),
        agent.get(&job),
        agent.delete(&job),
        agent.post(&format!("{job}/ports/80"), json!({})),
    ] {
        assert_has(answer.refused(403, "forbidden"), "Only the operator");
    }
}

#[test]
fn tail_follows_a_job_to_its_end_and_cannot_steer_the_terminal() {
    let (booth, agent) = unconfined("");
    let job = start_job(&agent, r"printf 'one\033[2J\n'; read -r line; echo two");
    await_output(&agent, &job, "one");
    assert_eq!(booth.cli(&["jobs", "tail", id_of(&job)]), "one\\u001b[2J\n");
    std::thread::scope(|scope| {
        let following = scope.spawn(|| booth.cli(&["jobs", "tail", "--follow", id_of(&job)]));
        let_go_on(&agent, &job);
        assert_eq!(following.join().unwrap(), "one\\u001b[2J\ntwo\n");
    });
}

#[test]
fn the_operators_stop_is_recorded_and_told_to_the_agent() {
    let (booth, agent) = unconfined("");
    let job = start_job(&agent, "read -r line");
    assert_has(booth.cli(&["jobs", "stop", id_of(&job)]), "Stopped");
    assert_has(
        &await_end(&agent, &job["job_id"])["note"],
        "The operator stopped it",
    );
    assert_has(
        booth.operator.get("/v1/audit").text,
        r#""action":"stop_job""#,
    );
}

#[test]
fn only_a_port_that_a_running_job_listens_on_is_forwarded() {
    let (booth, agent) = unconfined("");
    let job = start_job(&agent, "read -r line");
    let daemons_port = booth.url.rsplit(':').next().unwrap();
    let open = |id: &str| {
        booth
            .operator
            .post(&format!("/v1/jobs/{id}/ports/{daemons_port}"), json!({}))
    };
    assert_has(
        open(id_of(&job)).refused(404, "not_found"),
        "does not listen",
    );
    assert_has(open("job_1").refused(404, "not_found"), "There is no job");
    stop_job(&agent, &job);
    assert_has(open(id_of(&job)).refused(409, "conflict"), "has ended");
    assert_has(
        booth.cli_failure(&["jobs", "open", id_of(&job)]),
        "has ended",
    );
}

struct Served {
    booth: Booth,
    agent: Client,
    job: Value,
    port: u64,
    forward: String,
}

fn served(variant: Variant, network: &str) -> Served {
    let setup = variant.for_work("");
    setup.write("page.txt", "hello");
    let (booth, agent) = variant.start(setup);
    let (job, port) = serve_workspace(&agent, network);
    let forward = open(&booth, &job, port);
    assert_has(get(&forward, &forward), "\r\n\r\nhello");
    Served {
        booth,
        agent,
        job,
        port,
        forward,
    }
}

fn a_forward_stays_the_same_and_ends_with_its_job(variant: Variant) {
    let Served {
        booth,
        agent,
        job,
        port,
        forward,
    } = served(variant, "none");
    assert_eq!(open(&booth, &job, port), forward);
    assert_eq!(
        booth.cli(&["jobs", "open", "--no-browser", id_of(&job)]),
        format!("http://{forward}/\n")
    );
    stop_job(&agent, &job);
    await_closed(&forward);
}

fn a_forward_serves_no_name_that_has_other_cookies_or_owners(variant: Variant) {
    let Served {
        booth: _booth,
        forward,
        ..
    } = served(variant, "none");
    for name in ["localhost", "rebound.test"] {
        assert_has(
            get(&forward, &forward.replace("127.0.0.1", name)),
            "HTTP/1.1 403 ",
        );
    }
    assert_has(get(&forward, "toolbooth-job.localhost:1"), "hello");
}

fn a_jobs_page_may_not_call_the_daemon(variant: Variant) {
    let Served { booth, forward, .. } = served(variant, "none");
    let from_page = booth
        .operator
        .header("origin", &format!("http://{forward}"));
    assert_has(
        from_page.get("/v1/jobs").refused(403, "forbidden"),
        "Origin",
    );
}

fn a_forward_carries_a_protocol_in_which_the_server_speaks_first(variant: Variant) {
    let (booth, agent) = variant.start(variant.for_work(""));
    let code = "import socket; peer, _ = (server := socket.create_server(('::1', 0), family=socket.AF_INET6)).accept(); \
                peer.send(b'ready'); peer.send(peer.recv(9).upper()); input()";
    let job = start_job(&agent, &format!("python3 -c \"{code}\""));
    let mut client = Peer::connect(&open(&booth, &job, await_port(&agent, &job)));
    client.read_to("ready");
    client.send("ping");
    assert_eq!(client.read_to("PING"), "PING");
}

/// The processes in a network namespace, named as its link in `/proc` reads.
fn members_of(namespace: &str) -> usize {
    let processes = std::fs::read_dir("/proc").unwrap().flatten();
    let links = processes.flat_map(|process| std::fs::read_link(process.path().join("ns/net")));
    links.filter(|link| link.as_os_str() == namespace).count()
}

/// `end` gives what must outlive the checks.
fn leaves_nothing<T>(variant: Variant, end: impl FnOnce(Booth) -> T) {
    let Served {
        booth,
        agent,
        forward,
        ..
    } = served(variant, "hosts");
    // A namespace's number is used again once it is gone, by the other tests too.
    let held = std::fs::File::open(held_namespaces(&booth).remove(0)).unwrap();
    let namespace = format!("net:[{}]", rustix::fs::fstat(&held).unwrap().st_ino);
    assert_eq!(
        succeeds(&agent, "readlink /proc/self/ns/net").trim(),
        namespace
    );
    assert!(members_of(&namespace) > 0);
    assert!(super::foreign_sockets(&booth) > 0);
    let mut open_tab = Peer::connect(&forward);

    assert_has(get(&forward, &forward), "hello");

    let _kept = end(booth);
    open_tab.await_end();
    await_closed(&forward);
    wait_until("no process is left in the namespace", || {
        members_of(&namespace) == 0
    });
}

fn nothing_is_left_after_a_revoke(variant: Variant) {
    leaves_nothing(variant, |booth| {
        booth.operator.delete("/v1/tokens/trusted").body();
        wait_until("the namespace is closed", || {
            held_namespaces(&booth).is_empty()
        });
        wait_until("the daemon has no socket in it", || {
            super::foreign_sockets(&booth) == 0
        });
        booth
    });
}

fn nothing_is_left_after_a_stop(variant: Variant) {
    leaves_nothing(variant, Booth::stop);
}

fn nothing_is_left_after_kill_9(variant: Variant) {
    leaves_nothing(variant, Booth::crash);
}

in_every_variant! {
    under_bubblewrap:
    a_forward_stays_the_same_and_ends_with_its_job
    a_forward_serves_no_name_that_has_other_cookies_or_owners
    a_jobs_page_may_not_call_the_daemon
    a_forward_carries_a_protocol_in_which_the_server_speaks_first
    nothing_is_left_after_a_revoke
    nothing_is_left_after_a_stop
    nothing_is_left_after_kill_9
}

#[test]
#[ignore = "needs Landlock and Python"]
fn under_landlock_a_job_on_the_full_network_is_forwarded() {
    let variant = Variant {
        tier: "landlock",
        abi: 255,
        as_root: false,
    };
    let served = served(variant, "full");
    assert_eq!(
        served.booth.operator.get("/v1/jobs").body()["jobs"][0]["ports"],
        json!([served.port])
    );
}
