//! The client commands, against the real daemon.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::Stdio;

use crate::support::*;

#[test]
fn a_change_is_refused_approved_listed_and_undone() {
    let booth = Booth::with("commands.sandbox = 'none'");
    assert_has(booth.cli(&["tools"]), "write_file");
    let write = [
        "call",
        "write_file",
        r#"{"path": "a", "content": "\u001b[2J\u202etxt\n"}"#,
    ];
    assert_has(booth.cli_failure(&write), "toolbooth approve apr_");
    assert_has(booth.cli(&["approvals"]), "\n+\\u001b[2J\\u202etxt\n");
    let waiting: Value = serde_json::from_str(&booth.cli(&["approvals", "--json"])).unwrap();
    assert_eq!(
        waiting["approvals"][0]["arguments"]["content"],
        "\u{1b}[2J\u{202e}txt\n"
    );
    booth.cli(&["approve", waiting["approvals"][0]["id"].as_str().unwrap()]);
    booth.cli(&write);

    let id = booth.calls("")[0]["call_id"].as_str().unwrap().to_owned();
    assert_eq!(
        booth
            .cli(&["calls", "--changed", "--since", "5m"])
            .lines()
            .count(),
        2
    );
    assert_lacks(
        booth.cli(&["calls"]) + &booth.cli(&["calls", &id]),
        "\u{202e}",
    );
    assert_has(booth.cli(&["doctor"]), "1 changes in");
    assert_has(booth.cli(&["undo", &id]), "Removed a");
    assert!(!booth.has("a"));
}

#[test]
fn grants_and_tokens_are_made_listed_and_revoked() {
    let booth = Booth::start();
    let secret = booth.cli(&[
        "token",
        "create",
        "docs",
        "--permissions",
        "read,write",
        "--ttl",
        "1h",
    ]);
    let docs = Client::new(&booth.url, secret.trim());
    let grant = booth.cli(&[
        "grant",
        "write_file",
        "edit_file",
        "--token",
        "docs",
        "--path",
        "docs/**",
    ]);
    docs.run("write_file", json!({"path": "docs/a", "content": ""}));
    assert_has(
        booth.cli(&["grants"]),
        "write_file, edit_file on docs/** for docs",
    );
    booth.cli(&["revoke", grant.split(' ').next().unwrap()]);
    let id = docs
        .call("write_file", json!({"path": "docs/b", "content": ""}))
        .approval_id();
    booth.cli(&["deny", &id, "--reason", "not now"]);
    assert_has(
        docs.call("resume_call", json!({"approval_id": id}))
            .refused(403, "approval_denied"),
        "not now",
    );

    let elsewhere = Setup::new("").env("TOOLBOOTH_URL", &booth.url);
    assert_has(elsewhere.cli_failure(&["tools"]), "TOOLBOOTH_TOKEN");
    let elsewhere = elsewhere.env("TOOLBOOTH_TOKEN", &docs.secret);
    assert_lacks(elsewhere.cli(&["tools"]), "run_shell_command");
    assert_has(elsewhere.cli_failure(&["token", "list"]), "forbidden");
    booth.cli(&["token", "revoke", "docs"]);
    assert_lacks(booth.cli(&["token", "list"]), "docs");
}

#[test]
fn no_token_goes_to_the_address_of_a_daemon_that_died() {
    assert_has(
        Booth::start().crash().cli_failure(&["approvals"]),
        "no daemon is running",
    );
}

#[test]
fn follow_shows_calls_as_they_end() {
    let booth = Booth::start();
    booth.agent.run("list_files", json!({}));
    let mut follow = Process(
        booth
            .command(&["calls", "--follow", "--json", "--tool", "list_files"])
            .stdout(Stdio::piped())
            .spawn()
            .unwrap(),
    );
    let mut lines = BufReader::new(follow.0.stdout.take().unwrap()).lines();
    lines.next();
    booth.agent.run("get_system_info", json!({}));
    let id = booth.agent.call("list_files", json!({})).call_id();
    assert_has(lines.next().unwrap().unwrap(), &id);
}

