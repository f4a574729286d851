use crate::support::*;

fn openai(calls: &[(&str, Value)]) -> Value {
    let call = |(index, (name, arguments)): (usize, &(&str, Value))| json!({"id": format!("c{index}"), "type": "function", "function": {"name": name, "arguments": arguments}});
    json!({"role": "assistant", "content": null, "tool_calls": calls.iter().enumerate().map(call).collect::<Vec<_>>()})
}

fn contents(messages: &Value) -> Vec<Value> {
    texts(messages, "content")
        .into_iter()
        .map(|content| serde_json::from_str(content).unwrap())
        .collect()
}

#[test]
fn changes_keep_their_order_and_one_failure_spoils_nothing() {
    let (booth, agent) = Booth::trusting("limits.max_concurrent_calls = 2");
    let append = |text| {
        (
            "write_file",
            json!({"path": "a", "content": text, "mode": "append"})
                .to_string()
                .into(),
        )
    };
    let read = || ("read_file", json!({"path": "a"}));
    let message = openai(&[
        append("1"),
        read(),
        read(),
        read(),
        ("read_file", "{\"pa".into()),
        ("nope", "".into()),
        append("2"),
        read(),
    ]);
    let messages = agent
        .post(
            "/v1/tool-calls?format=openai",
            json!({"choices": [{"message": message}]}),
        )
        .body()["messages"]
        .take();
    assert_eq!(
        texts(&messages, "tool_call_id"),
        ["c0", "c1", "c2", "c3", "c4", "c5", "c6", "c7"]
    );
    let results = contents(&messages);
    assert_eq!(
        [
            &results[1]["content"],
            &results[3]["content"],
            &results[7]["content"]
        ],
        ["1", "1", "12"]
    );
    assert_eq!(
        [&results[4]["error"], &results[5]["error"]],
        ["invalid_arguments", "unknown_tool"]
    );
    assert_eq!(texts(&booth.calls(""), "via"), ["batch"; 8]);
}

#[test]
fn a_call_that_is_held_leaves_time_for_the_rest() {
    let booth = Booth::start();
    let message = openai(&[
        ("write_file", json!({"path": "a", "content": ""})),
        ("list_files", json!({})),
    ]);
    let results = contents(
        &booth
            .agent
            .header("Prefer", "wait=2")
            .post("/v1/tool-calls", message)
            .body()["messages"],
    );
    assert_eq!(
        (&results[0]["approval_id"], &results[1]["entries"]),
        (&booth.pending()["id"], &json!([]))
    );
}

#[test]
fn each_provider_gets_results_in_its_own_shape() {
    let booth = Booth::start();
    booth.write("a.png", png());
    let agent = booth.token(json!({"name": "seeing", "inline_media": true}));
    let send = |format: &str, body| {
        agent
            .post(&format!("/v1/tool-calls?format={format}"), body)
            .body()["messages"]
            .take()
    };
    let (picture, missing) = (json!({"path": "a.png"}), json!({"path": "b"}));

    let tool_use =
        |id, input| json!({"type": "tool_use", "id": id, "name": "read_file", "input": input});
    let anthropic = send(
        "anthropic",
        json!({"role": "assistant", "content": [{"type": "text"}, tool_use("t1", &picture), tool_use("t2", &missing)]}),
    );
    let blocks = &anthropic[0]["content"];
    assert_eq!(
        (
            &blocks[0]["content"][1]["source"]["media_type"],
            &blocks[1]["is_error"]
        ),
        (&json!("image/png"), &json!(true))
    );
    assert_lacks(&blocks[0]["content"][0], "base64");

    let responses = send(
        "openai-responses",
        json!([{"type": "reasoning"}, {"type": "function_call", "call_id": "c", "name": "list_files", "arguments": "{}"}]),
    );
    assert_eq!(
        (&responses[0]["type"], &responses[0]["call_id"]),
        (&json!("function_call_output"), &json!("c"))
    );

    let gemini = send(
        "gemini",
        json!({"role": "model", "parts": [{"functionCall": {"name": "read_file", "args": missing}}, {"functionCall": {"name": "read_file", "args": picture}}]}),
    );
    assert_eq!(
        gemini[0]["parts"][1]["functionResponse"]["parts"][0]["inlineData"]["mimeType"],
        "image/png"
    );
    assert_eq!(
        gemini[0]["parts"][0]["functionResponse"]["response"]["error"]["code"],
        "not_found"
    );

    let ollama = send(
        "openai",
        json!({"message": {"tool_calls": [{"function": {"name": "read_file", "arguments": picture}}]}}),
    );
    assert_lacks(&ollama[0]["content"], "base64");
    assert_eq!(
        send("openai", json!({"role": "assistant", "content": "Done."})),
        json!([])
    );
}

#[test]
fn a_message_in_another_format_is_an_error_and_not_silence() {
    let booth = Booth::start();
    booth
        .agent
        .post(
            "/v1/tool-calls?format=anthropic",
            openai(&[("list_files", json!({}))]),
        )
        .refused(400, "invalid_request");
    booth
        .agent
        .post("/v1/tool-calls", json!({"path": "a"}))
        .refused(400, "invalid_request");
    booth
        .agent
        .post(
            "/v1/tool-calls",
            openai(&vec![("list_files", json!({})); 129]),
        )
        .refused(413, "too_large");
}

#[test]
fn a_retried_batch_acts_once() {
    let (booth, agent) = Booth::trusting("");
    let append = (
        "write_file",
        json!({"path": "a", "content": "x", "mode": "append"}),
    );
    let send = || {
        agent
            .header("Idempotency-Key", "k")
            .post("/v1/tool-calls", openai(&[append.clone(), append.clone()]))
            .body()
    };
    assert_eq!(send(), send());
    assert_eq!(booth.text("a"), "xx");
}
