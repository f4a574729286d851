//! Everyday lines, in the sandbox and in plain bash, from a home with a developer's usual settings.

use std::process::{Command, Stdio};

use crate::support::*;

const FILES: &[(&str, &str)] = &[
    (
        "../.gitconfig",
        "[user]\nname = Dev Eloper\nemail = dev@example.com\n[init]\ndefaultBranch = main\n[core]\nautocrlf = input\neditor = vim\n\
         [pull]\nrebase = true\n[push]\nautoSetupRemote = true\n[diff]\nnoprefix = true\n[alias]\nst = status --short --branch\n\
         [credential]\nhelper = store\n[includeIf \"gitdir:~/ws/\"]\npath = ~/.config/git/work\n",
    ),
    ("../.config/git/work", "[user]\nemail = dev@work.example\n"),
    ("../.config/git/ignore", "*.private\n.idea/\n"),
    ("../.config/pip/pip.conf", "[global]\ntimeout = 42\n"),
    (
        "../.npmrc",
        "save-exact=true\naudit=false\nfund=false\nupdate-notifier=false\n",
    ),
    ("../.cargo/config.toml", "[alias]\nt = 'test'\n"),
    ("../scripts/tool", "#!/bin/sh\nprintf '[%s]' \"$@\"\n"),
    ("../notes.md", "Outside\n"),
    (".gitignore", ".venv\n__pycache__\nnode_modules\ntarget\n"),
    ("notes.private", "Mine\n"),
    (
        "test_it.py",
        "import unittest\nclass It(unittest.TestCase):\n    def test(self): self.assertEqual(1 + 1, 2)\n",
    ),
    (
        "package.json",
        "{\"name\": \"app\", \"scripts\": {\"greet\": \"echo hello from $npm_package_name\"}}\n",
    ),
    ("it.test.js", "require('node:test')('adds', () => {});\n"),
    (
        "library/package.json",
        "{\"name\": \"library\", \"version\": \"1.0.0\"}\n",
    ),
    ("library/index.js", "module.exports = 42;\n"),
    (
        "app.c",
        "#include <stdio.h>\nint main(void) { puts(\"built\"); }\n",
    ),
    (
        "Makefile",
        "app: app.o\nbroken:\n\texit 3\nclean:\n\trm app app.o\n",
    ),
];

const DATES: [&str; 2] = ["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"];

/// Each path with its kind, mode and contents. What holds times or its own path counts by name.
const STATE: &str = r"
    find . \( -name '*.git' -o -name .venv -o -name target -o -name __pycache__ \) -prune -printf '%p\n' \
        -o -type f -printf '%m ' -exec cksum {} \; -o -printf '%p %y %m %l\n' | sort
    if [ -d .git ]; then git for-each-ref; git ls-files --stage; cat .git/HEAD .git/config; fi";

fn developers_machine(tier: &str) -> Setup {
    let mut setup = Setup::new(&format!(
        "{NO_RATE_LIMITS}\ncommands.sandbox = '{tier}'\ncommands.env = {DATES:?}"
    ));
    for (path, text) in FILES {
        setup.write(path, text);
    }
    setup.person("cd; chmod +x scripts/tool; mkdir bin; ln -s ../scripts/tool bin/tool-of-mine");
    let path = format!(
        "{}/bin:/usr/bin:{}",
        setup.home().display(),
        std::env::var("PATH").unwrap()
    );
    let real_home = std::env::home_dir().unwrap();
    let rustup = std::env::var_os("RUSTUP_HOME").map_or(real_home.join(".rustup"), Into::into);
    for name in DATES {
        setup = setup.env(name, "2020-01-01T00:00:00Z");
    }
    setup
        .env("PATH", &path)
        .env("RUSTUP_HOME", rustup.to_str().unwrap())
        .env("LANG", "C.UTF-8")
}

#[derive(Debug, PartialEq)]
struct Outcome {
    stdout: String,
    stderr: String,
    exit_code: Option<i64>,
    files: String,
}

impl Outcome {
    fn new(setup: &Setup, stdout: &str, stderr: &str, exit_code: Option<i64>) -> Self {
        let anywhere = |text: &str| text.replace(setup.home().to_str().unwrap(), "~");
        Self {
            stdout: anywhere(stdout),
            stderr: anywhere(stderr),
            exit_code,
            files: anywhere(&setup.person(STATE)),
        }
    }
}

fn in_plain_bash(setup: &Setup, line: &str) -> Outcome {
    let mut bash = Command::new("bash");
    bash.args(["-c", line])
        .current_dir(setup.path(""))
        .stdin(Stdio::null());
    bash.env_clear()
        .env("HOME", setup.home())
        .envs(setup.environment.iter().cloned());
    let output = bash.output().unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    Outcome::new(
        setup,
        &stdout,
        &stderr,
        output.status.code().map(Into::into),
    )
}

fn compare_with_plain_bash(tier: &str) {
    let plain = developers_machine(tier);
    let booth = developers_machine(tier).start();
    let agent = booth.trusted();
    let lines = include_str!("everyday.txt").lines();
    let mut successes = 0;
    for line in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (line, note) = line
            .split_once(" => ")
            .map_or((line, None), |(line, note)| (line, Some(note)));
        let expected = in_plain_bash(&plain, line);
        let reply = sh(&agent, line);
        if let Some(note) = note {
            assert_has(&reply["note"], note);
            continue;
        }
        let text = |stream: &str| reply[stream].as_str().unwrap();
        let outcome = Outcome::new(
            &booth,
            text("stdout"),
            text("stderr"),
            reply["exit_code"].as_i64(),
        );
        assert_eq!(outcome, expected, "{line}");
        assert_eq!(reply["note"], Value::Null, "{line}");
        // Lines that fail for want of a program would agree too.
        assert!(
            expected.exit_code != Some(127) || line.starts_with("no-such"),
            "{line}: {expected:?}"
        );
        successes += usize::from(expected.exit_code == Some(0));
    }
    assert!(successes >= 65, "{successes}");
}

#[test]
#[ignore = "needs bubblewrap, git, python3 with venv, node, make, cc, xz and zip"]
fn everyday_lines_do_under_bubblewrap_what_they_do_in_plain_bash() {
    compare_with_plain_bash("bubblewrap");
}

#[test]
#[ignore = "needs Landlock, git, python3 with venv, node, make, cc, xz and zip"]
fn everyday_lines_do_under_landlock_what_they_do_in_plain_bash() {
    compare_with_plain_bash("landlock");
}
