use std::fs;
use std::os::unix::fs::MetadataExt;

use crate::support::*;

#[test]
fn the_first_start_makes_private_files_and_prints_no_token_to_a_log() {
    let booth = Booth::start();
    for file in [
        "operator.token",
        "agent.token",
        "toolbooth.db",
        "toolbooth.db-wal",
        "journal.db",
    ] {
        assert_eq!(
            booth.data.join(file).metadata().unwrap().mode() & 0o777,
            0o600,
            "{file}"
        );
    }
    let log = eventually("it says what to do next", || {
        Some(booth.log()).filter(|log| log.contains("curl"))
    });
    assert_has(&log, &booth.url);
    assert_lacks(&log, "tb_");
}

#[test]
fn tokens_in_the_environment_replace_the_files() {
    let booth = Booth::start();
    let from_file = booth.agent.clone();
    let booth = booth
        .stop()
        .0
        .env("TOOLBOOTH_AGENT_TOKEN", "from-the-environment")
        .start();
    booth.agent.get("/v1/tools").body();
    from_file
        .at(&booth.url)
        .get("/v1/tools")
        .refused(401, "unauthenticated");
    assert_has(
        booth
            .stop()
            .0
            .env("TOOLBOOTH_OPERATOR_TOKEN", "from-the-environment")
            .failed_start(),
        "same as",
    );
}

#[test]
fn a_second_daemon_on_the_same_data_is_refused() {
    let booth = Booth::start();
    assert_has(booth.failed_start(), &format!("process {}", booth.pid()));
    booth.agent.run("list_files", json!({}));
}

#[test]
fn a_stop_answers_held_calls_ends_streams_and_closes_the_log() {
    let booth = Booth::start();
    let (mut events, agent) = (booth.operator.events(), booth.agent.clone());
    let held =
        std::thread::spawn(move || agent.call("write_file", json!({"path": "a", "content": ""})));
    events.until("approval_requested");
    let (setup, status) = booth.stop();
    assert!(status.success());
    assert!(!setup.data.join("toolbooth.db-wal").exists());
    assert!(!setup.data.join("daemon.json").exists());
    held.join().unwrap().refused(503, "unavailable");
    assert_eq!(texts(&setup.start().calls(""), "outcome"), ["unavailable"]);
}

#[test]
fn bad_settings_are_refused_with_their_cause() {
    for (settings, cause) in [
        ("[limits]\n\nmax_output = 1", "line 3"),
        ("[limits]\ncalls_per_minute = 0", "nonzero"),
        ("tools.disabled = ['write_fil']", "Did you mean write_file?"),
        ("workspace.writable = ['../x']", "not inside the workspace"),
        ("workspace.deny = ['[a']", "workspace.deny"),
        ("comfyui.url = 'localhost:8188'", "http://"),
        ("server.tls_cert = 'a.pem'", "together"),
        ("[[grants]]\ntools = []", "[[grants]]"),
    ] {
        assert_has(Setup::new(settings).failed_start(), cause);
    }
    assert_has(
        Setup::new("")
            .env("TOOLBOOTH_WORKSPACE", "missing")
            .failed_start(),
        "the workspace missing",
    );
}

#[test]
fn a_flag_beats_the_environment_which_beats_the_file() {
    let setup = Setup::new("\u{feff}[workspace]\r\nroot = 'from-file'\r\n")
        .env("TOOLBOOTH_WORKSPACE", "from-environment");
    let complaint = |command: &mut std::process::Command| {
        String::from_utf8(command.output().unwrap().stderr).unwrap()
    };
    assert_has(
        complaint(&mut setup.command(&["serve", "--workspace", "from-flag"])),
        "from-flag",
    );
    assert_has(
        complaint(&mut setup.command(&["serve"])),
        "from-environment",
    );
    assert_has(
        complaint(setup.command(&["serve"]).env_remove("TOOLBOOTH_WORKSPACE")),
        "from-file",
    );
}

#[test]
fn the_example_settings_load_with_every_line_switched_on() {
    let example = include_str!("../../config/toolbooth.toml");
    Booth::with(example).agent.run("list_files", json!({}));
    // A setting is commented out with no space after the `#`.
    let switched_on: Vec<_> = example
        .lines()
        .map(|line| {
            line.strip_prefix('#')
                .filter(|rest| !rest.starts_with(' '))
                .unwrap_or(line)
        })
        .collect();
    toolbooth::Settings::from_toml(&switched_on.join("\n")).unwrap();
}

#[test]
fn data_from_a_newer_version_is_refused_untouched() {
    for database in ["toolbooth.db", "journal.db"] {
        let (setup, _) = Booth::start().stop();
        Booth::sql(
            &setup,
            database,
            "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time) VALUES (9999, '', 1, x'', 0)",
        );
        let contents = || {
            let files = fs::read_dir(&setup.data)
                .unwrap()
                .map(|entry| entry.unwrap().path());
            files
                .map(|path| (fs::read(&path).ok(), path))
                .collect::<std::collections::BTreeSet<_>>()
        };
        let before = contents();
        assert_has(setup.failed_start(), "newer toolbooth");
        assert!(contents() == before);
    }
}

#[test]
fn the_daemons_own_log_can_be_json() {
    let mut setup = Setup::new("").env("TOOLBOOTH_LOG_FORMAT", "json");
    // The welcome on standard output is no part of the log.
    setup.after_shell("exec >/dev/null");
    let (setup, _) = setup.start().stop();
    let lines: Value = setup
        .log()
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .collect();
    assert_has(texts(&lines, "message").join("\n"), "stopping");
}
