//! `kill -9` amid file tools, commands, uploads and undos. `ENDURANCE=full` makes it 1,000 rounds.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use reqwest::Method;
use reqwest::blocking::RequestBuilder;
use rustix::process::Signal;

use super::report;
use crate::support::*;

const WORKERS: usize = 4;
const MARKS_IN_FILE: usize = 2000;

in_every_variant!(as_root: each_crash_leaves_whole_files_and_a_way_back);

/// A file of one mark repeated, so that a torn one shows.
fn content(mark: &str) -> String {
    format!("<{mark}>").repeat(MARKS_IN_FILE)
}

#[track_caller]
fn assert_whole(path: &Path, bytes: &[u8]) {
    let mark_end = bytes.iter().position(|byte| *byte == b'>');
    let mark = &bytes[..mark_end.map_or(0, |end| end + 1)];
    assert!(!mark.is_empty(), "{path:?} is empty");
    assert!(bytes == mark.repeat(MARKS_IN_FILE), "{path:?} is torn");
}

/// Changes a folder of its own, and a file that all workers share, until the daemon dies.
struct Worker<'a> {
    agent: &'a Client,
    folder: String,
    /// By all workers together.
    answers: &'a AtomicUsize,
    acknowledged: Vec<String>,
}

impl Worker<'_> {
    /// Gives the call's id, or `None` once the daemon is gone.
    fn send(&mut self, request: RequestBuilder) -> Option<String> {
        let reply: Value = request.send().ok()?.json().ok()?;
        assert!(reply["output"].is_object(), "{reply}");
        let id = reply["call_id"].as_str().unwrap().to_owned();
        self.acknowledged.push(id.clone());
        self.answers.fetch_add(1, Ordering::Relaxed);
        Some(id)
    }

    fn call(&mut self, tool: &str, arguments: Value) -> Option<String> {
        self.send(self.agent.calling(tool).json(&arguments))
    }

    fn undo(&mut self, id: &str) -> Option<String> {
        self.call("undo_change", json!({"call_id": id}))
    }

    fn use_file_tools(&mut self, mark: &str) -> Option<String> {
        let folder = self.folder.clone();
        let new = format!("{folder}/{mark}.txt");
        self.call("write_file", json!({"path": new, "content": content(mark)}))?;
        let shared = json!({"path": "shared.txt", "content": content(mark)});
        self.call("write_file", shared)?;
        let edit = json!({"old_text": "<", "new_text": "<+", "replace_all": true});
        let edited = format!("{folder}/edited.txt");
        self.call("edit_file", json!({"path": edited, "edits": [edit]}))?;
        let moved = format!("{folder}/moved/{mark}.txt");
        self.call("move_file", json!({"source": new, "destination": moved}))
    }

    fn upload(&mut self, mark: &str) -> Option<String> {
        let route = format!("/v1/files/{}/uploaded.txt", self.folder);
        // Long enough to be streamed in many pieces.
        let body = content(&mark.repeat(20));
        self.send(self.agent.request(Method::PUT, &route).body(body))
    }

    fn run_commands(&mut self, mark: &str) -> Option<String> {
        let run = |command: &str| json!({"command": command, "cwd": self.folder});
        let rewrite = run(&format!(
            "sed -i 's/</<-/g' rewritten.txt && mkdir {mark} && cp edited.txt {mark}/copy"
        ));
        let remove = run("mv kept gone && rm -r gone");
        self.call("run_shell_command", rewrite)?;
        let removal = self.call("run_shell_command", remove)?;
        self.undo(&removal)
    }

    fn delete_and_undo(&mut self) -> Option<String> {
        let path = format!("{}/kept", self.folder);
        let deletion = self.call("delete_file", json!({"path": path, "recursive": true}))?;
        self.undo(&deletion)
    }

    /// Workers begin at different steps, so that each kind of work is under way at a crash.
    fn work(mut self, first_step: usize) -> Vec<String> {
        for step in first_step.. {
            let mark = format!("{}-{step}", self.folder);
            let done = match step % 4 {
                0 => self.use_file_tools(&mark),
                1 => self.upload(&mark),
                2 => self.run_commands(&mark),
                _ => self.delete_and_undo(),
            };
            if done.is_none() {
                break;
            }
        }
        self.acknowledged
    }
}

