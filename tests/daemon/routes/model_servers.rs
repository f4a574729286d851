//! The built-in loop against what real providers send.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

use crate::support::model::*;
use crate::support::*;

fn stream_of(pieces: &[Value]) -> Response {
    let events = pieces.iter().map(|piece| format!("data: {piece}\n\n"));
    let body = events.collect::<String>() + "data: [DONE]\n\n";
    ([("content-type", "text/event-stream")], body).into_response()
}

fn delta(delta: Value) -> Value {
    json!({"choices": [{"delta": delta}]})
}

fn ending(reason: &str) -> Value {
    json!({"choices": [{"delta": {}, "finish_reason": reason}]})
}

fn error(status: u16, body: Value) -> Response {
    (StatusCode::from_u16(status).unwrap(), axum::Json(body)).into_response()
}

fn run(booth: &Booth) -> Answer {
    booth.agent.post("/v1/agent/runs", json!({"prompt": "Go."}))
}

#[test]
fn all_of_an_assistants_message_goes_back() {
    let thought =
        |text: &str| json!({"type": "reasoning.text", "text": text, "index": 0, "format": "f"});
    let sealed = json!({"type": "reasoning.encrypted", "data": "xx", "index": 0});
    let thinking =
        |text: &str| json!({"type": "thinking", "thinking": [{"type": "text", "text": text}]});
    let call =
        json!({"index": 0, "id": "c", "function": {"name": "list_files", "arguments": "{}"}});
    let signed = json!({"index": 0, "extra_content": {"google": {"thought_signature": "s"}}});
    let model = FakeModel::start([
        stream_of(&[
            delta(json!({"role": "assistant", "reasoning_content": "ha", "refusal": null})),
            delta(json!({"role": "assistant", "reasoning_content": "ha", "annotations": []})),
            delta(json!({"reasoning_details": [thought("Let ")], "unheard_of": "kept"})),
            delta(json!({"reasoning_details": [thought("me")], "unheard_of": "kept"})),
            delta(json!({"reasoning_details": [{"type": "reasoning.text", "signature": "sig"}]})),
            delta(json!({"reasoning_details": [thought("Again"), sealed, sealed]})),
            delta(json!({"content": [thinking("one ")]})),
            delta(json!({"content": [thinking("two")]})),
            delta(json!({"content": "I will "})),
            delta(json!({"content": "look.", "tool_calls": [call]})),
            delta(json!({"tool_calls": [signed]})),
            ending("tool_calls"),
        ]),
        says("Done."),
    ]);
    let booth = Booth::with(&model.settings());
    assert_eq!(run(&booth).body()["termination"], "completed");
    let mut first_thought = thought("Let me");
    first_thought["signature"] = "sig".into();
    assert_eq!(
        model.requests()[1]["messages"][2],
        json!({
            "role": "assistant",
            "content": [thinking("one two"), {"type": "text", "text": "I will look."}],
            "reasoning_content": "haha",
            "reasoning_details": [first_thought, thought("Again"), sealed, sealed],
            "unheard_of": "kept",
            "tool_calls": [{
                "id": "c",
                "type": "function",
                "function": {"name": "list_files", "arguments": "{}"},
                "extra_content": signed["extra_content"],
            }],
        })
    );
}

#[test]
fn content_that_comes_as_parts_is_the_response() {
    let parts = json!([{"type": "thinking", "thinking": []}, {"type": "text", "text": "Yes."}]);
    let answer = json!({"choices": [{"message": {"content": parts}, "finish_reason": "stop"}]});
    let model = FakeModel::start([axum::Json(answer).into_response()]);
    let booth = Booth::with(&model.settings());
    assert_eq!(run(&booth).body()["response"], "Yes.");
}

#[test]
fn a_failed_or_refused_answer_is_an_error_with_the_providers_cause() {
    let start = delta(json!({"content": "It was"}));
    let raw = json!({"error": {"message": "prompt is too long"}}).to_string();
    let wrapped = json!({"message": "Provider returned error", "metadata": {"raw": raw}});
    let in_choice = json!({"choices": [{"finish_reason": "error", "error": {"message": "lost"}}]});
    let invalid = json!({"detail": [{"loc": ["body", "tools", 0], "msg": "Field required"}]});
    let malformed = json!({"choices": [{"finish_reason": "stop", "native_finish_reason": "MALFORMED_FUNCTION_CALL"}]});
    let no_credit = json!({"error": {"code": "insufficient_quota", "message": "no credit"}});
    let too_late = (
        StatusCode::TOO_MANY_REQUESTS,
        [("retry-after", "121")],
        "daily limit",
    );
    let cases = [
        (stream_of(&[start.clone(), ending("error")]), "\"error\""),
        (stream_of(&[start.clone(), ending("abort")]), "\"abort\""),
        (stream_of(&[ending("content_filter")]), "withheld"),
        (
            stream_of(&[start.clone(), ending("error"), ending("stop")]),
            "\"error\"",
        ),
        (
            stream_of(&[delta(json!({"reasoning": "Hm."})), ending("stop")]),
            "empty answer",
        ),
        (
            stream_of(&[start.clone(), malformed]),
            "malformed_function_call",
        ),
        (stream_of(&[start.clone(), in_choice]), ": lost."),
        (
            stream_of(&[start, json!({"error": "out of memory"})]),
            ": out of memory.",
        ),
        (
            stream_of(&[
                delta(json!({"refusal": "I will "})),
                delta(json!({"refusal": "not."})),
                ending("stop"),
            ]),
            "refused: I will not.",
        ),
        (
            error(400, json!({"error": wrapped})),
            "Provider returned error: prompt is too long",
        ),
        (error(200, json!({"error": wrapped})), "prompt is too long"),
        (error(422, invalid), "body.tools.0: Field required"),
        (
            error(404, json!({"detail": "no such model"})),
            "no such model",
        ),
        (
            error(400, json!([{"error": {"message": "bad signature"}}])),
            "bad signature",
        ),
        (
            error(403, json!({"error": {"message": "not in your region"}})),
            "not in your region",
        ),
        (error(429, no_credit), "no credit"),
        (too_late.into_response(), "daily limit"),
    ];
    let (script, causes): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    let model = FakeModel::start(script);
    let booth = Booth::with(&model.settings());
    for cause in causes {
        let answer = run(&booth);
        assert_has(answer.refused(502, "upstream_error"), cause);
        assert_eq!(answer.json["termination"], "failed");
    }
}

