//! What the model is offered and told.

use super::{Chat, UNCONFINED, count_records, pane_token};
use crate::support::*;

/// Each operation's name, with its path.
fn operations(document: &Value) -> std::collections::BTreeMap<&str, &str> {
    let paths = document["paths"].as_object().unwrap().iter();
    paths
        .map(|(path, item)| (item["post"]["operationId"].as_str().unwrap(), path.as_str()))
        .collect()
}

#[test]
fn the_document_has_only_the_models_tools_under_the_names_that_move_the_sidebar() {
    let (_booth, chat) = Chat::start(UNCONFINED);
    let document = chat.page.get("/openapi.json").body();
    let offered = operations(&document);
    assert_eq!(offered["run_command"], "/tools/run_shell_command");
    assert_eq!(offered["replace_file_content"], "/tools/edit_file");

    let mut tools = chat.api.tool_names();
    tools.extend(
        [
            "display_file",
            "read_user_terminal",
            "send_user_terminal_input",
        ]
        .map(str::to_owned),
    );
    tools.sort();
    let mut called: Vec<_> = offered
        .values()
        .map(|path| path.strip_prefix("/tools/").unwrap())
        .collect();
    called.sort_unstable();
    assert_eq!(called, tools);
}

#[test]
fn other_connections_get_none_of_the_three_new_tools() {
    let (booth, chat) = Chat::start(UNCONFINED);
    booth.write("dot.png", png());
    let plain = chat.api.get("/openapi.json").text;
    for tool in [
        "display_file",
        "read_user_terminal",
        "send_user_terminal_input",
    ] {
        assert_lacks(&plain, tool);
        let detail = chat
            .api
            .call(tool, json!({"path": "dot.png"}))
            .refused(403, "tool_not_allowed");
        assert_has(detail, "only on Open WebUI's terminal connection");
    }
}

#[test]
fn a_declared_tool_keeps_its_name() {
    let declared = |name| {
        format!(
            "[[custom_tools]]\nname = '{name}'\ndescription = 'Mine.'\nargv = ['echo', 'mine']\napproval = 'never'\n"
        )
    };
    let (_booth, chat) = Chat::start(&format!(
        "{UNCONFINED}\n{}{}",
        declared("run_command"),
        declared("display_file")
    ));
    let document = chat.page.get("/openapi.json").body();
    assert_eq!(operations(&document)["run_command"], "/tools/run_command");
    assert_eq!(
        operations(&document)["run_shell_command"],
        "/tools/run_shell_command"
    );
    assert_eq!(chat.api.run("display_file", json!({}))["stdout"], "mine\n");
}

#[test]
fn the_system_prompt_explains_approvals_hosts_and_undo_in_the_tokens_mode() {
    let (booth, chat) = Chat::start("");
    let prompt = || chat.page.get("/system").body()["prompt"].take();
    for word in [
        "approval_url",
        "hosts",
        "undo_change",
        "Changes and most commands need approval",
    ] {
        assert_has(prompt(), word);
    }
    booth.cli(&["mode", "auto", "--yes"]);
    assert_has(prompt(), "can be undone runs at once");
}

#[test]
fn relative_paths_follow_the_sidebar_of_each_chat() {
    let (booth, chat) = Chat::trusted(UNCONFINED);
    booth.write("project/a.txt", "");
    let other = Chat::of(&booth, &booth.token(json!({"name": "other"})), "chat-1");
    let moved = chat
        .page
        .post("/files/cwd", json!({"path": chat.path("project/")}))
        .body();
    assert_eq!(moved["cwd"], chat.path("project"));

    let written = chat
        .model_calls("write_file", json!({"path": "b.txt", "content": "b"}))
        .body();
    assert_eq!(written["path"], chat.path("project/b.txt"));
    let ran = chat
        .model_calls("run_shell_command", json!({"command": "ls"}))
        .body();
    assert_eq!(ran["stdout"], "a.txt\nb.txt\n");
    assert_eq!(ran["cwd"], chat.path("project"));

    let next = Chat::of(&booth, &Client::new(&booth.url, &chat.api.secret), "chat-2");
    for elsewhere in [next, other] {
        assert_eq!(elsewhere.page.get("/files/cwd").body()["cwd"], chat.home);
    }
}

#[test]
fn an_approved_call_runs_where_it_was_asked_although_the_person_has_browsed_since() {
    let (booth, chat) = Chat::start("");
    booth.write("other/b.txt", "");
    let write = || chat.model_calls("write_file", json!({"path": "a.txt", "content": "a"}));
    booth.approve(&write().approval_id());
    chat.browse("other");
    let written = write().body();
    assert_eq!(written["path"], chat.path("a.txt"));
    assert_eq!(written["cwd"], chat.path("other"));

    booth.approve(&write().approval_id());
    assert_eq!(write().body()["path"], chat.path("other/a.txt"));
}

