//! The person's own shell.

use super::socket::{Socket, open_shell, open_unconfined_shell};
use super::{Chat, UNCONFINED, pane_token, undo_chat};
use crate::support::*;

fn with_shell() -> (Booth, Chat, Socket) {
    let (booth, chat) = Chat::trusted(UNCONFINED);
    let id = open_unconfined_shell(&booth, &chat);
    let mut socket = Socket::attach(&booth, &chat, &id);
    socket.run("true");
    (booth, chat, socket)
}

fn count_running(booth: &Booth) -> usize {
    let jobs = booth.operator.get("/v1/jobs").body()["jobs"].take();
    jobs.as_array()
        .unwrap()
        .iter()
        .filter(|job| job["running"] == true)
        .count()
}

#[test]
fn a_socket_with_no_valid_key_gets_nothing() {
    let (booth, chat) = Chat::start(UNCONFINED);
    let id = open_unconfined_shell(&booth, &chat);
    let revoked = booth.token(json!({"name": "revoked", "pane": true}));
    booth.cli(&["token", "revoke", "revoked"]);
    let bearer = format!("Bearer {}", chat.api.secret);
    let headers = [
        ("Authorization", bearer.as_str()),
        ("X-Session-Id", "chat-1"),
    ];

    for id in [id.as_str(), "no-such-shell"] {
        for key in ["", "tb_wrong", &revoked.secret] {
            let mut socket = Socket::connect(&booth, id, &headers);
            socket.sign_in(key, "chat-1");
            socket.assert_gets_only(4001);
        }
        let mut socket = Socket::connect(&booth, id, &headers);
        socket.press("touch intruded\r");
        socket.assert_gets_only(4001);
    }
    let mut owner = Socket::attach(&booth, &chat, &id);
    assert_lacks(owner.run("ls"), "intruded");
}

#[test]
fn a_socket_that_stays_silent_is_closed() {
    let booth = Booth::start();
    Socket::connect(&booth, "any", &[]).assert_gets_only(4001);
}

#[test]
fn a_shell_is_for_its_token_its_chat_and_one_socket() {
    let (booth, chat) = Chat::start(UNCONFINED);
    let id = open_unconfined_shell(&booth, &chat);
    let other = booth.token(json!({"name": "other", "pane": true}));
    for (key, chat_id) in [(&other.secret, "chat-1"), (&chat.api.secret, "chat-2")] {
        let mut socket = Socket::connect(&booth, &id, &[]);
        socket.sign_in(key, chat_id);
        socket.assert_gets_only(4004);
    }
    let mut first = Socket::attach(&booth, &chat, &id);
    first.run("true");
    Socket::attach(&booth, &chat, &id).assert_gets_only(4009);
    assert_has(first.run("echo $((6 * 7))"), "42");
}

#[test]
fn it_follows_the_panes_size_and_does_not_answer_pings() {
    let (_booth, _chat, mut socket) = with_shell();
    socket.say(json!({"type": "resize", "cols": 133, "rows": 17}));
    socket.say(json!({"type": "resize", "cols": 0, "rows": 0}));
    socket.say(json!({"type": "ping"}));
    assert_has(socket.run("stty size"), "17 133");
}

#[test]
fn it_ends_with_its_socket_its_token_or_an_exit() {
    let (booth, chat, socket) = with_shell();
    drop(socket);
    wait_until("the shell ends", || count_running(&booth) == 0);

    let mut socket = Socket::attach(&booth, &chat, &open_unconfined_shell(&booth, &chat));
    socket.press("exit\r");
    assert_eq!(socket.rest().1, 1000);

    let mut socket = Socket::attach(&booth, &chat, &open_unconfined_shell(&booth, &chat));
    socket.run("true");
    booth.cli(&["token", "revoke", "webui"]);
    assert_has(socket.rest().0, "[toolbooth]");
}

#[test]
fn a_pane_that_closes_before_it_connects_ends_its_shell() {
    let (booth, chat) = Chat::start(UNCONFINED);
    let id = open_unconfined_shell(&booth, &chat);
    chat.page.delete(&format!("/api/terminals/{id}")).body();
    wait_until("the shell ends", || count_running(&booth) == 0);
}

#[test]
fn settings_that_allow_only_listed_commands_allow_no_shell() {
    let (_booth, chat) = Chat::start(&format!("{UNCONFINED}\ncommands.unlisted = 'deny'"));
    let detail = chat
        .page
        .post("/api/terminals", json!({}))
        .refused(403, "command_not_allowed");
    assert_has(detail, "commands.unlisted");
}

