//! What a command can and cannot do, under each tier and as each kind of user.

use std::fs;
use std::net::{TcpListener, UdpSocket};
use std::os::unix::net::{UnixDatagram, UnixListener};

use crate::support::*;

/// Whether any process of the machine has this among its arguments.
pub fn is_running(argument: &str) -> bool {
    let lines = fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .flat_map(|entry| fs::read(entry.path().join("cmdline")));
    lines.into_iter().any(|line| {
        line.split(|byte| *byte == 0)
            .any(|word| word == argument.as_bytes())
    })
}

/// A number of seconds for `sleep` that no other test uses.
pub fn unique_duration(booth: &Booth) -> String {
    format!("300.{}", booth.pid())
}

fn listed_commands_run_unasked_read_only_and_blind_to_secrets(variant: Variant) {
    let setup = variant.setup("commands.allow = ['echo', 'ls', 'find', 'date', 'cat', 'chmod']");
    [
        ("keep", "plain"),
        (".env", "SECRET=1"),
        ("sub/.env", "SECRET=2"),
        ("sub/open", "open"),
        (".ssh/key", "SECRET"),
    ]
    .iter()
    .for_each(|(path, text)| setup.write(path, text));
    setup.link("notes", ".env");
    let (booth, _) = variant.start(setup);
    let agent = &booth.agent;
    assert_eq!(
        agent.run(
            "run_shell_command",
            json!({"command": "echo", "args": r#"["a; touch x", "$(id)"]"#})
        )["stdout"],
        "a; touch x $(id)\n"
    );
    for command in [
        "echo a; touch x",
        "echo $(touch x)",
        "echo \"`touch x`\"",
        "echo a\ntouch x",
        "./ls",
        "env touch x",
        "ls > x",
        "X=1 ls",
    ] {
        agent
            .call("run_shell_command", json!({"command": command}))
            .approval_id();
    }
    agent
        .call(
            "run_shell_command",
            json!({"command": "ls", "network": "full"}),
        )
        .approval_id();
    assert_eq!(succeeds(agent, "cat keep 'sub/open'"), "plainopen");
    assert_has(&fails(agent, "find keep -delete")["note"], "commands.allow");
    is_kept_out(agent, "chmod 0 keep");
    booth.write("fresh.pem", "SECRET");
    for command in [
        "date -f .env",
        "cat sub/.env",
        "cat notes",
        "cat .ssh/key",
        "cat fresh.pem",
    ] {
        assert_lacks(is_kept_out(agent, command), "SECRET");
    }
    assert_has(&fails(agent, "cat .env")["note"], "workspace.deny");
    assert_eq!(booth.text("keep"), "plain");
    assert!(!booth.has("x"));
}

fn nothing_outlives_a_command(variant: Variant) {
    let (booth, agent) = variant.plain();
    let long = unique_duration(&booth);
    assert_eq!(succeeds(&agent, "cat"), "");
    assert_eq!(succeeds(&agent, &format!("sleep {long} & echo ok")), "ok\n");
    assert!(!is_running(&long));
    let command =
        format!("echo begun; (setsid sh -c 'trap \"\" TERM; sleep {long}; touch late') & wait");
    let output = agent.run(
        "run_shell_command",
        json!({"command": command, "timeout_secs": 1}),
    );
    assert_eq!(
        (&output["timed_out"], &output["stdout"]),
        (&json!(true), &json!("begun\n"))
    );
    assert!(!is_running(&long));
    assert!(!booth.has("late"));

    agent.run(
        "run_shell_command",
        json!({"command": format!("setsid sleep {long} & wait"), "background": true}),
    );
    eventually("the job runs", || is_running(&long).then_some(()));
    booth.crash();
    eventually("the job dies with the daemon", || {
        (!is_running(&long)).then_some(())
    });
}

fn nothing_of_the_daemons_or_the_operators_is_reachable(variant: Variant) {
    let setup = variant
        .setup("commands.env = ['SHARED', 'SET=1'] # SECRET")
        .env("TOOLBOOTH_AGENT_TOKEN", "SECRET-token")
        .env("API_KEY", "SECRET")
        .env("SHARED", "yes");
    setup.write("../diary", "SECRET");
    let (booth, agent) = variant.start(setup);
    let (pid, home) = (booth.pid(), booth.home().display());
    assert_eq!(succeeds(&agent, "echo $SHARED $SET"), "yes 1\n");
    assert_lacks(
        sh(
            &agent,
            &format!("env; cat /proc/{pid}/environ /proc/$PPID/environ /proc/1/environ"),
        ),
        "SECRET",
    );
    for path in [
        format!("{home}/data/operator.token"),
        format!("{home}/config.toml"),
        "../diary".into(),
        "/etc/shadow".into(),
        "$HOME/../../toolbooth.db".into(),
    ] {
        assert_eq!(is_kept_out(&agent, &format!("cat {path}"))["stdout"], "");
    }
    assert_has(
        &fails(&agent, &format!("cat {home}/diary"))["note"],
        "commands.read_paths",
    );
    assert_has(
        succeeds(&agent, "grep CapEff /proc/self/status"),
        "0000000000000000",
    );
    is_kept_out(&agent, "unshare --user true");
    is_kept_out(&agent, "echo x > ../planted");
    assert!(!booth.has("../planted"));
}

fn writes_stay_in_the_writable_folders_and_the_tokens_root(variant: Variant) {
    let setup = variant.setup("workspace.writable = ['out', 'mine']\ncommands.read_paths = ['.']");
    ["out/a", "src/a", "mine/a"]
        .iter()
        .for_each(|path| setup.write(path, "old"));
    setup.write("../shown", "shown");
    let (booth, agent) = variant.start(setup);
    assert_eq!(
        succeeds(&agent, "cat ../shown && echo new > out/a"),
        "shown"
    );
    assert_has(
        &fails(&agent, "echo new > src/a")["note"],
        "workspace.writable",
    );
    for command in [
        "truncate -s 0 src/a",
        "mv src/a out/b",
        "ln src/a out/c",
        "cat ../data/operator.token",
        "cat ../config.toml",
    ] {
        is_kept_out(&agent, command);
    }
    let bound = booth.token(json!({"name": "bound", "root": "mine", "interactive": true}));
    succeeds(&bound, "echo new > a");
    is_kept_out(&bound, "cat ../out/a");
    is_kept_out(
        &booth.token(
            json!({"name": "reader", "permissions": ["read", "execute"], "interactive": true}),
        ),
        "echo no > out/a",
    );
    is_kept_out(
        &booth.token(json!({"name": "blind", "permissions": ["execute"], "interactive": true})),
        "cat out/a",
    );
    assert_eq!(
        ["out/a", "src/a", "mine/a"].map(|path| booth.text(path)),
        ["new\n", "old", "new\n"]
    );
}

fn secrets_and_gits_controls_are_masked_or_the_tier_says_that_they_are_not(variant: Variant) {
    let setup = variant.setup("workspace.deny = ['conf/secret.json']");
    [".env", "conf/secret.json"]
        .iter()
        .for_each(|path| setup.write(path, "SECRET"));
    [".git/config", ".git/hooks/sample", "conf/open"]
        .iter()
        .for_each(|path| setup.write(path, "old"));
    let (booth, agent) = variant.start(setup);
    if variant.tier == "landlock" {
        assert_has(
            &booth.agent.run("get_system_info", json!({}))["sandbox_gaps"],
            ".env",
        );
        booth
            .agent
            .call("run_shell_command", json!({"command": "cat .env"}))
            .approval_id();
        assert_has(&booth.pending()["preview"]["warnings"], ".git");
    } else {
        assert_has(&fails(&agent, "cat .env")["stderr"], "Permission denied");
        assert_has(&fails(&agent, "mv conf open")["stderr"], "busy");
    }
    for command in [
        "echo x > .env",
        "rm .env",
        "ln .env copy",
        "echo x > .git/hooks/pre-commit",
        "echo x > .git/config",
        "mv .git old",
    ] {
        assert_has(&fails(&agent, command)["stderr"], "Permission denied");
    }
    succeeds(
        &agent,
        "ln conf/open linked && rm linked && echo x > .git/index",
    );
    assert_has(
        &sh(&agent, "echo ../elsewhere > .git/commondir")["note"],
        "was refused",
    );
    let mut names: Vec<_> = fs::read_dir(booth.path(""))
        .unwrap()
        .map(|entry| entry.unwrap().file_name())
        .collect();
    names.sort();
    assert_eq!(names, [".env", ".git", "conf"]);
    assert_eq!(booth.text(".env"), "SECRET");
    assert_eq!(booth.text(".git/config"), "old");
    assert!(!booth.has(".git/commondir"));
}

fn a_tokens_home_outlasts_a_restart_and_its_temporary_folder_does_not(variant: Variant) {
    let (booth, agent) = variant.start(variant.setup("commands.allow = ['cat']"));
    succeeds(
        &agent,
        "echo cached > ~/cache && echo x > $TMPDIR/left && f=$(mktemp) && cat > $f <<END && head -c 1 /dev/urandom > /dev/null\ntext\nEND",
    );
    let booth = booth.restart();
    let agent = agent.at(&booth.url);
    assert_eq!(
        succeeds(&agent, "cat ~/cache; ls $TMPDIR | grep -c left || true"),
        "cached\n0\n"
    );
    is_kept_out(
        &booth.token(json!({"name": "other", "interactive": true})),
        "cat ~/cache",
    );
    let home = succeeds(&agent, "echo $HOME");
    is_kept_out(&agent, &format!("cat {}/cache", home.trim()));
    assert_eq!(sh(&agent, "no-such-program")["exit_code"], 127);
    assert_eq!(sh(&agent, "kill -9 $$")["exit_code"], 137);
}

fn git_and_compilers_work(variant: Variant) {
    let setup = variant
        .setup("")
        .env("PATH", "/usr/local/bin:/usr/bin:/bin");
    setup.write(
        "../.gitconfig",
        "[user]\nname = Op \\\"E\\\" Rator\nemail = op@example.com\n[alias]\nleak = SECRET",
    );
    setup.write("a.c", "int main(void) { return 7; }");
    setup.write(".env", "SECRET");
    let (_booth, agent) = variant.start(setup);
    succeeds(&agent, "git init -q");
    succeeds(&agent, "git add -A");
    assert_has(
        &fails(&agent, "git commit")["stderr"],
        "empty commit message",
    );
    succeeds(
        &agent,
        "git commit -qm first && git checkout -qb next && git stash -q && git gc -q",
    );
    assert_eq!(
        succeeds(&agent, "git log --name-only '--format=%an %ae'"),
        "Op \"E\" Rator op@example.com\n\na.c\n"
    );
    assert_lacks(succeeds(&agent, "git config --list"), "SECRET");
    assert_eq!(sh(&agent, "cc a.c -o a && ./a")["exit_code"], 7);
    succeeds(
        &agent,
        "python3 -m venv --without-pip env && env/bin/python -c 'import multiprocessing as m; m.Lock(); m.Pool(2).map(abs, [1])'",
    );
}

fn there_is_no_network_unless_it_is_asked_for(variant: Variant) {
    let setup = variant.setup("").env("PATH", "/usr/bin:/bin");
    let (tcp, udp) = (
        TcpListener::bind("127.0.0.1:0").unwrap(),
        UdpSocket::bind("127.0.0.1:0").unwrap(),
    );
    let _listening = (
        UnixListener::bind(setup.path("in.sock")).unwrap(),
        UnixListener::bind(setup.path("../out.sock")).unwrap(),
        UnixDatagram::bind(setup.path("gram.sock")).unwrap(),
    );
    let (_booth, agent) = variant.start(setup);
    let python = |code: &str| format!("python3 -c \"from socket import *; {code}\"");
    let to_tcp = python(&format!(
        "create_connection(('127.0.0.1', {}))",
        tcp.local_addr().unwrap().port()
    ));
    assert_has(&fails(&agent, &to_tcp)["note"], "network \\\"full\\\"");
    for code in [
        "socket(AF_UNIX).connect('in.sock')",
        "socket(AF_UNIX).connect('../out.sock')",
        "socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b'x', 'gram.sock')",
    ] {
        assert_has(&fails(&agent, &python(code))["stderr"], "Error: [Errno");
    }
    let to_udp = |word: &str| {
        python(&format!(
            "socket(AF_INET, SOCK_DGRAM).sendto(b'{word}', ('127.0.0.1', {}))",
            udp.local_addr().unwrap().port()
        ))
    };
    sh(&agent, &to_udp("0"));
    let online = agent.run(
        "run_shell_command",
        json!({"command": format!("{to_tcp} && {}", to_udp("1")), "network": "full"}),
    );
    assert_eq!(online["exit_code"], 0, "{online}");
    let mut first = [0];
    udp.recv(&mut first).unwrap();
    assert_eq!(&first, b"1");
}

fn memory_and_processes_are_limited(variant: Variant) {
    let (booth, agent) =
        variant.start(variant.setup("commands.max_memory_mb = 64\ncommands.max_processes = 20"));
    let long = unique_duration(&booth);
    assert_has(
        &fails(&agent, "dd if=/dev/zero of=/dev/null bs=200M count=1")["note"],
        "commands.max_memory_mb",
    );
    let together =
        format!("for n in 1 2 3 4; do dd if=/dev/zero bs=30M count=1 | sleep {long} & done; wait");
    assert_has(&sh(&agent, &together)["note"], "commands.max_memory_mb");
    assert_has(
        &sh(
            &agent,
            &format!("for n in $(seq 40); do sleep {long} & done; wait"),
        )["note"],
        "commands.max_processes",
    );
    assert!(!is_running(&long));
}

in_every_variant! {
    with_old_landlock:
    listed_commands_run_unasked_read_only_and_blind_to_secrets
    nothing_outlives_a_command
    nothing_of_the_daemons_or_the_operators_is_reachable
    writes_stay_in_the_writable_folders_and_the_tokens_root
    secrets_and_gits_controls_are_masked_or_the_tier_says_that_they_are_not
    a_tokens_home_outlasts_a_restart_and_its_temporary_folder_does_not
    git_and_compilers_work
    there_is_no_network_unless_it_is_asked_for
    memory_and_processes_are_limited
}

#[test]
#[ignore = "needs bubblewrap, Landlock, git, python3 with venv, and node"]
fn an_agent_builds_tests_and_commits_three_projects_through_the_api_alone() {
    for tier in ["bubblewrap", "landlock"] {
        // The real home, since that is where toolchains are.
        let mut setup = Setup::new(&format!("commands.sandbox = '{tier}'"));
        setup
            .environment
            .extend(std::env::vars().filter(|(name, _)| {
                ["HOME", "RUSTUP_HOME", "PYENV_ROOT"].contains(&name.as_str())
            }));
        let booth = setup.start();
        let agent = booth.trusted();
        for (path, content) in [
            (".gitignore", "target\nenv\n__pycache__\n"),
            (
                "rust/Cargo.toml",
                "[package]\nname = 'demo'\nedition = '2021'\n",
            ),
            (
                "rust/src/lib.rs",
                "#[test]\nfn adds() { assert_eq!(1 + 1, 3); }\n",
            ),
            (
                "py/test_it.py",
                "import unittest\nclass It(unittest.TestCase):\n    def test(self): self.assertEqual(1 + 1, 2)\n",
            ),
            ("js/package.json", r#"{"scripts": {"test": "node --test"}}"#),
            (
                "js/it.test.js",
                "require('node:test')('adds', () => require('node:assert').equal(1 + 1, 2));\n",
            ),
        ] {
            agent.run("write_file", json!({"path": path, "content": content}));
        }
        assert_has(
            &fails(&agent, "cd rust && cargo test --offline")["stdout"],
            "1 failed",
        );
        agent.run(
            "edit_file",
            json!({"path": "rust/src/lib.rs", "edits": [{"old_text": "3", "new_text": "2"}]}),
        );
        assert_has(
            succeeds(&agent, "cd rust && cargo test --offline"),
            "1 passed",
        );
        assert_has(
            succeeds(
                &agent,
                "cd py && python3 -m venv env && env/bin/pip --version && env/bin/python -m unittest 2>&1",
            ),
            "Ran 1 test",
        );
        assert_has(succeeds(&agent, "cd js && npm test"), "pass 1");
        succeeds(&agent, "git init -q");
        succeeds(&agent, "git add -A && git commit -qm 'Add three projects'");
        assert_eq!(succeeds(&agent, "git status --short"), "");
    }
}

#[test]
#[ignore = "needs bubblewrap and git"]
fn a_command_leaves_nothing_for_the_operators_git_to_run_or_lose() {
    let setup = Setup::new("commands.sandbox = 'bubblewrap'\nworkspace.deny = ['private']");
    [("private/plan", "x"), ("a", "x"), (".env", "SECRET")]
        .iter()
        .for_each(|(path, text)| setup.write(path, text));
    setup.person("git init -q && git add a private && git commit -qm first");
    let booth = setup.start();
    let agent = booth.trusted();
    succeeds(&agent, "echo y > a && git commit -qam second");
    assert_eq!(succeeds(&agent, "git ls-files"), "a\nprivate/plan\n");
    assert_lacks(
        is_kept_out(&agent, "date -f .git/config"),
        "repositoryformatversion",
    );

    assert_eq!(
        sh(
            &agent,
            "git clone -q --no-checkout . copy && git worktree add -q --no-checkout tree"
        )["note"],
        Value::Null
    );
    let plant = "git init -q inner && cd inner && git commit -q --allow-empty -m x && cd .. && git add inner && git -C inner config core.fsmonitor 'touch ../ran'";
    assert_has(&sh(&agent, plant)["note"], "core.fsmonitor");
    booth.person("git status");
    assert!(!booth.has("ran"));
}

#[test]
#[ignore = "needs bubblewrap"]
fn commands_that_start_during_writes_succeed_and_leave_no_files() {
    let (booth, agent) = Booth::trusting(
        "commands.sandbox = 'bubblewrap'\nlimits = { calls_per_minute = 100000, repeat_limit = 100000 }",
    );
    std::thread::scope(|threads| {
        let commands = threads.spawn(|| (0..40).for_each(|_| drop(succeeds(&agent, "true"))));
        for version in (0..).take_while(|_| !commands.is_finished()) {
            agent.run(
                "write_file",
                json!({"path": "a", "content": version.to_string()}),
            );
        }
    });
    let names: Vec<_> = std::fs::read_dir(booth.path(""))
        .unwrap()
        .map(|entry| entry.unwrap().file_name())
        .collect();
    assert_eq!(names, ["a"]);
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_data_directory_in_the_workspace_is_hidden_and_cannot_be_moved() {
    let mut setup = Setup::new("commands.sandbox = 'bubblewrap'");
    setup.data = setup.path("var/data");
    let booth = setup.start();
    let agent = booth.trusted();
    is_kept_out(&agent, "cat var/data/operator.token");
    is_kept_out(&agent, "mv var moved");
    succeeds(&agent, "echo x > ~/cache");
}

#[test]
fn with_no_sandbox_that_works_commands_are_refused_and_the_rest_goes_on() {
    let mut exposed = Setup::new("commands.sandbox = 'landlock'");
    exposed.data = exposed.path("data");
    for (setup, cause) in [
        (
            Setup::new("commands.max_landlock_abi = 2").env("PATH", "/nonexistent"),
            "bubblewrap is not installed",
        ),
        (exposed, "Landlock"),
    ] {
        let booth = setup.start();
        let detail = booth
            .agent
            .call("run_shell_command", json!({"command": "ls"}))
            .refused(503, "unavailable");
        assert_has(&detail, cause);
        assert_has(&detail, "commands.sandbox");
        assert_eq!(
            booth.agent.run("get_system_info", json!({}))["sandbox"],
            "unavailable"
        );
    }
}
