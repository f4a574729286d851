use crate::support::*;

fn write(agent: &Client, path: &str) -> u16 {
    agent
        .call("write_file", json!({"path": path, "content": "x"}))
        .status
}

#[test]
fn a_path_grant_covers_a_call_only_when_it_covers_every_effect() {
    let booth = Booth::start();
    booth.write("src/main.rs", "");
    booth.write("docs/sub/x.md", "");
    booth.link("docs/out", "../src");
    booth
        .operator
        .post(
            "/v1/grants",
            json!({"tools": ["write_file", "move_file", "delete_file"], "paths": ["docs/**", "notes/*.md"]}),
        )
        .body();
    for (path, status) in [
        ("docs/a/b.md", 200),
        ("notes/a.md", 200),
        ("notes/a/b.md", 403),
        ("docs/../a", 403),
        ("docs/out/main.rs", 403),
        ("docs2", 403),
    ] {
        assert_eq!(write(&booth.agent, path), status, "{path}");
    }
    booth
        .agent
        .call(
            "move_file",
            json!({"source": "docs/a/b.md", "destination": "src/b.md"}),
        )
        .approval_id();
    booth
        .agent
        .call("delete_file", json!({"path": "notes", "recursive": true}))
        .approval_id();
    booth.agent.run(
        "delete_file",
        json!({"path": "docs/sub", "recursive": true}),
    );
}

#[test]
fn a_grant_can_be_bound_to_a_token_a_conversation_and_a_time() {
    let booth = Booth::start();
    let other = booth
        .token(json!({"name": "other"}))
        .header("X-Session-Id", "chat");
    booth
        .operator
        .post(
            "/v1/agent/tools/write_file/approve",
            json!({"token": "agent", "session": "chat", "ttl_secs": 3}),
        )
        .body();
    let in_chat = booth.agent.header("X-Session-Id", "chat");
    assert_eq!(
        [
            write(&in_chat, "a"),
            write(&booth.agent, "a"),
            write(&other, "a")
        ],
        [200, 403, 403]
    );
    eventually("it expires", || {
        (booth.operator.get("/v1/grants").body()["grants"] == json!([])).then_some(())
    });
    assert_eq!(write(&in_chat, "b"), 403);
}

#[test]
fn a_new_grant_releases_the_calls_that_wait() {
    let booth = Booth::start();
    std::thread::scope(|threads| {
        let held = threads.spawn(|| write(&booth.agent.header("Prefer", "wait=50"), "a"));
        booth.pending();
        let id = booth
            .operator
            .post("/v1/grants", json!({"tools": ["write_file"]}))
            .body()["id"]
            .take();
        assert_eq!(held.join().unwrap(), 200);
        booth
            .operator
            .delete(&format!("/v1/grants/{}", id.as_str().unwrap()))
            .body();
    });
    assert_eq!(write(&booth.agent, "b"), 403);
}

#[test]
fn grants_in_the_settings_last() {
    let booth = Booth::with("[[grants]]\ntools = ['write_file']\npaths = ['out']").restart();
    assert_eq!(
        [write(&booth.agent, "out/a"), write(&booth.agent, "a")],
        [200, 403]
    );
    assert_eq!(
        booth.operator.get("/v1/grants").body()["grants"][0]["lasting"],
        true
    );
}

#[test]
fn a_slip_in_a_grant_is_refused_instead_of_widening_it() {
    let booth = Booth::start();
    let grant = |body| {
        booth
            .operator
            .post("/v1/agent/tools/write_file/approve", body)
    };
    assert_has(
        grant(json!({"path": ["docs"]})).refused(400, "invalid_request"),
        "paths",
    );
    grant(json!({"paths": ["[a"]})).refused(400, "invalid_request");
    grant(json!({"token": "nobody"})).refused(404, "not_found");
    booth
        .operator
        .post("/v1/agent/tools/write_fil/approve", json!({}))
        .refused(404, "unknown_tool");
    assert_eq!(write(&booth.agent, "a"), 403);
}

fn delete(agent: &Client, path: &str) -> Answer {
    agent.call("delete_file", json!({"path": path, "recursive": true}))
}

