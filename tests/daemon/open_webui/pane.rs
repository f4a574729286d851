//! The person and the model share one key. `pane` trusts the person's routes alone.

use super::{Chat, UNCONFINED};
use crate::support::*;

fn changes_in_sidebar(chat: &Chat) -> [Answer; 5] {
    [
        chat.upload(&chat.home, "a.txt", "edited"),
        chat.upload(&chat.home, "new.txt", "new"),
        chat.page.post("/files/mkdir", json!({"path": "folder"})),
        chat.rename("b.txt", "renamed.txt"),
        chat.delete("c.txt"),
    ]
}

fn with_files(booth: &Booth) -> Tree {
    for name in ["a.txt", "b.txt", "c.txt"] {
        booth.write(name, "mine\n");
    }
    snapshot(&booth.path(""))
}

#[test]
fn a_token_without_pane_changes_nothing_unasked() {
    let booth = Booth::with(UNCONFINED);
    let before = with_files(&booth);
    let chat = Chat::of(&booth, &booth.agent, "chat-1");
    let asked = changes_in_sidebar(&chat);
    for answer in &asked {
        let link = answer.json["approval_url"].as_str().unwrap();
        assert_has(
            answer.refused(403, "approval_required"),
            &format!("Decide at {link}"),
        );
    }
    let shell = chat.page.post("/api/terminals", json!({}));
    assert_has(shell.refused(403, "tool_not_allowed"), "--pane");
    let request = chat.page.post("/proxy/3000/delete-all", json!({}));
    assert_has(
        request.refused(403, "tool_not_allowed"),
        "needs a token with pane",
    );
    assert_eq!(snapshot(&booth.path("")), before);

    for answer in &asked {
        booth.approve(&answer.approval_id());
    }
    assert_eq!(
        changes_in_sidebar(&chat).map(|answer| answer.status),
        [200; 5]
    );
    assert_eq!(booth.text("a.txt"), "edited");
}

#[test]
fn with_pane_the_models_tools_ask_as_usual() {
    let (booth, chat) = Chat::start(UNCONFINED);
    let before = with_files(&booth);
    for (tool, arguments) in [
        ("write_file", json!({"path": "a.txt", "content": "x"})),
        ("delete_file", json!({"path": "a.txt"})),
        ("run_shell_command", json!({"command": "rm a.txt"})),
    ] {
        chat.model_calls(tool, arguments.clone()).approval_id();
        chat.api.call(tool, arguments).approval_id();
    }
    assert_eq!(snapshot(&booth.path("")), before);
}

#[test]
fn a_model_gets_a_link_for_the_person_that_holds_no_credential() {
    let (booth, chat) = Chat::start("");
    let arguments = json!({"path": "a.txt", "content": "x"});
    let asked = chat.model_calls("write_file", arguments.clone());
    let link = asked.json["approval_url"].as_str().unwrap();
    assert_has(link, &asked.approval_id());
    assert_lacks(link, "tb_");
    assert_has(
        &asked.json["detail"],
        &format!("Give the user this link to decide: {link}"),
    );
    booth.approve(&asked.approval_id());
    chat.model_calls("write_file", arguments).body();
}

#[test]
fn a_model_cannot_spend_an_approval_of_the_persons() {
    let booth = Booth::start();
    booth.write("a.txt", "mine\n");
    let chat = Chat::of(&booth, &booth.agent, "chat-1");
    let id = chat.delete("a.txt").approval_id();
    booth.approve(&id);
    let resumed = chat.model_calls("resume_call", json!({"approval_id": id}));
    assert_has(
        resumed.refused(422, "invalid_arguments"),
        "the user's own action",
    );
    chat.model_calls("delete_file", json!({"path": "a.txt", "recursive": false}))
        .approval_id();
    assert!(booth.has("a.txt"));
}