#[test]
fn a_reply_says_where_its_paths_start_if_that_is_not_the_sidebars_folder() {
    let (booth, chat) = Chat::start("");
    for folder in ["first", "second"] {
        booth.write(&format!("{folder}/one.txt"), "");
        booth.write(&format!("{folder}/two.txt"), "");
    }
    let delete = |path| chat.model_calls("delete_file", json!({"path": path}));
    chat.browse("first");
    let repeated = delete("one.txt").approval_id();
    let resumed = delete("two.txt").approval_id();
    booth.approve(&repeated);
    booth.approve(&resumed);
    chat.browse("second");

    let resume = json!({"approval_id": resumed});
    for reply in [delete("one.txt"), chat.model_calls("resume_call", resume)] {
        let reply = reply.body();
        assert_eq!(reply["cwd"], chat.path("second"));
        assert_has(&reply["cwd_note"], &chat.path("first"));
    }
    let listed = chat.model_calls("list_files", json!({})).body();
    assert_eq!(texts(&listed["entries"], "path"), ["one.txt", "two.txt"]);
    assert_eq!(listed["cwd_note"], Value::Null);
}

/// A command that saves a page, from a host that needs approval. The sidebar shows `first`.
fn with_download(mode: &str) -> (Booth, Chat, FakeServer, Value) {
    let site = FakeServer::start(axum::Router::new().fallback(async || "fetched"));
    let host = site.url.strip_prefix("http://").unwrap();
    let (booth, chat) = Chat::start(&format!(
        "approvals.mode = '{mode}'\ncommands.sandbox = 'bubblewrap'\nweb.allow_private_hosts = ['{host}']"
    ));
    booth.write("first/page", "mine");
    booth.write("second/page", "mine");
    chat.browse("first");
    let command = format!("curl -sf --noproxy '' -o page {}", site.url);
    let arguments = json!({"command": command, "network": "hosts"});
    (booth, chat, site, arguments)
}

/// Gives the approval that the command's host waits for. The model is told nothing of its end.
fn await_blocked_host(chat: &Chat, reply: Value) -> String {
    let ended = finished(&chat.api, reply);
    let approval_id = &ended["blocked_hosts"][0]["approval_id"];
    approval_id.as_str().unwrap().to_owned()
}

#[track_caller]
fn assert_is_repeated_in_first(booth: &Booth, chat: &Chat, arguments: &Value) {
    chat.browse("second");
    let repeated = chat.model_calls("run_shell_command", arguments.clone());
    let ended = finished(&chat.api, repeated.body());
    assert_eq!(ended["exit_code"], 0, "{ended}");
    assert_eq!(booth.text("first/page"), "fetched");
    assert_eq!(booth.text("second/page"), "mine");
}

#[test]
#[ignore = "needs bubblewrap and curl"]
fn a_command_whose_host_was_allowed_since_is_repeated_where_it_was_asked() {
    let (booth, chat, _site, arguments) = with_download("auto");
    let run = || chat.model_calls("run_shell_command", arguments.clone());
    let id = await_blocked_host(&chat, run().body());
    booth.cli(&["approve", "--always", &id]);
    assert_is_repeated_in_first(&booth, &chat, &arguments);

    run().body();
    assert_eq!(booth.text("second/page"), "fetched");
}

#[test]
#[ignore = "needs bubblewrap and curl"]
fn a_job_whose_host_was_allowed_since_is_repeated_where_it_was_asked() {
    let (booth, chat, _site, mut arguments) = with_download("auto");
    let command = arguments["command"].as_str().unwrap();
    arguments["command"] = format!("until [ -e ../go ]; do sleep 0.05; done; {command}").into();
    arguments["background"] = true.into();
    let job = chat.model_calls("run_shell_command", arguments.clone());
    booth.write("go", "");
    booth.approve(&await_blocked_host(&chat, job.body()));
    assert_is_repeated_in_first(&booth, &chat, &arguments);
}

#[test]
#[ignore = "needs bubblewrap and curl"]
fn a_resumed_command_whose_host_was_allowed_since_is_repeated_where_it_was_asked() {
    let (booth, chat, _site, arguments) = with_download("ask");
    let asked = chat.model_calls("run_shell_command", arguments.clone());
    let id = asked.approval_id();
    booth.cli(&["approve", "--always", &id]);
    // A resumed command's connection is held for as long as its caller waits.
    let impatient = chat.page.header("Prefer", "wait=3");
    let resumed = impatient.post("/tools/resume_call", json!({"approval_id": id}));
    booth.approve(&await_blocked_host(&chat, resumed.body()));
    assert_is_repeated_in_first(&booth, &chat, &arguments);
}