#[test]
fn a_whole_folder_is_covered_only_by_a_pattern_for_all_below_it() {
    for (paths, status) in [
        (json!(["docs/*", "docs/*/*"]), 403),
        (json!(["docs/{*,*/*}"]), 403),
        (json!(["docs/**/?"]), 403),
        (json!(["docs/**"]), 200),
        (json!(["d*/**/*"]), 200),
        (json!(["docs"]), 200),
    ] {
        let booth = Booth::start();
        booth.write("docs/a/b/deep", "");
        booth
            .operator
            .post(
                "/v1/grants",
                json!({"tools": ["delete_file"], "paths": paths}),
            )
            .body();
        assert_eq!(delete(&booth.agent, "docs").status, status, "{paths}");
    }
}

#[test]
fn a_limit_that_cannot_bind_is_refused() {
    let booth = Booth::start();
    let shell = ["run_shell_command"];
    for (rule, reason) in [
        (
            json!({"tools": shell, "command_prefix": "rm", "paths": ["tmp"]}),
            "cannot be held to paths",
        ),
        (
            json!({"tools": shell, "command_prefix": "curl", "hosts": ["a.test"]}),
            "cannot be held",
        ),
        (
            json!({"tools": shell, "hosts": ["a.test"], "network": "full"}),
            "the full network",
        ),
        (
            json!({"tools": shell, "paths": ["tmp"]}),
            "paths cannot limit run_shell_command",
        ),
        (
            json!({"tools": shell, "cwd": "tmp"}),
            "need a command_prefix",
        ),
        (
            json!({"tools": ["write_job"], "command_prefix": "cat"}),
            "cannot limit write_job",
        ),
        (
            json!({"tools": ["write_file"], "methods": ["GET"]}),
            "methods cannot limit",
        ),
        (
            json!({"tools": ["write_file"], "paths": []}),
            "paths is empty",
        ),
        (
            json!({"tools": ["write_file"], "paths": ["**", "!src/**"]}),
            "cannot exclude",
        ),
        (
            json!({"tools": ["write_file"], "paths": ["a//b"]}),
            "matches no path",
        ),
        (
            json!({"tools": ["http_fetch"], "hosts": ["*"]}),
            "matches no host",
        ),
        (
            json!({"tools": ["http_fetch"], "methods": ["FETCH"]}),
            "is not one of GET",
        ),
        (
            json!({"tools": ["http_fetch"], "paths": ["saved"]}),
            "Add hosts",
        ),
        (
            json!({"tools": ["write_file", "run_shell_command"], "paths": ["docs"]}),
            "cannot bind run_shell_command",
        ),
        (
            json!({"tools": shell, "command_prefix": "cargo test *"}),
            "as a plain word",
        ),
        (
            json!({"tools": shell, "command_prefix": "make", "cwd": "crates/*"}),
            "must name one folder",
        ),
        (
            json!({"tools": ["write_file"], "session": ""}),
            "session is empty",
        ),
    ] {
        let refusal = booth.operator.post("/v1/grants", rule);
        assert_has(refusal.refused(400, "invalid_request"), reason);
    }
    assert_eq!(booth.operator.get("/v1/grants").body()["grants"], json!([]));
}

#[test]
fn in_the_settings_such_a_limit_is_warned_of_and_widens_nothing() {
    let booth = Booth::with(
        "commands.sandbox = 'none'
         [[grants]]
         tools = ['run_shell_command', 'write_file']
         command_prefix = 'touch'
         paths = ['tmp']
         [[grants]]
         tools = ['write_file']
         paths = ['**', '!src/**']",
    );
    assert_has(
        booth.log(),
        "[[grants]] number 1 of the settings: A command cannot be held",
    );
    assert_has(booth.log(), "[[grants]] number 2 of the settings: paths:");
    booth
        .agent
        .call("run_shell_command", json!({"command": "touch elsewhere"}))
        .approval_id();
    assert_eq!(write(&booth.agent, "src/main.rs"), 403);
    assert_eq!(write(&booth.agent, "tmp/a"), 200);
}

fn with_site() -> (Booth, FakeServer) {
    let site = FakeServer::start(axum::Router::new());
    let booth = Booth::with(&format!("web.allow_private_hosts = ['{}']", site.address));
    (booth, site)
}

#[test]
fn methods_narrow_a_grant_for_a_host() {
    let (booth, site) = with_site();
    let host = site.address.to_string();
    let said = booth.cli(&[
        "grant",
        "http_fetch",
        "--host",
        &host,
        "--method",
        "get",
        "--method",
        "PUT",
    ]);
    assert_has(said, "It covers only GET, PUT requests to any URL there.");
    let overridden = json!([{"name": "X-HTTP-Method-Override", "value": "delete"}]);
    for (mut call, status) in [
        (json!({}), 200),
        (json!({"method": "PUT"}), 200),
        (json!({"method": "DELETE"}), 403),
        (json!({"headers": overridden}), 403),
        (json!({"save_to": "download"}), 403),
    ] {
        call["url"] = site.url.as_str().into();
        assert_eq!(
            booth.agent.call("http_fetch", call.clone()).status,
            status,
            "{call}"
        );
    }
}

