//! Crashes, full disks and floods. `ENDURANCE=full` runs them at full size.

use std::collections::{HashMap, HashSet};
use std::io::Write;
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use rustix::process::{Resource, Rlimit, Signal};

use crate::support::*;
use crate::tools::commands::is_running;

const UNLIMITED: &str = "limits = { calls_per_minute = 100000000, repeat_limit = 100000000 }\n";

/// Calls of every kind until the daemon dies. Gives the ids of those that were answered.
fn work(agent: &Client, name: &str, long: &str, answered: &AtomicUsize) -> Vec<String> {
    let calls = (0..).flat_map(|step| {
        let (file, mark) = (format!("{name}-{step}"), format!("<{name}-{step}>"));
        [
            ("write_file", json!({"path": file, "content": mark.repeat(2000)})),
            ("write_file", json!({"path": "shared", "content": mark.repeat(2000)})),
            ("edit_file", json!({"path": file, "edits": [{"old_text": "<", "new_text": "<+", "replace_all": true}]})),
            ("read_file", json!({"path": file})),
            ("run_shell_command", json!({"command": format!("setsid sleep {long} & wait"), "background": true})),
            ("move_file", json!({"source": file, "destination": format!("{file}-moved")})),
        ]
    });
    let ids = calls.map_while(|(tool, arguments)| {
        let reply: Value = agent
            .calling(tool)
            .json(&arguments)
            .send()
            .ok()?
            .json()
            .ok()?;
        answered.fetch_add(1, Ordering::Relaxed);
        Some(reply["call_id"].as_str().unwrap().to_owned())
    });
    ids.collect()
}

#[test]
fn killing_the_daemon_under_load_loses_and_tears_nothing() {
    let mut booth = Booth::with(&format!(
        "{UNLIMITED}commands.sandbox = '{}'",
        ["none", "auto"][size(0, 1)]
    ));
    let (agent, long, mut acknowledged) =
        (booth.trusted(), format!("301.{}", booth.pid()), Vec::new());
    for round in 0..size(8, 200) {
        let (agent, answered) = (agent.at(&booth.url), AtomicUsize::new(0));
        std::thread::scope(|threads| {
            let workers: Vec<_> = (0..4)
                .map(|worker| format!("{round}-{worker}"))
                .map(|name| {
                    let (agent, long, answered) = (&agent, &long, &answered);
                    threads.spawn(move || work(agent, &name, long, answered))
                })
                .collect();
            eventually("calls are answered", || {
                (answered.load(Ordering::Relaxed) > round * 7 % 40).then_some(())
            });
            booth.signal(Signal::KILL);
            acknowledged.extend(
                workers
                    .into_iter()
                    .flat_map(|worker| worker.join().unwrap()),
            );
        });
        let setup = booth.crash();
        eventually("no command survives", || (!is_running(&long)).then_some(()));
        booth = setup.start();
    }

    assert_eq!(booth.operator.get("/v1/audit/verify").body()["valid"], true);
    let (mut outcomes, mut intended) = (HashMap::new(), HashSet::new());
    for record in booth
        .operator
        .get("/v1/audit")
        .text
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
    {
        match record["kind"].as_str().unwrap() {
            "intent" => intended.extend(
                record["effects"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .filter_map(|effect| Some(effect["path"].as_str()?.to_owned())),
            ),
            "call" => drop(outcomes.insert(
                record["call_id"].as_str().unwrap().to_owned(),
                record["outcome"].clone(),
            )),
            _ => {}
        }
    }
    assert!(acknowledged.iter().all(|id| {
        outcomes
            .get(id)
            .is_some_and(|outcome| outcome != "interrupted")
    }));
    let interrupted = outcomes
        .values()
        .filter(|outcome| *outcome == "interrupted")
        .count();
    assert!(interrupted > 0);
    assert_eq!(booth.calls("outcome=running"), json!([]));
    for name in std::fs::read_dir(booth.path(""))
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
    {
        let text = booth.text(&name);
        assert!(intended.contains(&name), "{name} has no intent");
        assert!(
            text == text[..=text.find('>').unwrap()].repeat(2000),
            "{name} is torn"
        );
    }
    println!(
        "{} calls were acknowledged, and {interrupted} interrupted",
        acknowledged.len()
    );
}

#[test]
#[ignore = "needs root, to mount a small disk"]
fn on_a_full_disk_nothing_happens_unrecorded_and_the_daemon_recovers() {
    let mut setup = Setup::new("commands.sandbox = 'none'");
    setup.wrapper = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        "mkdir data && mount -t tmpfs -o size=8m none data && exec \"$@\"",
        "sh",
    ]
    .map(str::to_owned)
    .to_vec();
    // The mount is the daemon's alone, and is reached through its root.
    let daemon = Process(
        setup
            .command(&["serve"])
            .stdout(std::process::Stdio::null())
            .stderr(std::process::Stdio::null())
            .spawn()
            .unwrap(),
    );
    let data = format!("/proc/{}/root{}", daemon.0.id(), setup.data.display());
    let presence: Value = eventually("it listens", || {
        serde_json::from_slice(&std::fs::read(format!("{data}/daemon.json")).ok()?).ok()
    });
    let operator = Client::new(
        presence["url"].as_str().unwrap(),
        std::fs::read_to_string(format!("{data}/operator.token"))
            .unwrap()
            .trim(),
    );
    operator
        .post("/v1/agent/tools/write_file/approve", json!({}))
        .body();
    assert!(std::fs::write(format!("{data}/ballast"), vec![0; 9 << 20]).is_err());

    let write = |name: &str| operator.call("write_file", json!({"path": name, "content": "x"}));
    let refused = (0..100)
        .map(|index| index.to_string())
        .find(|name| write(name).status == 503 && !setup.has(name));
    assert!(refused.is_some());
    eventually("reads are refused too", || {
        (operator.call("list_files", json!({})).status == 503).then_some(())
    });
    operator.get("/healthz").refused(503, "unavailable");
    std::fs::remove_file(format!("{data}/ballast")).unwrap();
    eventually("it recovers by itself", || {
        (operator.get("/healthz").status == 200).then_some(())
    });
    write("after").body();
    for name in std::fs::read_dir(setup.path(""))
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
    {
        assert_ne!(
            operator
                .get(&format!("/v1/calls?path={name}&changed=true"))
                .body()["calls"],
            json!([]),
            "{name}"
        );
    }
    assert_eq!(operator.get("/v1/audit/verify").body()["valid"], true);
}

