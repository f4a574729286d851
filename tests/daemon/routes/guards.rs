use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use crate::support::*;

#[test]
fn a_flood_is_refused_for_its_token_alone_and_recorded_as_a_count() {
    let (booth, other) = Booth::trusting("limits.calls_per_minute = 2");
    let answers: Vec<_> = (0..12)
        .map(|_| booth.agent.call("list_files", json!({})))
        .collect();
    assert_eq!(
        answers.iter().filter(|answer| answer.status == 200).count(),
        2
    );
    answers[11].refused(429, "rate_limited");
    assert!(answers[11].headers.contains_key("retry-after"));
    other.run("list_files", json!({}));

    let booth = booth.restart();
    let records: Vec<Value> = booth
        .operator
        .get("/v1/audit")
        .text
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let in_full = records
        .iter()
        .filter(|record| record["outcome"] == "rate_limited")
        .count() as u64;
    assert!(in_full < 10);
    assert_eq!(
        in_full
            + records
                .iter()
                .filter_map(|record| record["refused"].as_u64())
                .sum::<u64>(),
        10
    );
}

#[test]
fn a_token_has_only_so_many_calls_under_way() {
    let booth = Booth::with("limits.max_concurrent_calls = 1");
    std::thread::scope(|threads| {
        threads.spawn(|| {
            booth
                .agent
                .header("Prefer", "wait=50")
                .run("write_file", json!({"path": "a", "content": ""}))
        });
        let pending = booth.pending();
        booth
            .agent
            .call("list_files", json!({}))
            .refused(429, "rate_limited");
        booth.approve(pending["id"].as_str().unwrap());
    });
    booth.agent.run("list_files", json!({}));
}

#[test]
fn one_call_with_one_result_is_a_loop_until_the_result_changes() {
    let booth = Booth::with("limits.repeat_limit = 3");
    booth.write("a", "1");
    let statuses = |agent: &Client, path| {
        (0..4)
            .map(|_| agent.call("read_file", json!({"path": path})).status)
            .collect::<Vec<_>>()
    };
    assert_eq!(statuses(&booth.agent, "a"), [200, 200, 200, 429]);
    let refusal = booth.agent.call("read_file", json!({"path": "a"}));
    refusal.refused(429, "loop_detected");
    assert!(refusal.headers.contains_key("retry-after"));
    assert_eq!(
        statuses(&booth.agent.header("X-Session-Id", "other"), "a"),
        [200, 200, 200, 429]
    );
    booth.write("a", "22");
    assert_eq!(statuses(&booth.agent, "a"), [200, 200, 200, 429]);
    assert_eq!(statuses(&booth.agent, "missing"), [404, 404, 404, 429]);
}

#[test]
fn a_write_that_changes_nothing_loops_and_one_that_appends_does_not() {
    let (booth, agent) = Booth::trusting("limits.repeat_limit = 2");
    booth.write("a", "x");
    let statuses = |mode| {
        (0..3)
            .map(|_| {
                agent
                    .call(
                        "write_file",
                        json!({"path": "a", "content": "x", "mode": mode}),
                    )
                    .status
            })
            .collect::<Vec<_>>()
    };
    assert_eq!(statuses("overwrite"), [200, 200, 429]);
    assert_eq!(statuses("append"), [200, 200, 200]);
}

const ROUTES_WITH_CALLS: [&str; 3] = ["/mcp", "/v1/tool-calls", "/v1/agent/runs"];

#[test]
fn past_the_rate_limit_a_large_body_is_refused_before_it_is_sent() {
    let booth = Booth::with("limits.calls_per_minute = 1");
    booth.agent.run("list_files", json!({}));
    for route in ROUTES_WITH_CALLS {
        let address = booth.url.trim_start_matches("http://");
        let mut connection = TcpStream::connect(address).unwrap();
        let secret = &booth.agent.secret;
        let head = format!(
            "POST {route} HTTP/1.1\r\nHost: {address}\r\nAuthorization: Bearer {secret}\r\n\
             Content-Length: 31000000\r\n\r\n"
        );
        connection.write_all(head.as_bytes()).unwrap();
        connection.set_read_timeout(Some(PATIENCE)).unwrap();
        let status = BufReader::new(connection).lines().next().unwrap().unwrap();
        assert_eq!(status, "HTTP/1.1 429 Too Many Requests", "{route}");
    }
    let log = booth.restart().operator.get("/v1/audit").text;
    let records = log
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    let refused: u64 = records
        .filter_map(|record| record["refused"].as_u64())
        .sum();
    assert_eq!(refused, 3);
}

#[test]
fn a_call_in_a_large_body_counts_once_against_the_rate() {
    let (booth, agent) = Booth::trusting("limits.calls_per_minute = 1");
    let arguments = json!({"path": "a", "content": "x".repeat(100_000)}).to_string();
    let call = json!({"id": "1", "function": {"name": "write_file", "arguments": arguments}});
    agent
        .post("/v1/tool-calls", json!({"tool_calls": [call]}))
        .body();
    assert_eq!(booth.bytes("a").len(), 100_000);
    let next = agent.call("list_files", json!({}));
    assert_has(next.refused(429, "rate_limited"), "1 calls a minute");
}

#[test]
fn jobs_that_start_at_once_stay_within_their_limit() {
    let (_booth, agent) = Booth::trusting("commands = { sandbox = 'none', max_jobs = 2 }");
    let start = |number: usize| {
        let job = json!({"command": format!("sleep 60.{number}"), "background": true});
        agent.call("run_shell_command", job)
    };
    let answers: Vec<_> = std::thread::scope(|threads| {
        let starting: Vec<_> = (0..20)
            .map(|number| threads.spawn(move || start(number)))
            .collect();
        starting
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .collect()
    });
    let refusals: Vec<_> = answers
        .iter()
        .filter(|answer| answer.status != 200)
        .collect();
    assert_eq!(refusals.len(), 18);
    for refusal in refusals {
        assert_has(refusal.refused(429, "rate_limited"), "commands.max_jobs");
    }
}

#[test]
fn commands_that_outlast_their_wait_cannot_pile_up_as_jobs() {
    let (_booth, agent) = Booth::trusting("commands = { sandbox = 'none', max_jobs = 2 }");
    std::thread::scope(|threads| {
        for number in 0..10 {
            let agent = agent.header("Prefer", "wait=3");
            let command = json!({"command": format!("sleep 60.{number}")});
            threads.spawn(move || agent.call("run_shell_command", command));
        }
    });
    let listed = agent.run("read_job", json!({}));
    assert_eq!(texts(&listed["jobs"], "job_id").len(), 4);
}