/// Asks for the call, and gives its entry in the list of waiting ones.
fn asked(booth: &Booth, tool: &str, arguments: Value) -> Value {
    let id = booth.agent.call(tool, arguments).approval_id();
    let waiting = booth.operator.get("/v1/approvals").body();
    let mut waiting = waiting["approvals"].as_array().unwrap().iter();
    waiting
        .find(|approval| approval["id"] == id)
        .unwrap()
        .clone()
}

/// Gives the words that the operator was shown.
fn always_allow(booth: &Booth, tool: &str, arguments: Value) -> Value {
    let mut approval = asked(booth, tool, arguments);
    booth
        .operator
        .post("/v1/grants", approval["suggested_grant"].take())
        .body();
    approval["suggested_grant_covers"].take()
}

#[test]
fn the_grant_suggested_for_a_get_covers_no_delete() {
    let (booth, site) = with_site();
    let covers = always_allow(&booth, "http_fetch", json!({"url": site.url}));
    booth
        .agent
        .run("http_fetch", json!({"url": format!("{}/other", site.url)}));
    let delete = asked(
        &booth,
        "http_fetch",
        json!({"url": site.url, "method": "DELETE"}),
    );
    assert_eq!(delete["suggested_grant"], Value::Null);
    assert_has(covers, "It covers only GET requests to any URL there.");
}

#[test]
fn the_grant_suggested_for_deleting_a_file_covers_no_folder_and_nothing_for_good() {
    let booth = Booth::with("undo.max_change_mb = 1");
    for path in ["docs/a", "docs/b", "docs/sub/c"] {
        booth.write(path, "");
    }
    booth.write("docs/large", vec![0; 1_100_000]);
    let covers = always_allow(&booth, "delete_file", json!({"path": "docs/a"}));
    for path in ["docs", "docs/sub", "docs/sub/c", "docs/large"] {
        delete(&booth.agent, path).approval_id();
    }
    delete(&booth.agent, "docs/b").body();
    assert_eq!(
        covers,
        "delete_file on docs/* for agent in any conversation for 8 hours. It covers single files \
         directly in \"docs\", and no subfolder. What cannot be undone still asks."
    );
}

#[test]
fn the_grant_suggested_for_a_command_covers_no_other_arguments_folder_or_input() {
    let booth = Booth::with("commands.sandbox = 'none'");
    booth.write("sub/a", "");
    let covers = always_allow(
        &booth,
        "run_shell_command",
        json!({"command": "true checkout -b x"}),
    );
    booth.agent.run(
        "run_shell_command",
        json!({"command": "true checkout -b x"}),
    );
    for call in [
        json!({"command": "true checkout -- ."}),
        json!({"command": "true checkout -b x --force"}),
        json!({"command": "true checkout -b x", "cwd": "sub"}),
        json!({"command": "true checkout -b x", "stdin": "y"}),
    ] {
        booth.agent.call("run_shell_command", call).approval_id();
    }
    assert_has(
        covers,
        "It covers that command in the top folder with no other arguments",
    );
}

fn grants(booth: &Booth) -> Value {
    booth.operator.get("/v1/grants").body()["grants"].take()
}

#[test]
fn only_a_lasting_grant_outlasts_a_restart_and_only_until_it_is_revoked() {
    let booth = Booth::start();
    booth.cli(&["grant", "write_file", "--path", "kept", "--lasting"]);
    booth.cli(&["grant", "write_file", "--path", "passing"]);
    let made = grants(&booth)[0].take();
    let booth = booth.restart();
    assert_eq!(grants(&booth), json!([made]));
    assert_has(booth.cli(&["grants"]), "it is revoked");
    assert_eq!(
        [
            write(&booth.agent, "kept/a"),
            write(&booth.agent, "passing/a")
        ],
        [200, 403]
    );

    booth.cli(&["revoke", made["id"].as_str().unwrap()]);
    assert_eq!(write(&booth.crash().start().agent, "kept/b"), 403);
}