/// Runs a command on a terminal of its own, and answers its prompts.
pub struct Terminal(std::fs::File, #[allow(dead_code)] Process);

impl Terminal {
    pub fn run(setup: &Setup, arguments: &[&str]) -> Self {
        use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let ours = openpt(flags).unwrap();
        unlockpt(&ours).unwrap();
        let theirs = || ioctl_tiocgptpeer(&ours, flags).unwrap();
        let child = setup
            .command(arguments)
            .stdin(theirs())
            .stdout(theirs())
            .stderr(theirs())
            .spawn()
            .unwrap();
        rustix::io::ioctl_fionbio(&ours, true).unwrap();
        Self(ours.into(), Process(child))
    }

    /// Gives what was printed up to `prompt`.
    pub fn answer(&mut self, prompt: &str, answer: &str) -> String {
        let mut seen = Vec::new();
        let text = eventually(prompt, || {
            drop(self.0.read_to_end(&mut seen));
            Some(String::from_utf8_lossy(&seen).into_owned()).filter(|text| text.contains(prompt))
        });
        self.0.write_all(answer.as_bytes()).unwrap();
        text
    }
}

#[test]
fn watching_on_a_terminal_holds_calls_and_decides_them() {
    let booth = Booth::start();
    let mut terminal = Terminal::run(&booth, &["approvals", "--watch"]);
    // This answer comes before any question, and must not count.
    terminal.answer("Watching", "y\n");

    std::thread::scope(|threads| {
        let write = |path: &'static str| {
            let agent = booth.agent.clone();
            threads
                .spawn(move || agent.call("write_file", json!({"path": path, "content": "new\n"})))
        };
        let first = write("docs/a");
        assert_has(terminal.answer("skip:", "n\n"), "\u{1b}[32m+new");
        terminal.answer("reason", "too short\n");
        assert_has(
            first.join().unwrap().refused(403, "approval_denied"),
            "too short",
        );
        let second = write("docs/b");
        assert_has(
            terminal.answer("skip:", "a\n"),
            "write_file on docs/** for agent",
        );
        second.join().unwrap().body();
        write("docs/c").join().unwrap().body();
    });
}

#[test]
fn init_writes_settings_that_work_and_never_replaces_a_file() {
    let setup = Setup::new("").env("TOOLBOOTH_CONFIG", "new/settings.toml");
    setup.cli(&["init", "--comfyui-url", "http://127.0.0.1:1"]);
    assert_has(setup.cli_failure(&["init"]), "exists already");
    assert!(
        setup
            .start()
            .agent
            .tool_names()
            .contains(&"comfyui_get_queue".to_owned())
    );
}

#[test]
fn doctor_names_each_fault_with_its_remedy() {
    assert_has(
        Setup::new("\n[server]\nlisten_on = 1").cli_failure(&["doctor"]),
        "line 3",
    );
    let broken = FakeServer::start(axum::Router::new());
    let settings = format!(
        "comfyui.url = '{}'\ncommands.max_landlock_abi = 2\ndesktop.open = true",
        broken.url
    );
    let report = Setup::new(&settings)
        .env("PATH", "/nonexistent")
        .cli_failure(&["doctor"]);
    for remedy in [
        "check comfyui.url",
        "install bubblewrap",
        "xdg-open is not on PATH",
        "3 of ",
    ] {
        assert_has(&report, remedy);
    }
}

#[test]
fn connect_prints_settings_with_no_token_in_them() {
    let booth = Booth::start();
    for (frontend, wanted) in [
        ("open-webui", "host.docker.internal"),
        ("open-webui", &format!("{}/open-webui\n", booth.url)),
        ("curl", &booth.url),
        ("mcp", "/mcp"),
        ("claude-desktop", "mcpServers"),
        ("cursor", "--replies"),
        ("gemini", "mcp_toolbooth_*"),
        ("claude-ai", "[oauth]"),
    ] {
        let text = booth.cli(&["connect", frontend]);
        assert_has(&text, wanted);
        assert_lacks(&text, "tb_");
    }
    assert_has(booth.cli(&["completions", "bash"]), "--skip-conflicts");
}