#[test]
fn idle_connections_a_deaf_listener_and_a_flood_leave_other_tokens_served() {
    let most = rustix::process::getrlimit(Resource::Nofile).maximum;
    rustix::process::setrlimit(
        Resource::Nofile,
        Rlimit {
            current: most,
            maximum: most,
        },
    )
    .unwrap();
    // The usual limit of a desktop session, which the connections alone would use up.
    let mut setup = Setup::new(UNLIMITED);
    setup.after_shell("ulimit -Sn 1024");
    (0..size(300, 5000)).for_each(|index| {
        setup.write(
            &format!("{}/{index}", index % 50),
            "some text\n".repeat(200),
        )
    });
    let booth = setup.start();
    let (flooder, before) = (booth.trusted(), booth.memory("VmHWM"));
    let open = |request: &str| {
        let mut connection = TcpStream::connect(&booth.url["http://".len()..]).unwrap();
        connection.write_all(request.as_bytes()).unwrap();
        connection
    };
    let _deaf = open(&format!(
        "GET /v1/events HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {}\r\n\r\n",
        booth.operator.secret
    ));
    let _idle: Vec<_> = (0..1000)
        .map(|index| open(["", "POST /v1/tools/search/call HTTP/1.1\r\nHost: loc"][index % 2]))
        .collect();

    let (is_over, searches) = (AtomicBool::new(false), AtomicUsize::new(0));
    std::thread::scope(|threads| {
        for _ in 0..size(16, 100) {
            threads.spawn(|| {
                while !is_over.load(Ordering::Relaxed) {
                    let status = flooder
                        .call("search", json!({"query": "absent".repeat(600)}))
                        .status;
                    assert!(matches!(status, 200 | 429));
                    searches.fetch_add(usize::from(status == 200), Ordering::Relaxed);
                }
            });
        }
        let mut waits = Vec::new();
        while searches.load(Ordering::Relaxed) < size(50, 3000) || waits.len() < 20 {
            let started = std::time::Instant::now();
            let status = booth.agent.call("read_file", json!({"path": "0/0"})).status;
            waits.push(started.elapsed());
            is_over.store(status != 200, Ordering::Relaxed);
            assert_eq!(status, 200);
        }
        is_over.store(true, Ordering::Relaxed);
        waits.sort();
        println!(
            "{} reads were served, in {:?} at the median and {:?} at worst",
            waits.len(),
            waits[waits.len() / 2],
            waits.last()
        );
    });
    let growth = booth.memory("VmHWM") - before;
    println!("memory grew by {growth} KB");
    assert!(growth < 200_000);
}

#[test]
fn memory_and_open_files_stay_flat_over_many_calls() {
    let booth = Booth::with(UNLIMITED);
    booth.write("a", "some text\n".repeat(100));
    let after = |calls: usize| {
        std::thread::scope(|threads| {
            for worker in 0..16 {
                let agent = &booth.agent;
                threads.spawn(move || {
                    (0..calls / 16).for_each(|index| {
                        drop(
                            agent
                                .header("X-Session-Id", &format!("{worker}-{}", index % 50))
                                .run("read_file", json!({"path": "a"})),
                        )
                    })
                });
            }
        });
        let files = std::fs::read_dir(format!("/proc/{}/fd", booth.pid()))
            .unwrap()
            .count();
        (booth.memory("VmRSS"), files)
    };
    let (warm, last) = (after(size(1600, 100_000)), after(size(3200, 900_000)));
    println!("memory in KB and open files: {warm:?}, then {last:?}");
    assert!(last.0 < warm.0 + 8000);
    assert!(last.1 < warm.1 + 20);
}