#[test]
fn a_tool_that_is_taken_out_of_a_lasting_grant_stays_out() {
    let booth = Booth::start();
    booth.cli(&["grant", "write_file", "edit_file", "--lasting"]);
    booth
        .operator
        .delete("/v1/agent/tools/write_file/approve")
        .body();
    assert_eq!(grants(&booth.restart())[0]["tools"], json!(["edit_file"]));
}

#[test]
fn a_lasting_grant_holds_only_in_its_own_workspace() {
    let booth = Booth::start();
    booth.cli(&["grant", "write_file", "--lasting"]);
    let (setup, _) = booth.stop();
    std::fs::create_dir(setup.home().join("other")).unwrap();
    let booth = setup.env("TOOLBOOTH_WORKSPACE", "other").start();
    assert_eq!(write(&booth.agent, "a"), 403);

    let booth = booth.stop().0.env("TOOLBOOTH_WORKSPACE", "ws").start();
    assert_eq!(write(&booth.agent, "a"), 200);
}

#[test]
fn a_lasting_grant_ends_with_its_time() {
    let booth = Booth::start();
    booth.cli(&["grant", "write_file", "--lasting", "--ttl", "1s"]);
    wait_until("it expires", || grants(&booth) == json!([]));
    assert_eq!(write(&booth.restart().agent, "a"), 403);
}

#[test]
fn a_lasting_grant_does_not_pass_to_a_later_token_of_the_same_name() {
    let booth = Booth::start();
    booth.token(json!({"name": "bot"}));
    booth.cli(&["grant", "write_file", "--token", "bot", "--lasting"]);
    booth.operator.delete("/v1/tokens/bot").body();
    let successor = booth.token(json!({"name": "bot"}));
    assert_eq!(write(&successor, "a"), 403);
    let booth = booth.restart();
    assert_eq!(write(&successor.at(&booth.url), "a"), 403);
    assert_eq!(grants(&booth), json!([]));
}

#[test]
fn a_download_needs_both_its_host_and_its_path() {
    let site = FakeServer::start(axum::Router::new().fallback(async || "file"));
    let host = site.address.to_string();
    for (limits, status) in [
        (vec!["--host", &host], 403),
        (vec!["--host", "other.test", "--path", "saved"], 403),
        (vec!["--host", &host, "--path", "other"], 403),
        (vec!["--host", &host, "--path", "saved"], 200),
    ] {
        let booth = Booth::with(&format!("web.allow_private_hosts = ['{host}']"));
        booth.cli(&[&["grant", "http_fetch"], &limits[..]].concat());
        let download = json!({"url": site.url, "save_to": "saved/a"});
        let answer = booth.agent.call("http_fetch", download);
        assert_eq!(answer.status, status, "{limits:?}: {}", answer.text);
    }
}

#[test]
fn a_folder_with_brackets_is_named_as_it_is() {
    let write = json!({"path": "app/[lang]/page.tsx", "content": ""});
    let covers = always_allow(&Booth::start(), "write_file", write);
    assert_has(
        covers.as_str().unwrap(),
        "It covers \"app/[lang]\" and all below it.",
    );
}

#[test]
fn the_grant_suggested_for_a_test_run_covers_no_further_option() {
    let booth = Booth::with("commands.sandbox = 'none'");
    always_allow(&booth, "run_shell_command", json!({"command": "pytest"}));
    let emptying = json!({"command": "pytest --basetemp=src"});
    booth
        .agent
        .call("run_shell_command", emptying)
        .approval_id();
}

#[test]
fn the_grant_suggested_for_a_file_at_the_top_covers_no_folder() {
    let booth = Booth::start();
    always_allow(&booth, "write_file", json!({"path": "a", "content": ""}));
    assert_eq!(write(&booth.agent, "b"), 200);
    assert_eq!(write(&booth.agent, "src/b"), 403);
}

#[test]
fn a_suggested_grant_is_for_one_token_and_conversation_and_eight_hours() {
    let booth = Booth::start();
    write(&booth.agent.header("X-Session-Id", "chat"), "a");
    let rule = booth.pending()["suggested_grant"].take();
    assert_eq!(rule["token"], "agent");
    assert_eq!(rule["session"], "chat");
    assert_eq!(rule["ttl_secs"], 8 * 3600);
}

#[test]
fn revoking_a_token_ends_its_grants() {
    let booth = Booth::start();
    booth.token(json!({"name": "bot"}));
    booth.cli(&["grant", "write_file", "--token", "bot"]);
    booth.operator.delete("/v1/tokens/bot").body();
    assert_eq!(grants(&booth), json!([]));
}