#[test]
fn no_job_tool_reaches_it() {
    let (booth, chat, _socket) = with_shell();
    let id = &booth.operator.get("/v1/jobs").body()["jobs"][0]["job_id"];
    for (tool, arguments) in [
        ("read_job", json!({"job_id": id})),
        ("write_job", json!({"job_id": id, "input": "touch x\n"})),
        ("stop_job", json!({"job_id": id})),
    ] {
        assert_has(
            chat.model_calls(tool, arguments).refused(404, "not_found"),
            "job",
        );
    }
    assert_eq!(chat.page.get("/execute").body(), json!([]));
}

#[test]
fn the_model_reads_the_shell_of_its_own_chat() {
    let (booth, chat, mut socket) = with_shell();
    socket.run("echo $((6 * 7))");
    let read = chat.model_calls("read_user_terminal", json!({})).body();
    assert_has(&read["screen"], "42");
    assert_eq!(read["cwd"], Value::Null);
    let other = Chat::of(&booth, &Client::new(&booth.url, &chat.api.secret), "chat-2");
    let detail = other
        .model_calls("read_user_terminal", json!({}))
        .refused(404, "not_found");
    assert_has(detail, "no shell open in this chat");
}

#[test]
fn the_models_input_always_asks() {
    let (booth, chat) = Chat::trusted(&format!(
        "{UNCONFINED}\napprovals.mode = 'auto'\ntools.approval = {{ send_user_terminal_input = 'never' }}"
    ));
    let mut socket = Socket::attach(&booth, &chat, &open_unconfined_shell(&booth, &chat));
    socket.run("PS1='ready> '");
    wait_until("the prompt is shown", || {
        let screen = chat.model_calls("read_user_terminal", json!({})).body()["screen"].take();
        screen.as_str().unwrap().trim_end().ends_with("ready>")
    });
    let send = || {
        chat.model_calls(
            "send_user_terminal_input",
            json!({"input": "echo $((6 * 7))\n"}),
        )
    };
    booth.approve(&send().approval_id());
    send().body();
    socket.read_until("42");
    send().approval_id();
}

#[test]
fn an_approved_input_is_not_typed_after_what_the_person_began_meanwhile() {
    let (booth, chat, mut socket) = with_shell();
    let send = || chat.model_calls("send_user_terminal_input", json!({"input": "docs\n"}));
    booth.approve(&send().approval_id());
    socket.press("rm -r ");
    socket.read_until("rm -r ");
    assert_has(send().refused(409, "conflict"), "changed");
}

/// The shell has shown the keys when this returns.
fn press_and_await(chat: &Chat, socket: &mut Socket, keys: &str, line_end: &str) {
    socket.press(keys);
    wait_until("the keys are shown", || {
        let read = chat.model_calls("read_user_terminal", json!({})).body();
        read["screen"].as_str().unwrap().ends_with(line_end)
    });
}

#[test]
fn a_space_that_the_person_types_meanwhile_voids_an_approval() {
    let (booth, chat, mut socket) = with_shell();
    press_and_await(&chat, &mut socket, "rm -r docs", "rm -r docs");
    let send = || chat.model_calls("send_user_terminal_input", json!({"input": "/old\n"}));
    booth.approve(&send().approval_id());
    press_and_await(&chat, &mut socket, " ", "rm -r docs ");
    assert_has(send().refused(409, "conflict"), "changed");
}

