//! The journal, and undo in the API, the command line and `undo_change`.

mod basics;
mod beside_a_person;
mod commands;
mod crashes;
mod crashes_under_load;
mod journal;
mod out_of_order;
mod reports;
mod watchers;
mod workspaces;

use crate::support::*;

/// A daemon, and an agent that works unasked in the conversation `s`.
pub fn conversation(settings: &str) -> (Booth, Client) {
    let (booth, agent) = Booth::trusting(&format!("{NO_RATE_LIMITS}\n{settings}"));
    (booth, agent.header("X-Session-Id", "s"))
}

/// Gives the call's id.
#[track_caller]
fn change(agent: &Client, tool: &str, arguments: Value) -> String {
    let output = agent.run(tool, arguments);
    output["call_id"].as_str().unwrap().to_owned()
}

#[track_caller]
pub fn write(agent: &Client, path: &str, content: &str) -> String {
    change(
        agent,
        "write_file",
        json!({"path": path, "content": content}),
    )
}

#[track_caller]
pub fn append(agent: &Client, path: &str, content: &str) -> String {
    let arguments = json!({"path": path, "content": content, "mode": "append"});
    change(agent, "write_file", arguments)
}

#[track_caller]
pub fn delete(agent: &Client, path: &str) -> String {
    change(
        agent,
        "delete_file",
        json!({"path": path, "recursive": true}),
    )
}

#[track_caller]
pub fn rename(agent: &Client, source: &str, destination: &str) -> String {
    change(
        agent,
        "move_file",
        json!({"source": source, "destination": destination}),
    )
}

pub fn undo(agent: &Client, id: &str) -> Answer {
    agent.call("undo_change", json!({"call_id": id}))
}

/// The operator's undo, which must be answered with a report.
#[track_caller]
pub fn report(booth: &Booth, request: Value) -> Value {
    booth.operator.post("/v1/undo", request).body()
}
