//! `per_user`: two users of one key see nothing of each other.

use std::collections::BTreeSet;

use reqwest::Method;

use super::socket::{Socket, open_shell, open_unconfined_shell};
use super::{Chat, UNCONFINED};
use crate::support::comfyui::{FakeComfy, portrait};
use crate::support::*;

const ANNA: &str = "0b9c1f0e-5d0a-4a53-9a52-0d6c3f6b7a11";
const BEN: &str = "7f3e2a44-91c8-4f0b-8d17-5b2a9c0e6d22";
/// All that Anna makes has this in it.
const SECRET: &str = "annas-own";

struct Users {
    booth: Booth,
    key: Client,
    anna: Chat,
    ben: Chat,
}

impl Users {
    fn start(settings: &str) -> Self {
        Self::of(Booth::with(settings))
    }

    /// Both have the same display name and the same chat id.
    fn of(booth: Booth) -> Self {
        let key = booth
            .token(json!({"name": "webui", "pane": true, "per_user": true, "interactive": true}));
        let chat = |id| {
            let user = key
                .header("X-User-Id", id)
                .header("X-OpenWebUI-User-Name", "Alex");
            Chat::of(&booth, &user, "chat-1")
        };
        let (anna, ben) = (chat(ANNA), chat(BEN));
        Self {
            booth,
            key,
            anna,
            ben,
        }
    }
}

#[test]
fn a_request_needs_exactly_one_id() {
    let Users {
        booth: _booth,
        key,
        anna,
        ..
    } = Users::start("");
    let two_ids = anna.api.header("X-OpenWebUI-User-Id", BEN);
    for client in [key.clone(), key.header("X-User-Id", ""), two_ids] {
        for route in [
            "/open-webui/files/list",
            "/v1/calls",
            "/v1/events",
            "/v1/files/a",
        ] {
            assert_has(
                client.get(route).refused(400, "invalid_request"),
                "one user id",
            );
        }
        client
            .call("list_files", json!({}))
            .refused(400, "invalid_request");
        client
            .post("/mcp", json!({}))
            .refused(400, "invalid_request");
    }
    // Open WebUI verifies a connection, and loads its tools, with no id.
    for route in [
        "/open-webui/api/config",
        "/open-webui/openapi.json",
        "/openapi.json",
    ] {
        key.get(route).body();
    }
}

#[test]
fn any_id_is_safe_as_a_name_and_no_two_share_a_folder() {
    let Users {
        booth, key, anna, ..
    } = Users::start("");
    let own_name = |chat: &Chat| chat.home.rsplit('/').next().unwrap().to_owned();
    let home_of = |id: &str| Chat::of(&booth, &key.header("X-User-Id", id), "chat-1");
    let long = "x".repeat(5000);
    let ids = [
        "..",
        ".",
        "../..",
        "a/b",
        "a_b",
        "A_B",
        "a b",
        ".git",
        ".env",
        "node_modules",
        "-rf",
        "é",
        "e\u{301}",
        "*",
        &long,
        &format!("{long}y"),
        &ANNA.to_uppercase(),
        &ANNA.replace('-', ""),
        &own_name(&home_of("a/b")),
    ];
    let mut names = BTreeSet::from([own_name(&anna)]);
    for id in ids {
        let chat = home_of(id);
        assert_eq!(chat.list(&chat.home).body()["entries"], json!([]), "{id}");
        chat.upload(&chat.home, "a.txt", "text").body();
        assert!(
            booth.has(&format!("users/{}/a.txt", own_name(&chat))),
            "{id}"
        );
        assert!(names.insert(own_name(&chat).to_lowercase()), "{id}");
    }
}

