use crate::support::*;

pub fn request(client: &Client, method: &str, params: Value) -> reqwest::blocking::RequestBuilder {
    let mut message = json!({"jsonrpc": "2.0", "method": method, "params": params});
    if !method.starts_with("notifications/") {
        message["id"] = 1.into();
    }
    let client = client
        .header("Accept", "application/json, text/event-stream")
        .header("MCP-Protocol-Version", "2025-06-18");
    client.request(reqwest::Method::POST, "/mcp").json(&message)
}

fn call(client: &Client, name: &str, arguments: Value) -> Value {
    Answer::to(request(
        client,
        "tools/call",
        json!({"name": name, "arguments": arguments}),
    ))
    .json
}

#[test]
fn results_are_structured_as_their_schemas_say_with_no_session_to_lose() {
    let (booth, agent) = Booth::trusting("");
    booth.write("a.txt", "one\n");
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
    assert!(
        !Answer::to(request(&agent, "initialize", hello))
            .headers
            .contains_key("mcp-session-id")
    );
    let booth = booth.restart();
    let agent = agent.at(&booth.url);
    let tools =
        Answer::to(request(&agent, "tools/list", json!({}))).body()["result"]["tools"].take();
    assert_eq!(texts(&tools, "name"), agent.tool_names());
    for (name, arguments, is_read_only) in [
        ("read_file", json!({"path": "a.txt"}), true),
        ("search", json!({"query": "one"}), true),
        ("list_files", json!({}), true),
        ("get_system_info", json!({}), true),
        (
            "edit_file",
            json!({"path": "a.txt", "edits": [{"old_text": "one", "new_text": "two"}]}),
            false,
        ),
    ] {
        let (tool, result) = (
            tools
                .as_array()
                .unwrap()
                .iter()
                .find(|tool| tool["name"] == name)
                .unwrap(),
            &call(&agent, name, arguments)["result"],
        );
        assert!(
            jsonschema::is_valid(&tool["outputSchema"], &result["structuredContent"]),
            "{result}"
        );
        assert_eq!(
            result["content"][0]["text"],
            result["structuredContent"].to_string()
        );
        assert_eq!(
            (
                &tool["annotations"]["readOnlyHint"],
                &tool["annotations"]["destructiveHint"]
            ),
            (&json!(is_read_only), &json!(!is_read_only))
        );
    }
    assert_eq!(texts(&booth.calls(""), "via"), ["mcp"; 5]);
}

#[test]
fn only_an_unknown_tool_is_a_protocol_error() {
    let booth = Booth::start();
    assert_eq!(
        call(&booth.agent, "nope", json!({}))["error"]["code"],
        -32602
    );
    for (arguments, code) in [
        (json!({}), "invalid_arguments"),
        (json!({"path": "a", "content": ""}), "approval_required"),
    ] {
        let result = &call(&booth.agent, "write_file", arguments)["result"];
        assert_eq!(
            (&result["isError"], result.get("structuredContent")),
            (&json!(true), None)
        );
        assert_has(&result["content"][0]["text"], code);
    }
}

#[test]
fn an_image_is_a_block_of_its_own() {
    let booth = Booth::start();
    booth.write("a.png", png());
    let result = &call(&booth.agent, "read_file", json!({"path": "a.png"}))["result"];
    assert_eq!(
        (
            &result["content"][1]["type"],
            &result["content"][1]["mimeType"]
        ),
        (&json!("image"), &json!("image/png"))
    );
    assert_lacks(&result["structuredContent"], "base64");
}

#[test]
fn a_notification_cancels_only_its_own_tokens_call() {
    let (booth, other) = Booth::trusting("");
    let cancel = |client| {
        assert_eq!(
            Answer::to(request(
                client,
                "notifications/cancelled",
                json!({"requestId": 1})
            ))
            .status,
            202
        )
    };
    std::thread::scope(|threads| {
        let held = threads.spawn(|| {
            call(
                &booth.agent.header("Prefer", "wait=50"),
                "write_file",
                json!({"path": "a", "content": ""}),
            )
        });
        booth.pending();
        cancel(&other);
        assert_eq!(booth.calls(""), json!([]));
        cancel(&booth.agent);
        assert_has(held.join().unwrap(), "cancelled");
    });
}

#[test]
fn each_tools_annotations_say_what_it_can_do() {
    let booth = crate::snapshots::with_every_tool();
    let list = Answer::to(request(&booth.agent, "tools/list", json!({}))).body();
    let names_where = |read_only: bool, destructive: bool| {
        let tools = list["result"]["tools"].as_array().unwrap().iter();
        let fitting = tools.filter(|tool| {
            tool["annotations"]["readOnlyHint"] == read_only
                && tool["annotations"]["destructiveHint"] == destructive
        });
        let names: Vec<_> = fitting.map(|tool| tool["name"].as_str().unwrap()).collect();
        names.join(" ")
    };
    assert_eq!(
        names_where(true, false),
        "list_files read_file search_files search read_job get_system_info search_memory \
         comfyui_list_workflows comfyui_list_models comfyui_describe_workflow comfyui_get_queue \
         publish_media_to_chat"
    );
    assert_eq!(
        names_where(false, false),
        "capture_screen capture_camera_snapshot comfyui_get_result evaluate_local_image \
         graphchan_skill post_to_graphchan"
    );
    assert_eq!(
        names_where(false, true),
        "write_file edit_file move_file delete_file undo_change run_shell_command write_job \
         stop_job open_in_default_app http_fetch write_memory comfyui_generate \
         comfyui_queue_prompt comfyui_cancel resume_call"
    );
}
