//! Other people's clients, and a real browser. `.ci/run` installs them and puts them on `PATH`.

use std::process::Command;

use crate::snapshots::with_every_tool;
use crate::support::*;

pub fn folder() -> std::path::PathBuf {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/clients")
}

#[track_caller]
fn passes(booth: &Booth, program: &str, arguments: &[&str]) {
    booth.write("hello.txt", "hello\n");
    let mut command = Command::new(program);
    command
        .args(arguments)
        .current_dir(folder())
        .env("TOOLBOOTH_URL", &booth.url)
        .env("TOOLBOOTH_TOKEN", &booth.agent.secret);
    command
        .env("OPERATOR_TOKEN", &booth.operator.secret)
        .env("BOOTH_HOME", booth.home());
    assert_succeeds(command);
}

#[track_caller]
fn assert_succeeds(mut command: Command) {
    command.env("BOOTH_PROGRAM", env!("CARGO_BIN_EXE_toolbooth"));
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{}\n{}",
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    );
}

#[test]
#[ignore = "needs the Python packages of tests/clients"]
fn the_python_clients_and_providers_sdks_work() {
    passes(
        &with_every_tool(),
        "python",
        &["-m", "pytest", "-q", "-p", "no:cacheprovider"],
    );
}

#[test]
#[ignore = "needs Node.js 22 and the npm packages of tests/clients"]
fn the_typescript_mcp_client_works_and_the_conformance_scenarios_pass() {
    // Two checks call a tool of a fixed name, to see what else comes on its stream.
    let declared = |name| {
        format!(
            "[[custom_tools]]\nname = '{name}'\ndescription = 'Say hi.'\nargv = ['echo', 'hi']\napproval = 'never'\n"
        )
    };
    let settings = format!(
        "commands.sandbox = 'none'\n{}{}",
        declared("test_streaming_elicitation"),
        declared("test_logging_tool")
    );
    let booth = Booth::with(&settings);
    // Those checks wait only 600 ms, and a daemon's first command also makes the stand-in for `/etc`.
    assert_eq!(
        booth.agent.run("test_logging_tool", json!({}))["stdout"],
        "hi\n"
    );
    passes(&booth, "node", &["--test", "mcp.test.js"]);
}

/// Such a test file starts its own daemons.
#[track_caller]
fn node_passes(file: &str) {
    let mut node = Command::new("node");
    node.args(["--test", file]).current_dir(folder());
    assert_succeeds(node);
}

#[test]
#[ignore = "needs bubblewrap and the npm packages of tests/clients"]
fn the_coding_clients_work_from_what_connect_prints() {
    // With only a loopback, no client can report home or update itself.
    let mut node = Command::new("bwrap");
    node.args(["--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"])
        .args(["node", "--test", "coding/clients.test.js"])
        .current_dir(folder());
    assert_succeeds(node);
}

#[test]
#[ignore = "needs bubblewrap and the npm packages of tests/clients"]
fn a_text_reply_costs_few_more_tokens_than_its_bare_text() {
    node_passes("token-cost.test.js");
}

#[test]
#[ignore = "needs Chromium, and the npm and Python packages of tests/clients"]
fn both_sdks_sign_in_by_oauth_with_consent_in_the_console() {
    node_passes("oauth/oauth.test.js");
}

#[test]
#[ignore = "needs curl, Chromium and the npm packages of tests/clients"]
fn the_console_gives_no_approval_by_accident() {
    node_passes("console/approvals.test.js");
}

#[test]
#[ignore = "needs Chromium and the npm packages of tests/clients"]
fn the_console_lists_calls() {
    node_passes("console/activity.test.js");
}

#[test]
#[ignore = "needs bubblewrap, python3, Chromium and the npm packages of tests/clients"]
fn the_console_reviews_changes_and_shows_jobs() {
    node_passes("console/changes.test.js");
}

#[test]
#[ignore = "needs Landlock, Chromium and the npm packages of tests/clients"]
fn the_consoles_switches_tokens_and_sessions_work() {
    node_passes("console/controls.test.js");
}

#[test]
#[ignore = "needs Open WebUI, bubblewrap, Chromium, ffmpeg, ImageMagick, LibreOffice and the npm packages of tests/clients"]
fn open_webuis_real_pages_work() {
    node_passes("open-webui/chat.test.js");
}

#[test]
#[ignore = "needs Schemathesis"]
fn schemathesis_finds_no_failure_and_no_reply_outside_its_schema() {
    // With these permissions no made-up argument can start a program or dial out.
    let booth = Booth::with(
        "tools.permissions = ['read', 'write']\nserver.hold_secs = 0\ntools.approval = { write_file = 'never', move_file = 'never', delete_file = 'never' }",
    );
    let options = format!(
        "run {0}/openapi/api.json --url {0} --seed 7420 --max-examples 15 --workers 1 --phases examples,coverage,fuzzing \
         --checks not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance \
         --exclude-path /v1/events --exclude-operation-id change_policy \
         --generation-database none --request-timeout 20 --max-redirects 0 --no-color --header Prefer:wait=0 \
         --suppress-health-check all",
        booth.url
    );
    let authorization = format!("Authorization: Bearer {}", booth.operator.secret);
    passes(
        &booth,
        "schemathesis",
        &options
            .split_whitespace()
            .chain(["--header", &authorization])
            .collect::<Vec<_>>(),
    );
    assert!(booth.calls("limit=500").as_array().unwrap().len() > 200);
}

#[test]
#[ignore = "needs bubblewrap, curl, Chromium and the npm packages of tests/clients"]
fn a_vite_dev_server_hot_reloads_in_a_browser() {
    let settings = format!(
        "commands.sandbox = 'bubblewrap'\ncommands.read_paths = [{:?}]\n\
         grants = [{{ tools = ['run_shell_command', 'write_file', 'edit_file', 'http_fetch'] }}]",
        folder().join("node_modules")
    );
    passes(&Booth::with(&settings), "node", &["--test", "vite.test.js"]);
}