#[test]
fn no_route_reaches_another_users_files() {
    let Users {
        booth, anna, ben, ..
    } = Users::start("");
    anna.upload(&anna.home, "a.txt", SECRET).body();
    ben.upload(&ben.home, "b.txt", "Ben's").body();
    booth.link(&format!("users/{BEN}/link"), &anna.home);
    let before = snapshot(anna.home.as_ref());

    for folder in [anna.home.clone(), format!("../{ANNA}"), "link".to_owned()] {
        let file = format!("{folder}/a.txt");
        let moved_in = ben.api.header("Toolbooth-Working-Directory", &folder);
        let encoded = file.replace('/', "%2F");
        for answer in [
            ben.list(&folder),
            ben.read(&file),
            ben.get("/files/view", &[("path", &file)]),
            ben.get("/files/search", &[("path", &folder), ("query", "a")]),
            ben.get("/files/glob", &[("path", &folder), ("pattern", "*")]),
            ben.get("/files/matches", &[("path", &folder), ("query", "own")]),
            ben.page.get(&format!("/files/serve{}", anna.path("a.txt"))),
            ben.page.post("/files/cwd", json!({"path": folder})),
            ben.page.post("/files/archive", json!({"paths": [file]})),
            ben.page.post(
                "/files/compare",
                json!({"original": "b.txt", "revised": file}),
            ),
            ben.page
                .post("/files/mkdir", json!({"path": format!("{folder}/new")})),
            ben.upload(&folder, "a.txt", "Ben's"),
            ben.rename(&file, "taken.txt"),
            ben.rename("b.txt", &format!("{folder}/b.txt")),
            ben.delete(&file),
            ben.model_calls("read_file", json!({"path": file})),
            ben.model_calls("display_file", json!({"path": file})),
            ben.api
                .call("publish_media_to_chat", json!({"paths": [file]})),
            ben.api.get(&format!("/v1/files/{encoded}")),
            moved_in.call("read_file", json!({"path": "a.txt"})),
        ] {
            answer.refused(403, "access_denied");
        }
    }
    ben.list("..").refused(403, "access_denied");
    for found in [
        ben.get("/files/matches", &[("query", SECRET)]).body()["results"].take(),
        ben.get("/files/search", &[("query", "a.txt")]).body()["results"].take(),
        ben.api.run("search", json!({"query": SECRET}))["matches"].take(),
    ] {
        assert_eq!(found, json!([]));
    }
    assert_eq!(snapshot(anna.home.as_ref()), before);
}

#[test]
fn calls_events_and_undo_are_each_users_own() {
    let Users {
        booth, anna, ben, ..
    } = Users::start("");
    let events = ben.api.events();
    let written = anna
        .api
        .call("write_file", json!({"path": SECRET, "content": SECRET}));
    let annas_call = written.call_id();
    let bens_call = ben.api.call("list_files", json!({})).call_id();

    for (_, event) in events {
        assert_lacks(&event, ANNA);
        assert_lacks(&event, &annas_call);
        if event.to_string().contains(&bens_call) {
            break;
        }
    }
    for query in ["", "token=webui", "session=chat-1"] {
        let calls = ben.api.get(&format!("/v1/calls?{query}")).body();
        assert_eq!(texts(&calls["calls"], "call_id"), [&bens_call]);
    }
    for query in [format!("token=webui/{ANNA}"), format!("search={SECRET}")] {
        assert_eq!(
            ben.api.get(&format!("/v1/calls?{query}")).body()["calls"],
            json!([])
        );
    }
    ben.api
        .get(&format!("/v1/calls/{annas_call}"))
        .refused(404, "not_found");
    ben.api
        .call("undo_change", json!({"call_id": annas_call}))
        .refused(404, "not_found");
    for route in [
        "activity",
        "approvals",
        "audit",
        "changes",
        "grants",
        "jobs",
        "tokens",
    ] {
        ben.api
            .get(&format!("/v1/{route}"))
            .refused(403, "forbidden");
    }
    assert_lacks(ben.api.get("/metrics").text, ANNA);

    assert_eq!(texts(&booth.calls("token=webui"), "token").len(), 3);
    anna.api.run("undo_change", json!({"call_id": annas_call}));
}

#[test]
fn a_user_gets_no_metrics() {
    let users = Users::start("");
    let detail = users.ben.api.get("/metrics").refused(403, "forbidden");
    assert_has(detail, "all users' calls");
}

#[test]
fn the_operator_undoes_one_user_or_all() {
    let Users {
        booth, anna, ben, ..
    } = Users::start("");
    for user in [&anna, &ben] {
        user.upload(&user.home, "a.txt", "text").body();
    }
    super::undo_chat(&booth, &format!("webui/{ANNA}"));
    assert!(!booth.has(&format!("users/{ANNA}/a.txt")));
    assert!(booth.has(&format!("users/{BEN}/a.txt")));
    super::undo_chat(&booth, "webui");
    assert!(!booth.has(&format!("users/{BEN}/a.txt")));
}

