//! Every tool, and every argument of those that can ask, in both modes.

use std::collections::BTreeSet;

use super::*;
use crate::support::comfyui::{FakeComfy, portrait};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Asks {
    Never,
    OnlyInAsk,
    Always,
}

const BRIDGED_SERVER: &str = r#"
while read -r line; do
  id=${line#*\"id\":}; id=${id%%[,\}]*}
  answer() { echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":$1}"; }
  case $line in
    *'"initialize"'*) answer '{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"sh","version":"1"}}' ;;
    *tools/list*) answer '{"tools":[{"name":"act","inputSchema":{"type":"object"}}]}' ;;
  esac
done"#;

const DECLARED_TOOLS: &str = "
[[mcp_servers]]
name = 'bridged'
command = 'sh ~/server'
[[custom_tools]]
name = 'custom_offline'
description = 'Touch.'
argv = ['touch', 'custom']
permissions = ['read', 'write']
[[custom_tools]]
name = 'custom_online'
description = 'Touch.'
argv = ['touch', 'custom']
permissions = ['read', 'write', 'network']
[[custom_tools]]
name = 'custom_always'
description = 'Touch.'
argv = ['touch', 'custom']
permissions = ['read', 'write']
approval = 'always'
";

type Row = (&'static str, Value, Asks);

/// What the rows refer to. The operator has approved all of it.
struct Earlier {
    write: String,
    undo_plan: Value,
    version: Value,
    /// `sh` as a job, started with each set of arguments.
    jobs: [Value; 6],
}

fn approved(booth: &Booth, tool: &str, arguments: &Value) -> Value {
    let mut answer = booth.agent.call(tool, arguments.clone());
    if answer.status != 200 {
        booth.approve(&answer.approval_id());
        answer = booth.agent.call(tool, arguments.clone());
    }
    answer.body()["output"].take()
}

impl Earlier {
    fn make(booth: &Booth) -> Self {
        let written = approved(
            booth,
            "write_file",
            &json!({"path": "written", "content": "x"}),
        );
        let preview = json!({"call_id": written["call_id"], "dry_run": true});
        let job = |mut arguments: Value| {
            arguments["command"] = "sh".into();
            arguments["background"] = true.into();
            approved(booth, "run_shell_command", &arguments)["job_id"].take()
        };
        Self {
            write: written["call_id"].as_str().unwrap().to_owned(),
            undo_plan: booth.agent.run("undo_change", preview)["plan"].take(),
            version: booth.agent.run("read_file", json!({"path": "text"}))["version"].take(),
            jobs: [
                json!({}),
                json!({"terminal": true}),
                json!({"network": "hosts"}),
                json!({"network": "full"}),
                json!({"undo": false}),
                json!({"reveal": [".env"]}),
            ]
            .map(job),
        }
    }
}

#[rustfmt::skip]
fn file_rows(earlier: &Earlier) -> Vec<Row> {
    use Asks::*;
    let edits = json!([{"old_text": "one", "new_text": "one!"}]);
    vec![
        ("list_files", json!({}), Never),
        ("read_file", json!({"path": "text"}), Never),
        ("search", json!({"query": "one"}), Never),
        ("search_files", json!({"pattern": "*"}), Never),
        ("edit_file", json!({"path": "text", "edits": edits, "dry_run": true}), Never),
        ("edit_file", json!({"path": "text", "edits": edits, "expected_version": earlier.version, "encoding": "utf-8"}), OnlyInAsk),
        ("edit_file", json!({"path": "large", "edits": edits}), Always),
        ("write_file", json!({"path": "new", "content": "x", "encoding": "utf-8", "exact_line_ends": true}), OnlyInAsk),
        ("write_file", json!({"path": "other", "content": "x", "expected_version": ""}), OnlyInAsk),
        ("write_file", json!({"path": "large", "content": "x", "mode": "append"}), OnlyInAsk),
        ("write_file", json!({"path": "large", "content": "x"}), Always),
        ("move_file", json!({"source": "large too", "destination": "moved"}), OnlyInAsk),
        ("delete_file", json!({"path": "folder", "recursive": true}), OnlyInAsk),
        ("delete_file", json!({"path": "large"}), Always),
        ("undo_change", json!({"call_id": earlier.write, "dry_run": true}), Never),
        ("undo_change", json!({"call_id": earlier.write, "paths": ["written"], "expected_plan": earlier.undo_plan}), OnlyInAsk),
    ]
}

#[rustfmt::skip]
fn command_rows(earlier: &Earlier) -> Vec<Row> {
    use Asks::*;
    let [plain, terminal, on_hosts, on_full_network, without_undo, revealing] = &earlier.jobs;
    let key = format!("echo ghp_{}", "a1B2".repeat(9));
    vec![
        ("run_shell_command", json!({"command": "ls"}), Never),
        ("run_shell_command", json!({"command": "touch a; rm a", "cwd": ".", "timeout_secs": 9}), OnlyInAsk),
        ("run_shell_command", json!({"command": "tee", "args": ["a"], "stdin": "x"}), OnlyInAsk),
        ("run_shell_command", json!({"command": "touch b", "background": true, "terminal": true}), OnlyInAsk),
        ("run_shell_command", json!({"command": "touch c", "network": "hosts"}), OnlyInAsk),
        ("run_shell_command", json!({"command": key, "network": "hosts"}), Always),
        ("run_shell_command", json!({"command": "touch d", "network": "full"}), Always),
        ("run_shell_command", json!({"command": "touch e", "undo": false}), Always),
        ("run_shell_command", json!({"command": "ls", "reveal": [".env"]}), Always),
        ("run_shell_command", json!({"command": "if ("}), Always),
        ("write_job", json!({"job_id": plain, "input": "true\n", "cursor": "0_0", "wait_secs": 0, "close": true}), OnlyInAsk),
        ("write_job", json!({"job_id": terminal, "keys": ["Enter"]}), OnlyInAsk),
        ("write_job", json!({"job_id": on_hosts, "input": "true\n"}), OnlyInAsk),
        ("write_job", json!({"job_id": on_full_network, "input": "true\n"}), Always),
        ("write_job", json!({"job_id": without_undo, "input": "true\n"}), Always),
        ("write_job", json!({"job_id": revealing, "input": "true\n"}), Always),
        ("read_job", json!({}), Never),
        ("stop_job", json!({"job_id": revealing}), Never),
        ("custom_offline", json!({}), OnlyInAsk),
        ("custom_online", json!({}), Always),
        ("custom_always", json!({}), Always),
    ]
}

/// Auto mode covers none of these, whatever their arguments.
#[rustfmt::skip]
fn other_rows(site: &str) -> Vec<Row> {
    use Asks::*;
    let graph = json!({"1": {"class_type": "EmptyImage", "inputs": {}}}).to_string();
    vec![
        ("http_fetch", json!({"url": site}), Always),
        ("http_fetch", json!({"url": site, "method": "POST", "body": "x"}), Always),
        ("http_fetch", json!({"url": site, "save_to": "page"}), Always),
        ("open_in_default_app", json!({"target": "dot.png"}), Always),
        ("capture_screen", json!({}), Always),
        ("capture_camera_snapshot", json!({}), Always),
        ("comfyui_generate", json!({"workflow": "portrait.json"}), Always),
        ("comfyui_queue_prompt", json!({"prompt": graph}), Always),
        ("evaluate_local_image", json!({"path": "dot.png", "question": "What is it?"}), Always),
        ("graphchan_skill", json!({"action": "reply", "thread_id": "a", "content": "x"}), Always),
        ("post_to_graphchan", json!({"thread_id": "a", "body": "x"}), Always),
        ("bridged_act", json!({}), Always),
        ("graphchan_skill", json!({"action": "recent_posts"}), Never),
        ("comfyui_list_workflows", json!({}), Never),
        ("comfyui_list_models", json!({}), Never),
        ("comfyui_describe_workflow", json!({"workflow": "portrait.json"}), Never),
        ("comfyui_get_queue", json!({}), Never),
        ("comfyui_get_result", json!({"prompt_ids": ["none"]}), Never),
        ("comfyui_cancel", json!({"prompt_ids": ["none"]}), Never),
        ("publish_media_to_chat", json!({"paths": ["dot.png"]}), Never),
        ("write_memory", json!({"key": "a", "content": "x"}), Never),
        ("search_memory", json!({"query": "a"}), Never),
        ("get_system_info", json!({}), Never),
        ("resume_call", json!({"approval_id": "none"}), Never),
    ]
}

fn start(mode: &str, comfy: &FakeComfy, site: &FakeServer) -> Booth {
    let url = &site.url;
    let host = url.strip_prefix("http://").unwrap();
    let setup = Setup::new(&format!(
        "approvals.mode = '{mode}'\nundo.max_change_mb = 1\ncommands.deny = ['shutdown']\n{}\n\
         graphchan.url = '{url}'\nmodel = {{ url = '{url}', name = 'any' }}\nweb.allow_private_hosts = ['{host}']\n\
         desktop = {{ open = true, screen = true, camera = true, screen_command = ['false'], camera_command = ['false'] }}\n\
         {DECLARED_TOOLS}",
        comfy.settings()
    ));
    setup.write("../server", BRIDGED_SERVER);
    setup.write(".env", "KEY=value\n");
    setup.write("dot.png", png());
    for path in ["text", "other", "folder/a"] {
        setup.write(path, "one\n");
    }
    for path in ["large", "large too"] {
        setup.write(path, "one\n".to_owned() + &"line\n".repeat(300_000));
    }
    setup.start()
}

/// A new tool has no row, and a new argument of a tool that auto mode covers is in none.
fn assert_complete(booth: &Booth, rows: &[Row]) {
    for tool in booth.agent.get("/v1/tools").body()["tools"]
        .as_array()
        .unwrap()
    {
        let own: Vec<_> = rows
            .iter()
            .filter(|(name, ..)| tool["name"] == *name)
            .collect();
        assert!(!own.is_empty(), "{} has no row", tool["name"]);
        if own.iter().all(|(.., asks)| *asks != Asks::OnlyInAsk) {
            continue;
        }
        let tried: BTreeSet<_> = own
            .iter()
            .flat_map(|(_, arguments, _)| arguments.as_object().unwrap().keys())
            .collect();
        let declared = tool["input_schema"]["properties"].as_object().unwrap();
        assert_eq!(tried, declared.keys().collect(), "{}", tool["name"]);
    }
}

fn check(mode: &str) {
    let comfy = FakeComfy::start();
    comfy.save("portrait.json", &portrait("fixed", "fox"));
    // A post looks up its thread before it asks.
    let thread = async || axum::Json(json!({"thread": {"id": "a", "title": "A"}, "posts": []}));
    let site = FakeServer::start(axum::Router::new().fallback(thread));
    let booth = start(mode, &comfy, &site);
    let earlier = Earlier::make(&booth);
    let rows = [
        file_rows(&earlier),
        command_rows(&earlier),
        other_rows(&site.url),
    ]
    .concat();
    assert_complete(&booth, &rows);
    for (tool, arguments, asks) in rows {
        let answer = booth.agent.call(tool, arguments.clone());
        let has_asked = answer.json["code"] == "approval_required";
        let should_ask = asks == Asks::Always || (asks == Asks::OnlyInAsk && mode == "ask");
        assert_eq!(has_asked, should_ask, "{tool} {arguments}: {}", answer.text);
        let is_by_auto_mode = decided_by(&booth, &answer.call_id()) == "mode:auto";
        assert_eq!(
            is_by_auto_mode,
            asks == Asks::OnlyInAsk && mode == "auto",
            "{tool} {arguments}: {}",
            answer.text
        );
        if is_by_auto_mode {
            answer.body();
        }
    }
}

#[test]
fn each_tool_and_argument_asks_as_the_table_says_in_ask_mode() {
    check("ask");
}

#[test]
fn each_tool_and_argument_asks_as_the_table_says_in_auto_mode() {
    check("auto");
}