#[test]
fn a_model_may_end_in_silence_after_its_calls() {
    let model = FakeModel::start([calls(&[("list_files", "{}")]), says("")]);
    let booth = Booth::with(&model.settings());
    assert_eq!(run(&booth).body()["termination"], "completed");
}

#[test]
fn a_cause_holds_no_part_of_the_key() {
    let cause = "The key abcd***wxyz, or abcdefghijkl, is not for your region";
    let model = FakeModel::start([error(403, json!({"error": {"message": cause}}))]);
    let setup = Setup::new(&(model.settings() + "model.api_key_env = 'KEY'"));
    let booth = setup.env("KEY", "abcdefghijklmnopqrstuvwxyz").start();
    let detail = run(&booth).refused(502, "upstream_error");
    assert_has(&detail, "is not for your region");
    assert_lacks(detail, "abcd");
}

#[test]
fn the_calls_of_a_cut_message_are_not_run_and_the_run_can_go_on() {
    let write = ("write_memory", r#"{"key": "k", "content": "whole"}"#);
    let model = FakeModel::start([
        streams(
            "",
            &[write, ("write_file", r#"{"path": "a"#)],
            Some("length"),
        ),
        streams("It was", &[], Some("model_length")),
    ]);
    let booth = Booth::with(&model.settings());
    let cut = run(&booth).body();
    assert_eq!(cut["termination"], "output_limit");
    let again = json!({"messages": cut["messages"]});
    let cut_again = booth.agent.post("/v1/agent/runs", again).body();
    assert_eq!(cut_again["termination"], "output_limit");
    assert_has(&model.requests()[1]["messages"][4], "ran out of tokens");
    assert_eq!(booth.calls(""), json!([]));
}

#[test]
fn a_pause_can_be_asked_for_as_a_fraction_or_a_date() {
    let busy = |pause| (StatusCode::SERVICE_UNAVAILABLE, [("retry-after", pause)]).into_response();
    let model = FakeModel::start([
        busy("0.01"),
        busy("Wed, 21 Oct 2015 07:28:00 GMT"),
        says("Done."),
        busy("Fri, 31 Dec 2100 00:00:00 GMT"),
    ]);
    let booth = Booth::with(&model.settings());
    assert_eq!(run(&booth).body()["response"], "Done.");
    assert_has(run(&booth).refused(502, "upstream_error"), "503");
}

#[test]
fn the_limit_on_tokens_takes_the_name_that_the_server_asks_for() {
    let refusal = "'max_tokens' is not supported with this model. Use 'max_completion_tokens'.";
    let model = FakeModel::start([
        error(400, json!({"error": {"message": refusal}})),
        says("Done."),
        says("Done."),
    ]);
    let booth = Booth::with(&(model.settings() + "model.max_tokens = 99"));
    run(&booth).body();
    run(&booth).body();
    let limits = model.requests().into_iter();
    let limits = limits.map(|body| json!([body["max_tokens"], body["max_completion_tokens"]]));
    assert_eq!(
        limits.collect::<Value>(),
        json!([[99, null], [null, 99], [null, 99]])
    );
}

#[test]
fn extra_body_joins_each_request_that_it_fits() {
    let model = FakeModel::start([says("Done."), streams("A red", &[], Some("length"))]);
    let extra = "model.extra_body = { provider = { order = ['a'] }, parallel_tool_calls = false }";
    let (booth, agent) = Booth::trusting(&(model.settings() + extra));
    booth.write("a.png", png());
    run(&booth).body();
    let question = json!({"path": "a.png", "question": "What is it?"});
    let seen = agent.run("evaluate_local_image", question);
    assert_has(&seen["answer"], "ran out of tokens");
    let extras = model.requests().into_iter();
    let extras = extras.map(|body| json!([body["provider"]["order"], body["parallel_tool_calls"]]));
    assert_eq!(
        extras.collect::<Value>(),
        json!([[["a"], false], [["a"], null]])
    );
}

#[test]
fn extra_body_cannot_replace_the_conversation() {
    let setup = Setup::new("model.extra_body = { messages = [] }");
    assert_has(setup.cli_failure(&["serve"]), "cannot have messages");
}