#[test]
fn a_replayed_reply_and_an_approval_are_each_users_own() {
    let Users {
        booth, anna, ben, ..
    } = Users::start("tools.approval = { delete_file = 'always' }");
    anna.upload(&anna.home, "a.txt", SECRET).body();
    ben.upload(&ben.home, "a.txt", "Ben's").body();
    let read = |user: &Chat| {
        user.api
            .header("Idempotency-Key", "1")
            .run("read_file", json!({"path": "a.txt"}))
    };
    assert_has(read(&anna), SECRET);
    assert_lacks(read(&ben), SECRET);

    let delete = |user: &Chat| user.api.call("delete_file", json!({"path": "a.txt"}));
    let id = delete(&anna).approval_id();
    booth.approve(&id);
    assert_ne!(delete(&ben).approval_id(), id);
    ben.api
        .call("resume_call", json!({"approval_id": id}))
        .refused(404, "not_found");
}

#[test]
fn a_grant_for_one_user_covers_no_other() {
    let Users {
        booth, anna, ben, ..
    } = Users::start("");
    let write = |user: &Chat| {
        user.api
            .header("Toolbooth-Autonomous", "true")
            .call("write_file", json!({"path": "a.txt", "content": ""}))
    };
    let grant = |token: &str| {
        booth
            .operator
            .post(
                "/v1/grants",
                json!({"tools": ["write_file"], "token": token}),
            )
            .body()
    };
    grant(&format!("webui/{ANNA}"));
    write(&anna).body();
    write(&ben).approval_id();
    grant("webui");
    write(&ben).body();
}

#[test]
fn notes_are_each_users_own_whatever_name_is_claimed_and_outlast_a_restart() {
    let Users {
        booth, anna, ben, ..
    } = Users::start("");
    anna.api
        .run("write_memory", json!({"key": "plan", "content": SECRET}));
    let booth = booth.restart();
    let notes = |user: Client| user.at(&booth.url).run("search_memory", json!({}));
    assert_has(notes(anna.api), SECRET);
    for name in ["Alex", ANNA] {
        assert_lacks(notes(ben.api.header("Toolbooth-Username", name)), SECRET);
    }
    assert_lacks(notes(ben.api), SECRET);
}

#[test]
fn on_a_shared_token_two_users_with_one_display_name_keep_their_notes_apart() {
    let (_booth, key) = Booth::trusting("");
    let named = key.header("X-OpenWebUI-User-Name", "Alex");
    named.run(
        "write_memory",
        json!({"key": "old", "content": "from before ids"}),
    );
    let [anna, ben] = [ANNA, BEN].map(|id| named.header("X-OpenWebUI-User-Id", id));
    anna.run("write_memory", json!({"key": "plan", "content": SECRET}));
    assert_has(anna.run("search_memory", json!({})), SECRET);
    assert_has(anna.run("search_memory", json!({})), "from before ids");
    assert_lacks(ben.run("search_memory", json!({})), SECRET);

    anna.run(
        "write_memory",
        json!({"key": "old", "content": "and after", "mode": "append"}),
    );
    assert_has(named.run("search_memory", json!({})), "and after");
}

#[test]
fn a_new_token_says_what_the_sandbox_does_not_keep_apart() {
    let booth = Booth::with(UNCONFINED);
    let created = booth
        .command(&["token", "create", "webui", "--per-user"])
        .output()
        .unwrap();
    assert_has(
        String::from_utf8_lossy(&created.stderr),
        "can read and change the others' files",
    );
}

#[test]
fn jobs_and_shells_are_each_users_own() {
    let Users {
        booth,
        key,
        anna,
        ben,
    } = Users::start(UNCONFINED);
    let job = anna.model_starts("read -r line");
    let id = job["job_id"].as_str().unwrap();
    assert_eq!(ben.page.get("/execute").body(), json!([]));
    ben.page
        .get(&format!("/execute/{id}/status"))
        .refused(404, "not_found");
    for tool in ["read_job", "write_job", "stop_job"] {
        let detail = ben
            .model_calls(tool, json!({"job_id": id}))
            .refused(404, "not_found");
        assert_lacks(detail, "read -r line");
    }

    let shell = open_unconfined_shell(&booth, &anna);
    let attach = |headers: &[_]| {
        let mut socket = Socket::connect(&booth, &shell, headers);
        socket.sign_in(&key.secret, "chat-1");
        socket
    };
    attach(&[]).assert_gets_only(4001);
    attach(&[("X-User-Id", BEN)]).assert_gets_only(4004);
    ben.page
        .delete(&format!("/api/terminals/{shell}"))
        .refused(404, "not_found");
    let mut own = attach(&[("X-User-Id", ANNA)]);
    assert_has(own.run("pwd"), &anna.home);
    ben.model_calls("read_user_terminal", json!({}))
        .refused(404, "not_found");
}