/// Gives the ids of the calls that were answered.
fn work_until_killed(booth: &Booth, agent: &Client, round: usize) -> Vec<String> {
    let answers = AtomicUsize::new(0);
    std::thread::scope(|threads| {
        let start = |number| {
            let worker = Worker {
                agent,
                folder: format!("worker{number}"),
                answers: &answers,
                acknowledged: Vec::new(),
            };
            threads.spawn(move || worker.work(round + number))
        };
        let workers: Vec<_> = (0..WORKERS).map(start).collect();
        wait_until("calls are answered", || {
            answers.load(Ordering::Relaxed) > round * 7 % 40
        });
        booth.signal(Signal::KILL);
        let ids = workers.into_iter().map(|worker| worker.join().unwrap());
        ids.flatten().collect()
    })
}

/// Gives the number of files that had to be moved away first, since a command was still writing them.
fn undo_session(booth: &Booth, session: &str) -> usize {
    let mut undone = report(booth, json!({"session": session}));
    let in_doubt: HashSet<_> = texts(&undone["conflicts"], "path")
        .into_iter()
        .map(str::to_owned)
        .collect();
    if !in_doubt.is_empty() {
        for path in &in_doubt {
            let name = path.rsplit('/').next().unwrap();
            let is_written_by_command = name.starts_with("sed") || name == "copy";
            assert!(is_written_by_command, "{undone}");
            std::fs::remove_file(booth.path(path)).unwrap();
        }
        undone = report(booth, json!({"session": session}));
    }
    assert_eq!(undone["conflicts"], json!([]), "{undone}");
    in_doubt.len()
}

fn outcomes_by_call(booth: &Booth) -> HashMap<String, Value> {
    let log = booth.operator.get("/v1/audit").text;
    let records = log.lines().map(|line| line.parse::<Value>().unwrap());
    let calls = records.filter(|record| record["kind"] == "call");
    let id_of = |call: &Value| call["call_id"].as_str().unwrap().to_owned();
    calls
        .map(|call| (id_of(&call), call["outcome"].clone()))
        .collect()
}

fn each_crash_leaves_whole_files_and_a_way_back(variant: Variant) {
    let setup = variant.for_work("");
    setup.write("shared.txt", content("shared"));
    for number in 0..WORKERS {
        for name in ["edited", "rewritten", "uploaded", "kept/a", "kept/deep/b"] {
            setup.write(&format!("worker{number}/{name}.txt"), content(name));
        }
    }
    let before = snapshot(&setup.path(""));
    let (mut booth, agent) = variant.start(setup);
    let mut acknowledged = Vec::new();
    let mut files_in_doubt = 0;
    // Each of the two tiers has half of the rounds.
    let rounds = size(8, 500);
    for round in 0..rounds {
        let session = format!("round-{round}");
        let agent = agent.at(&booth.url).header("X-Session-Id", &session);
        acknowledged.extend(work_until_killed(&booth, &agent, round));
        booth = booth.crash().start();
        // What a killed `cp` or `sed` was writing has another name.
        for (path, (_, bytes)) in snapshot(&booth.path("")) {
            if path.extension().is_some_and(|ending| ending == "txt") {
                assert_whole(&path, &bytes);
            }
        }
        files_in_doubt += undo_session(&booth, &session);
        let after = snapshot(&booth.path(""));
        let paths = before.keys().chain(after.keys());
        let differing = paths.filter(|path| before.get(*path) != after.get(*path));
        let differing: Vec<_> = differing.collect();
        assert!(differing.is_empty(), "round {round} left {differing:?}");
    }

    assert_eq!(booth.operator.get("/v1/audit/verify").body()["valid"], true);
    let outcomes = outcomes_by_call(&booth);
    for id in &acknowledged {
        assert_eq!(outcomes.get(id), Some(&json!("ok")), "{id}");
    }
    let interrupted = outcomes
        .values()
        .filter(|outcome| *outcome == "interrupted");
    let interrupted = interrupted.count();
    assert_ne!(interrupted, 0, "no crash met a call under way");
    println!(
        "{rounds} rounds: {} calls acknowledged, {interrupted} interrupted, \
         {files_in_doubt} half-written files of commands moved away",
        acknowledged.len()
    );
}