#[test]
#[ignore = "needs bubblewrap and curl"]
fn a_command_follows_the_sidebar_unless_it_failed_and_its_host_was_allowed() {
    for (exit_code, decision) in [(0, Some("approve")), (1, Some("deny")), (1, None)] {
        let (booth, chat, _site, mut arguments) = with_download("auto");
        let command = arguments["command"].as_str().unwrap();
        arguments["command"] = format!("{command}; pwd; exit {exit_code}").into();
        let run = || chat.model_calls("run_shell_command", arguments.clone());
        let id = await_blocked_host(&chat, run().body());
        if let Some(decision) = decision {
            booth.cli(&[decision, &id]);
        }
        chat.browse("second");
        let folder = format!("{}\n", chat.path("second"));
        assert_eq!(run().body()["stdout"], folder, "{exit_code}, {decision:?}");
    }
}

#[test]
fn a_new_chat_starts_where_the_person_browsed_before_it_had_an_id() {
    let booth = Booth::start();
    booth.write("project/a.txt", "");
    let key = pane_token(&booth);
    key.post("/open-webui/files/cwd", json!({"path": "project"}))
        .body();
    let chat = Chat::of(&booth, &key, "chat-1");
    assert_eq!(
        chat.page.get("/files/cwd").body()["cwd"],
        chat.path("project")
    );
}

#[test]
fn a_folder_that_is_gone_gives_way_to_the_one_above() {
    let (booth, chat) = Chat::start("");
    booth.write("project/old/a.txt", "");
    chat.browse("project/old");
    booth.person("rm -r project/old");
    assert_eq!(
        chat.page.get("/files/cwd").body()["cwd"],
        chat.path("project")
    );
}

#[test]
fn display_file_puts_media_in_the_chat_and_the_rest_in_the_viewer() {
    let (booth, chat) = Chat::start("");
    booth.write("dot.png", png());
    booth.write("a.pdf", "");
    let display = |arguments| chat.model_calls("display_file", arguments).body();
    let picture = display(json!({"path": "dot.png"}));
    assert_eq!(picture["path"], chat.path("dot.png"));
    assert_eq!([&picture["exists"], &picture["displayed"]], [true, true]);
    assert_eq!(
        display(json!({"path": "a.pdf", "page": 2}))["displayed"],
        Value::Null
    );
    let missing = display(json!({"path": "dots.png"}));
    assert_eq!(missing["exists"], false);
    assert_has(&missing["note"], "dots.png");
}

#[test]
fn a_turn_with_no_instructions_or_skills_leaves_no_record() {
    let (booth, chat) = Chat::start("");
    let before = count_records(&booth);
    assert_eq!(chat.page.get("/skills").body(), json!([]));
    chat.read(&chat.path("AGENTS.md")).refused(404, "not_found");
    chat.page.get("/system").body();
    assert_eq!(count_records(&booth), before);
}

#[test]
fn instructions_and_skills_are_served() {
    let (booth, chat) = Chat::start("");
    booth.write("AGENTS.md", "Be brief.\n");
    let skill = "---\r\nname: sales report\r\ndescription: >\r\n  Sum the\r\n  sheets.\r\n---\r\nRun sum.py.\r\n";
    booth.write(".agents/skills/sales/SKILL.md", format!("\u{feff}{skill}"));
    booth.write(".agents/skills/sales/scripts/sum.py", "");
    booth.write(".agents/skills/sales/id_rsa", "");
    booth.write(".claude/skills/later/SKILL.md", skill);
    booth.write(".claude/skills/broken/SKILL.md", "No front matter.");
    let long_name = skill.replace("sales report", &"x".repeat(257));
    booth.write(".claude/skills/long/SKILL.md", long_name);

    assert_eq!(
        chat.read(&chat.path("AGENTS.md")).body()["content"],
        "Be brief.\n"
    );
    let skills = chat.page.get("/skills").body();
    assert_eq!(texts(&skills, "id"), ["terminal:sales%20report"]);
    assert_eq!(skills[0]["description"], "Sum the sheets.");
    assert_eq!(
        skills[0]["location"],
        chat.path(".agents/skills/sales/SKILL.md")
    );
    let read = chat.get("/skills/read", &[("name", "sales report")]).body();
    assert_has(&read["content"], "Run sum.py.");
    assert_eq!(read["resources"], json!(["scripts/sum.py"]));
    let unknown = chat.get("/skills/read", &[("name", "broken")]);
    assert_has(unknown.refused(404, "not_found"), "no skill");
}

#[test]
fn a_page_of_any_origin_can_download_a_media_link() {
    let (booth, agent) = Booth::trusting("");
    booth.write("dot.png", png());
    let published = agent.run("publish_media_to_chat", json!({"paths": ["dot.png"]}));
    let browser = Client::new("", "").header("Origin", "http://localhost:3000");
    let answer = browser.get(published["media"][0]["url"].as_str().unwrap());
    assert_eq!(answer.bytes, png());
    assert_eq!(answer.headers["access-control-allow-origin"], "*");
}
