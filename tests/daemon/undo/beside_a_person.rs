//! Random runs of an agent's changes, a person's edits, evictions, restarts and partial undos.
//!
//! Each line that the person writes is unique, so it can be followed wherever it goes.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Write;
use std::path::Path;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use rustix::fs::FileType;

use super::*;

#[derive(Clone, Debug)]
enum Event {
    Agent(&'static str, Value),
    PersonWrites(String),
    PersonAppends(String),
    PersonDeletes(String),
    Eviction,
    Restart,
    UndoCall(Index),
    UndoPath(String),
    UndoAll {
        skip_conflicts: bool,
    },
    /// Undoes the conversation, and then that undo.
    UndoAndRedo,
}

fn path() -> impl Strategy<Value = String> {
    select(vec!["a", "b", "c", "d", "d/a", "d/b", "e", "e/a", "d/e/a"]).prop_map(str::to_owned)
}

fn event() -> impl Strategy<Value = Event> {
    let written = (path(), "[xy]{0,3}\n", select(vec!["overwrite", "append"]));
    prop_oneof![
        24 => written.prop_map(|(path, content, mode)| {
            Event::Agent("write_file", json!({"path": path, "content": content, "mode": mode}))
        }),
        16 => (path(), path()).prop_map(|(source, destination)| {
            Event::Agent("move_file", json!({"source": source, "destination": destination}))
        }),
        10 => path().prop_map(|path| {
            Event::Agent("delete_file", json!({"path": path, "recursive": true}))
        }),
        6 => path().prop_map(Event::PersonWrites),
        6 => path().prop_map(Event::PersonAppends),
        2 => path().prop_map(Event::PersonDeletes),
        1 => Just(Event::Eviction),
        1 => Just(Event::Restart),
        8 => any::<Index>().prop_map(Event::UndoCall),
        8 => path().prop_map(Event::UndoPath),
        3 => any::<bool>().prop_map(|skip_conflicts| Event::UndoAll { skip_conflicts }),
        3 => Just(Event::UndoAndRedo),
    ]
}

fn persons_lines(tree: &Tree) -> BTreeSet<String> {
    let lines = tree
        .values()
        .flat_map(|(_, content)| str::from_utf8(content).unwrap().lines());
    lines
        .filter(|line| line.starts_with("person"))
        .map(str::to_owned)
        .collect()
}

#[derive(Debug, Default)]
struct Tally {
    steps: usize,
    conflicts: usize,
    losses: usize,
}

struct World {
    booth: Option<Booth>,
    agent: Client,
    /// The name of this run's folder and of its conversation.
    run: String,
    lines_written: usize,
    /// The calls that changed something, and whether each is an undo.
    calls: Vec<(String, bool)>,
    /// The person's lines that a call has taken off the disk.
    owed: BTreeSet<String>,
    /// For each line, the calls that ever took it away: an agent's change, and its redos.
    taken_by: BTreeMap<String, Vec<String>>,
    tally: Tally,
}

impl World {
    fn booth(&self) -> &Booth {
        self.booth.as_ref().unwrap()
    }

    fn tree(&self) -> Tree {
        snapshot(&self.booth().path(&self.run))
    }

    fn within_run(&self, client: &Client) -> Client {
        let client = client
            .at(&self.booth().url)
            .header("X-Session-Id", &self.run);
        client.header("Toolbooth-Working-Directory", &self.run)
    }

    fn play(&mut self, events: Vec<Event>) {
        self.run = format!("run{}", self.lines_written);
        self.calls.clear();
        self.owed.clear();
        for path in ["a", "b", "d/a", "d/e/a"] {
            self.person_writes(path, false);
        }
        for event in events {
            self.happen(event);
        }
        let last = self.undo(json!({"skip_conflicts": true}), false).unwrap();
        let named = [
            texts(&last["conflicts"], "call_id"),
            texts(&last["not_undoable"], "call_id"),
        ];
        for line in &self.owed {
            let is_named = |call: &String| named.concat().contains(&call.as_str());
            assert!(
                self.taken_by[line].iter().any(is_named),
                "{line:?} is lost unnamed: {last}"
            );
        }
    }

    fn happen(&mut self, event: Event) {
        match event {
            Event::Agent(tool, arguments) => {
                let before = self.tree();
                let answer = self.within_run(&self.agent).call(tool, arguments);
                if let Some(id) = answer.json["output"]["call_id"].as_str() {
                    self.note_call(id, false, &before);
                }
            }
            Event::PersonWrites(path) => self.person_writes(&path, false),
            Event::PersonAppends(path) => self.person_writes(&path, true),
            Event::PersonDeletes(path) => {
                drop(fs::remove_file(self.booth().path(&self.run).join(path)));
            }
            Event::Eviction => {
                self.booth().write("ballast", vec![0; 1_048_000]);
                delete(&self.agent.at(&self.booth().url), "ballast");
            }
            Event::Restart => self.booth = self.booth.take().map(Booth::restart),
            Event::UndoCall(_) if self.calls.is_empty() => {}
            Event::UndoCall(index) => {
                let (id, is_redo) = index.get(&self.calls).clone();
                self.undo(json!({"call_id": id}), is_redo);
            }
            Event::UndoPath(path) => {
                self.undo(json!({"paths": [path], "skip_conflicts": true}), false);
            }
            Event::UndoAll { skip_conflicts } => {
                self.undo(json!({"skip_conflicts": skip_conflicts}), false);
            }
            Event::UndoAndRedo => {
                let before = self.tree();
                let undone = self.undo(json!({"skip_conflicts": true}), false).unwrap();
                if undone["steps"] != json!([]) {
                    self.undo(json!({"call_id": undone["call_id"]}), true);
                }
                assert_eq!(self.tree(), before);
            }
        }
    }