#[test]
fn no_tool_reaches_the_persons_routes_even_with_the_key() {
    let (booth, chat) = Chat::trusted("");
    booth.write("a.txt", "mine\n");
    let request = json!({
        "url": format!("{}/open-webui/files/delete?path=a.txt", booth.url),
        "method": "DELETE",
        "headers": [{"name": "Authorization", "value": format!("Bearer {}", chat.api.secret)}],
    });
    chat.model_calls("http_fetch", request)
        .refused(403, "access_denied");
    let by_name = chat.model_calls("..%2Ffiles%2Fmkdir", json!({"path": "folder"}));
    by_name.refused(404, "unknown_tool");
    let by_argument = chat.model_calls(
        "write_file",
        json!({"path": "folder", "action": "make_folder"}),
    );
    assert_has(by_argument.refused(422, "invalid_arguments"), "action");
    assert_eq!(names_below(&booth.path("")), ["a.txt"]);
}

#[test]
fn a_change_that_is_too_large_to_undo_asks_even_with_pane() {
    let (booth, chat) = Chat::start("undo.max_change_mb = 1");
    booth.write("large.bin", vec![7; 3 << 20]);
    chat.delete("large.bin").approval_id();
    assert!(booth.has("large.bin"));
}

#[test]
fn a_pause_stops_the_sidebar_too() {
    let (booth, chat) = Chat::start("");
    let before = with_files(&booth);
    booth
        .operator
        .patch("/v1/policy", json!({"paused": true}))
        .body();
    for answer in changes_in_sidebar(&chat) {
        assert_has(answer.refused(403, "tool_not_allowed"), "paused");
    }
    assert_eq!(snapshot(&booth.path("")), before);
}

#[test]
fn pane_and_per_user_outlast_a_restart() {
    let booth = Booth::start();
    booth.cli(&["token", "create", "webui", "--pane", "--per-user"]);
    let booth = booth.restart();
    let tokens = booth.operator.get("/v1/tokens").body()["tokens"].take();
    let token = tokens
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["name"] == "webui")
        .unwrap();
    assert_eq!([&token["pane"], &token["per_user"]], [true, true]);
}

#[test]
fn no_route_answers_without_a_key() {
    let booth = Booth::start();
    let stranger = Client::new(&format!("{}/open-webui", booth.url), "");
    let reads = "api/config openapi.json system skills skills/read files/cwd files/list files/search \
                 files/glob files/matches files/read files/view files/serve/a ports proxy/1 proxy/1/ \
                 proxy/1/a execute execute/a/status";
    let writes = "tools/list_files files/cwd files/compare files/archive files/upload files/mkdir \
                  files/move api/terminals";
    for route in reads.split(' ') {
        stranger
            .get(&format!("/{route}"))
            .refused(401, "unauthenticated");
    }
    for route in writes.split(' ') {
        stranger
            .post(&format!("/{route}"), json!({}))
            .refused(401, "unauthenticated");
    }
    for route in ["/files/delete", "/api/terminals/a"] {
        stranger.delete(route).refused(401, "unauthenticated");
    }
}

in_every_variant!(a_command_does_not_reach_the_persons_routes);

fn a_command_does_not_reach_the_persons_routes(variant: Variant) {
    let (booth, _) = variant.start(variant.for_work(""));
    let key = booth.token(json!({"name": "webui", "pane": true, "interactive": true}));
    let chat = Chat::of(&booth, &key, "chat-1");
    booth.write(
        "header.txt",
        format!("Authorization: Bearer {}", key.secret),
    );
    let command = format!(
        r#"curl -sSf -H @header.txt -d '{{"path": "made"}}' {}/open-webui/files/mkdir"#,
        booth.url
    );
    for (network, options) in [("none", ""), ("hosts", ""), ("hosts", "--noproxy ''")] {
        let arguments = json!({"command": format!("{command} {options}"), "network": network});
        let reply = chat.model_calls("run_shell_command", arguments).body();
        assert_has(&finished(&chat.api, reply)["stderr"], "curl: (");
        assert!(!booth.has("made"));
    }
    // The same line works from outside the sandbox.
    booth.person(&command);
    assert!(booth.has("made"));
}