#[test]
fn a_launcher_says_why_it_does_not_start_its_client() {
    let booth = Booth::start();
    booth.write("../connect.sh", booth.cli(&["connect", "codex"]));
    let launch = |setup: &Setup, flag: &str| {
        let line = format!("sh connect.sh && .local/bin/toolbooth-codex {flag}");
        let mut shell = std::process::Command::new("/bin/sh");
        shell.args(["-c", &line]).current_dir(setup.home());
        shell
            .env_clear()
            .env("HOME", setup.home())
            .env("PATH", "/usr/bin:/bin");
        String::from_utf8(shell.output().unwrap().stderr).unwrap()
    };
    assert_has(
        launch(&booth, "--yolo"),
        "--yolo would let Codex write outside",
    );
    assert_has(launch(&booth.stop().0, ""), "no daemon is running");
}

#[test]
fn connect_gives_hosted_clients_the_public_url() {
    let setup = Setup::new("server.public_url = 'https://booth.example'\noauth.enabled = true");
    for frontend in ["claude-ai", "chatgpt"] {
        let text = setup.cli(&["connect", frontend]);
        assert_has(&text, "URL    https://booth.example/mcp?replies=text\n");
        assert_lacks(&text, "[oauth]");
    }
}

#[test]
fn the_stdio_bridge_uses_the_agent_token_and_outlives_a_restart() {
    let booth = Booth::start();
    let mut bridge = Process(
        booth
            .command(&["mcp"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap(),
    );
    let (mut input, mut output) = (
        bridge.0.stdin.take().unwrap(),
        BufReader::new(bridge.0.stdout.take().unwrap()).lines(),
    );
    let mut ask = |method: &str, params: Value| {
        writeln!(
            input,
            "{}",
            json!({"jsonrpc": "2.0", "id": 7, "method": method, "params": params})
        )
        .unwrap();
        serde_json::from_str::<Value>(&output.next().unwrap().unwrap()).unwrap()
    };
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
    assert_eq!(
        ask("initialize", hello)["result"]["protocolVersion"],
        "2025-06-18"
    );
    let (setup, _) = booth.stop();
    assert_has(
        &ask("tools/list", json!({}))["error"]["message"],
        "toolbooth serve",
    );
    let booth = setup.start();
    assert_eq!(
        ask("tools/call", json!({"name": "list_files"}))["result"]["isError"],
        false
    );
    assert_eq!(booth.calls("")[0]["token"], "agent");
}

#[test]
fn the_service_unit_keeps_odd_paths_whole_and_the_daemon_reports_readiness() {
    let setup = Setup::new("");
    setup.write("100% $odd/a", "");
    setup.cli(&["service", "install", "--workspace", "ws/100% $odd"]);
    let unit = std::fs::read_to_string(setup.home().join(".config/systemd/user/toolbooth.service"))
        .unwrap();
    assert_has(&unit, r#"/ws/100%% $$odd""#);
    assert_lacks(&unit, "User=");

    let path = setup.home().join("notify.sock");
    let (socket, mut message) = (
        std::os::unix::net::UnixDatagram::bind(&path).unwrap(),
        [0; 64],
    );
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let _booth = setup.env("NOTIFY_SOCKET", path.to_str().unwrap()).start();
    socket.recv(&mut message).unwrap();
    assert!(message.starts_with(b"READY=1"));
}

#[test]
#[ignore = "needs systemd-analyze"]
fn systemd_accepts_both_units() {
    let setup = Setup::new("");
    let system = include_str!("../../config/toolbooth.service").replace(
        "ExecStart=toolbooth",
        concat!("ExecStart=", env!("CARGO_BIN_EXE_toolbooth")),
    );
    for (scope, unit) in [
        ("--system", system),
        ("--user", setup.cli(&["service", "install", "--print"])),
    ] {
        setup.write("toolbooth.service", unit);
        let mut verify = std::process::Command::new("systemd-analyze");
        let output = verify
            .args(["verify", scope])
            .arg(setup.path("toolbooth.service"))
            .env("XDG_RUNTIME_DIR", setup.home())
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        assert!(
            !String::from_utf8_lossy(&output.stderr).contains("toolbooth.service"),
            "{output:?}"
        );
    }
}
