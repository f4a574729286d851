//! The dock's tabs for the model's commands.

use super::{Chat, UNCONFINED, count_records};
use crate::support::*;

fn status(chat: &Chat, id: &Value, offset: &Value) -> Answer {
    let id = id.as_str().unwrap();
    chat.page.get(&format!(
        "/execute/{id}/status?wait=0&offset={offset}&tail=1000"
    ))
}

fn await_data(chat: &Chat, id: &Value, offset: &Value, wanted: &str) -> Value {
    eventually("the tab has the output", || {
        let read = status(chat, id, offset).body();
        (read["output"][0]["data"] == wanted).then_some(read)
    })
}

#[test]
fn a_short_command_gets_a_tab_whose_output_cannot_steer_the_page() {
    let (_booth, chat) = Chat::trusted(UNCONFINED);
    let command = r"printf '\033[31mred\033[0m\n\033]52;c;aGk=\007\033[6ntwo\n'; exit 3";
    chat.model_calls("run_shell_command", json!({"command": command}))
        .body();
    let tabs = chat.page.get("/execute").body();
    assert_eq!(
        tabs,
        json!([{"id": tabs[0]["id"], "command": command, "status": "done", "exit_code": 3}])
    );
    let read = status(&chat, &tabs[0]["id"], &json!(0)).body();
    assert_eq!(read["output"][0]["data"], "\x1b[31mred\x1b[0m\r\ntwo\r\n");
}

#[test]
fn a_tab_follows_a_job_and_takes_nothing_from_the_model() {
    let (_booth, chat) = Chat::trusted(UNCONFINED);
    let job = chat.model_starts("read -r line; echo one; read -r line; echo two; read -r line");
    let id = &job["job_id"];
    let_go_on(&chat.api, &job);
    let first = await_data(&chat, id, &json!(0), "one\r\n");
    assert_eq!(first["status"], "running");
    let_go_on(&chat.api, &job);
    await_data(&chat, id, &first["next_offset"], "two\r\n");
    stop_job(&chat.api, &job);
    assert_eq!(chat.page.get("/execute").body()[0]["status"], "killed");
}

#[test]
fn long_output_comes_as_its_last_lines() {
    let (_booth, chat) = Chat::trusted(UNCONFINED);
    let job = chat.model_starts("seq 300000");
    await_end(&chat.api, &job["job_id"]);
    let read = status(&chat, &job["job_id"], &json!(0)).body();
    let data = read["output"][0]["data"].as_str().unwrap();
    assert_eq!(data.lines().next(), Some("299001"));
    assert_eq!(data.lines().count(), 1000);
    assert_eq!(read["truncated"], true);
}

#[test]
fn another_chat_has_other_tabs() {
    let (booth, chat) = Chat::trusted(UNCONFINED);
    let job = chat.model_starts("echo mine");
    let other = Chat::of(&booth, &Client::new(&booth.url, &chat.api.secret), "chat-2");
    assert_eq!(other.page.get("/execute").body(), json!([]));
    let read = status(&other, &job["job_id"], &json!(0));
    assert_has(read.refused(404, "not_found"), "no such command");
}

#[test]
fn polling_fills_no_log_and_trips_no_guard() {
    let limits = "limits = { calls_per_minute = 10, repeat_limit = 3 }";
    let (booth, chat) = Chat::trusted(&format!("{UNCONFINED}\n{limits}"));
    let job = chat.model_starts("read -r line");
    let before = count_records(&booth);
    for _ in 0..100 {
        chat.page.get("/execute").body();
        chat.page.get("/ports").body();
        status(&chat, &job["job_id"], &json!(0)).body();
    }
    assert_eq!(count_records(&booth), before);
    chat.model_calls("list_files", json!({})).body();
}