#[test]
fn a_comfyui_result_is_its_users_own_and_is_displayed_from_a_subfolder() {
    let comfy = FakeComfy::start();
    comfy.save("fox.json", &portrait("fixed", "fox"));
    let Users {
        booth: _booth,
        anna,
        ben,
        ..
    } = Users::start(&comfy.settings());
    anna.page
        .post("/files/mkdir", json!({"path": "drafts"}))
        .body();
    anna.page
        .post("/files/cwd", json!({"path": "drafts"}))
        .body();
    let made = anna
        .model_calls("comfyui_generate", json!({"workflow": "fox"}))
        .body();
    let shown = anna
        .model_calls("display_file", json!({"path": made["media"][0]["path"]}))
        .body();
    assert_eq!(shown["displayed"], true);
    assert_has(&shown["path"], &anna.home);
    let card = anna.get("/files/view", &[("path", shown["path"].as_str().unwrap())]);
    assert_eq!(card.bytes, png());

    let jobs = json!({"prompt_ids": [made["jobs"][0]["prompt_id"]]});
    ben.model_calls("comfyui_get_result", jobs)
        .refused(404, "not_found");
}

#[test]
fn revoking_the_key_ends_all_of_its_users() {
    let Users { booth, anna, .. } = Users::start(UNCONFINED);
    anna.model_starts("read -r line");
    booth.write(&format!("users/{ANNA}/dot.png"), png());
    let link = anna
        .api
        .run("publish_media_to_chat", json!({"paths": ["dot.png"]}))["media"][0]["url"]
        .take();
    let fetch = || Answer::to(Client::new("", "").request(Method::GET, link.as_str().unwrap()));
    assert_eq!(fetch().bytes, png());

    booth.cli(&["token", "revoke", "webui"]);
    fetch().refused(404, "not_found");
    wait_until("the job ends", || {
        booth.operator.get("/v1/jobs").body()["jobs"][0]["running"] != true
    });
}

in_every_variant!(commands_and_shells_see_nothing_of_another_user);
in_every_variant!(@one bubblewrap "bubblewrap" 255 false "needs bubblewrap and developer tools": each_user_has_a_loopback);

fn commands_and_shells_see_nothing_of_another_user(variant: Variant) {
    let Users {
        booth,
        key,
        anna,
        ben,
    } = Users::of(variant.start(variant.for_work("")).0);
    let spread = format!(
        r#"for place in . ~ "${{TMPDIR:-/tmp}}"; do echo {SECRET} > "$place/a.txt"; echo "$(cd "$place"; pwd)/a.txt"; done"#
    );
    let places = succeeds(&anna.api, &spread).replace('\n', " ");
    let look = format!(r#"cat {places} ~/a.txt "${{TMPDIR:-/tmp}}/a.txt" ../*/a.txt; ls .."#);
    assert_has(&sh(&anna.api, &look)["stdout"], SECRET);

    let seen = sh(&ben.api, &look);
    assert_lacks(&seen["stdout"], SECRET);
    assert_lacks(&seen["stdout"], ANNA);
    let mut socket = Socket::connect(&booth, &open_shell(&ben), &[("X-User-Id", BEN)]);
    socket.sign_in(&key.secret, "chat-1");
    assert_lacks(socket.run(&look), SECRET);
}

fn each_user_has_a_loopback(variant: Variant) {
    let Users {
        booth: _booth,
        anna,
        ben,
        ..
    } = Users::of(variant.start(variant.for_work("")).0);
    anna.upload(&anna.home, "a.txt", SECRET).body();
    let port = anna.serve_home();
    let fetch = format!("curl -sS http://127.0.0.1:{port}/a.txt");
    assert_eq!(succeeds(&anna.api, &fetch), SECRET);
    assert_eq!(anna.page.get(&format!("/proxy/{port}/a.txt")).text, SECRET);

    assert_has(&fails(&ben.api, &fetch)["stderr"], "connect");
    assert_eq!(ben.page.get("/ports").body(), json!({"ports": []}));
    ben.page
        .get(&format!("/proxy/{port}/a.txt"))
        .refused(404, "not_found");
    let fetched = ben.api.call(
        "http_fetch",
        json!({"url": format!("http://127.0.0.1:{port}/a.txt")}),
    );
    fetched.refused(403, "access_denied");
}