    /// Nothing happens where a folder or a file is in the way.
    fn person_writes(&mut self, path: &str, appends: bool) {
        let path = self.booth().path(&self.run).join(path);
        drop(fs::create_dir_all(path.parent().unwrap()));
        let mut options = fs::File::options();
        options
            .create(true)
            .write(true)
            .append(appends)
            .truncate(!appends);
        if let Ok(mut file) = options.open(path) {
            self.lines_written += 1;
            writeln!(file, "person {}", self.lines_written).unwrap();
        }
    }

    fn note_call(&mut self, id: &str, is_undo: bool, before: &Tree) {
        self.calls.push((id.to_owned(), is_undo));
        let present = persons_lines(&self.tree());
        self.owed.retain(|line| !present.contains(line));
        for line in persons_lines(before).difference(&present) {
            self.owed.insert(line.clone());
            self.taken_by
                .entry(line.clone())
                .or_default()
                .push(id.to_owned());
        }
    }

    /// `None` for a path that no call changed. Only a redo may take a person's line away again.
    fn undo(&mut self, mut request: Value, is_redo: bool) -> Option<Value> {
        let operator = self.within_run(&self.booth().operator);
        let before = self.tree();
        request["session"] = self.run.as_str().into();
        request["dry_run"] = true.into();
        let preview = operator.post("/v1/undo", request.clone());
        assert_eq!(self.tree(), before, "a dry run changed something");
        if preview.status == 404 && request["paths"].is_array() {
            return None;
        }
        let preview = preview.body();
        request["dry_run"] = false.into();
        request["expected_plan"] = preview["plan"].clone();
        let undone = operator.post("/v1/undo", request).body();
        assert_eq!(undone["steps"], preview["steps"]);

        let after = self.tree();
        assert_report_matches(&undone, &before, &after);
        if !is_redo {
            let lost = &persons_lines(&before) - &persons_lines(&after);
            assert_eq!(lost, BTreeSet::new(), "{undone}");
        }
        self.note_call(undone["call_id"].as_str().unwrap(), true, &before);
        self.tally.steps += texts(&undone["steps"], "path").len();
        self.tally.conflicts += texts(&undone["conflicts"], "path").len();
        self.tally.losses += undone["not_undoable"]
            .to_string()
            .matches("max_size_mb")
            .count();
        Some(undone)
    }
}

/// Each step is true, and each file that differs has a step.
#[track_caller]
fn assert_report_matches(undone: &Value, before: &Tree, after: &Tree) {
    let mut named = Vec::new();
    let mut moved = Vec::new();
    for step in undone["steps"].as_array().unwrap() {
        let path = Path::new(step["path"].as_str().unwrap());
        let from = Path::new(step["from"].as_str().unwrap_or_default());
        let is_true = match step["action"].as_str().unwrap() {
            "restored" => after.contains_key(path),
            "removed" => before.contains_key(path) && !after.contains_key(path),
            _ => before.contains_key(from) && after.contains_key(path),
        };
        assert!(is_true, "{step} is untrue of {before:?} and {after:?}");
        named.push(path);
        if step["action"] == "moved_back" {
            moved.extend([path, from]);
        }
    }
    for path in before.keys().chain(after.keys()) {
        let was_file = before
            .get(path)
            .is_some_and(|(mode, _)| FileType::from_raw_mode(*mode).is_file());
        // A folder goes unnamed when something in it is named.
        let is_named = |named: &&Path| named == path || (!was_file && named.starts_with(path));
        let is_explained = before.get(path) == after.get(path)
            || named.iter().chain(&moved).any(is_named)
            || moved.iter().any(|folder| path.starts_with(folder));
        assert!(is_explained, "{path:?} changed, and is not in {undone}");
    }
}

#[test]
fn the_persons_lines_are_never_lost_and_each_report_matches_the_disk() {
    let (booth, agent) = Booth::trusting(&format!("{NO_RATE_LIMITS}\nundo.max_size_mb = 1"));
    let world = RefCell::new(World {
        booth: Some(booth),
        agent,
        run: String::new(),
        lines_written: 0,
        calls: Vec::new(),
        owed: BTreeSet::new(),
        taken_by: BTreeMap::new(),
        tally: Tally::default(),
    });
    let runs = size(50, 2000);
    let play = |events| {
        world.borrow_mut().play(events);
        Ok(())
    };
    seeded(runs as u32)
        .run(&prop::collection::vec(event(), 1..40), play)
        .unwrap();
    let tally = &world.borrow().tally;
    assert!(tally.steps > 100, "{tally:?}");
    assert!(tally.conflicts > 10, "{tally:?}");
    assert!(tally.losses > 0, "{tally:?}");
}