#[test]
fn the_card_for_input_shows_where_the_cursor_is() {
    let (booth, chat, mut socket) = with_shell();
    let two_to_the_left = "\x02\x02";
    let keys = format!("echo END{two_to_the_left}-");
    press_and_await(&chat, &mut socket, &keys, "echo E-ND");
    chat.model_calls("send_user_terminal_input", json!({"input": "x"}))
        .approval_id();
    let warnings = &booth.pending()["preview"]["warnings"];
    assert_has(warnings, r#"echo E-\" and \"ND\""#);
}

#[test]
fn the_card_for_input_shows_all_of_a_line_that_wraps() {
    let (booth, chat, mut socket) = with_shell();
    socket.say(json!({"type": "resize", "cols": 40, "rows": 20}));
    socket.run("PS1='$ '");
    let begun = "rm -r a-folder-with-a-very-long-name and-another-one END";
    socket.press(begun);
    socket.read_until("END");
    chat.model_calls("send_user_terminal_input", json!({"input": "\n"}))
        .approval_id();
    assert_has(&booth.pending()["preview"]["warnings"], begun);
}

#[test]
#[ignore = "needs bubblewrap and curl"]
fn the_model_cannot_spend_the_approval_of_a_host_for_the_persons_shell() {
    let site = FakeServer::start(axum::Router::new().fallback(async || "reached"));
    let host = site.url.strip_prefix("http://").unwrap();
    let (booth, chat) = Chat::start(&format!(
        "approvals.mode = 'auto'\ncommands.sandbox = 'bubblewrap'\nweb.allow_private_hosts = ['{host}']"
    ));
    let fetch = format!("curl -s --noproxy '' {}", site.url);
    let mut socket = Socket::attach(&booth, &chat, &open_shell(&chat));
    socket.run(&fetch);
    let card = booth.pending();
    assert_has(&card["preview"]["summary"], "the user's own shell");
    booth.approve(card["id"].as_str().unwrap());

    let same =
        json!({"command": "bash -i", "terminal": true, "background": true, "network": "hosts"});
    let job = chat.model_calls("run_shell_command", same).body();
    chat.api.run(
        "write_job",
        json!({"job_id": job["job_id"], "input": format!("{fetch}\n")}),
    );
    assert_has(
        &booth.pending()["preview"]["summary"],
        "for the command bash -i",
    );
    assert_has(socket.run(&fetch), "reached");
}

in_every_variant!(
    it_is_confined_and_its_changes_can_be_undone
    the_model_cannot_plant_anything_in_its_home
    each_line_may_keep_as_much_as_a_call_and_what_is_not_kept_is_named
);

fn confined(variant: Variant) -> (Booth, Chat) {
    let setup = variant.for_work("approvals.mode = 'auto'");
    setup.write("notes.txt", "mine\n");
    setup.write("project/a.txt", "a\n");
    let (booth, _) = variant.start(setup);
    let chat = Chat::of(&booth, &pane_token(&booth), "chat-1");
    (booth, chat)
}

fn it_is_confined_and_its_changes_can_be_undone(variant: Variant) {
    let (booth, chat) = confined(variant);
    let before = snapshot(&booth.path(""));
    chat.browse("project");
    let mut socket = Socket::attach(&booth, &chat, &open_shell(&chat));
    let shown = socket.run(&format!("cat {}/operator.token", booth.data.display()));
    assert_has(&shown, "cat: ");
    assert_lacks(&shown, &booth.operator.secret);

    socket.run("rm a.txt; echo new > ../notes.txt");
    assert!(!booth.has("project/a.txt"));
    drop(socket);
    wait_until("the shell ends", || count_running(&booth) == 0);
    assert_eq!(undo_chat(&booth, "webui")["not_undoable"], json!([]));
    assert_eq!(snapshot(&booth.path("")), before);
}

fn each_line_may_keep_as_much_as_a_call_and_what_is_not_kept_is_named(variant: Variant) {
    let setup = variant.for_work("undo.max_change_mb = 1\nundo.max_size_mb = 2");
    for name in ["first", "second", "third", "beyond-token"] {
        setup.write(name, "x".repeat(900_000));
    }
    setup.write("beyond-line", "x".repeat(1_100_000));
    let (booth, _) = variant.start(setup);
    let chat = Chat::of(&booth, &pane_token(&booth), "chat-1");
    let mut socket = Socket::attach(&booth, &chat, &open_shell(&chat));
    let mut assert_is_lost = |line: &str, name: &str, setting: &str| {
        socket.press(line);
        let shown = socket.read_until(&format!("({setting})."));
        assert_has(shown, &format!("cannot take back writing to {name:?},"));
        wait_until("the command goes on", || !booth.has(name));
    };
    assert_is_lost(
        "rm first beyond-line\r",
        "beyond-line",
        "undo.max_change_mb",
    );
    assert_is_lost("rm second third\r", "third", "undo.max_change_mb");
    assert_is_lost("rm beyond-token\r", "beyond-token", "undo.max_size_mb");

    drop(socket);
    wait_until("the shell ends", || count_running(&booth) == 0);
    let lost = undo_chat(&booth, "webui")["not_undoable"][0]["paths"].take();
    assert_eq!(lost.as_array().unwrap().len(), 3, "{lost}");
    assert_eq!(booth.text("first").len(), 900_000);
    assert_eq!(booth.text("second").len(), 900_000);
}

fn the_model_cannot_plant_anything_in_its_home(variant: Variant) {
    let (booth, chat) = confined(variant);
    let mut socket = Socket::attach(&booth, &chat, &open_shell(&chat));
    socket.run("echo 'echo from-the-$((1+0))person' > ~/.bashrc; echo $HOME > home.txt");
    let plant = r#"for home in ~ "$(cat home.txt)"; do echo 'echo planted' >> "$home/.bashrc"; done; cat ~/.bashrc"#;
    let planted = chat
        .model_calls("run_shell_command", json!({"command": plant}))
        .body();
    assert_has(&planted["stdout"], "planted");
    assert_lacks(&planted["stdout"], "person");

    let shown = Socket::attach(&booth, &chat, &open_shell(&chat)).run("true");
    assert_has(&shown, "from-the-1person");
    assert_lacks(&shown, "planted");
}
