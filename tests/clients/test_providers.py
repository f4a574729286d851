"""Each SDK's own types make the model's message, and judge the definitions and the results."""

import base64
import json
import os
import runpy
import sys
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import anthropic.types
import openai.types.chat
import openai.types.responses
import pytest
from google.genai import types as gemini
from pydantic import TypeAdapter

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
PATHS = ["hello.txt", "missing.txt", "pixel.png"]


def assert_fits(kind, values):
    def drained(value):
        if isinstance(value, dict):
            return {key: drained(item) for key, item in value.items()}
        return [drained(item) for item in value] if isinstance(value, list | Iterator) else value

    # Pydantic checks iterables only as they are read, and drops unknown keys without a word.
    adapter = TypeAdapter(kind)
    assert values
    for value in values:
        assert drained(adapter.validate_python(value)) == value


@pytest.fixture
def run(operator, request):
    Path(os.environ["BOOTH_HOME"], "ws/pixel.png").write_bytes(base64.b64decode(PIXEL))
    name = request.node.name.replace("[", "-").strip("]")
    token = operator.post("/v1/tokens", json={"name": name, "inline_media": True}).json()["token"]

    def post(provider, message):
        reply = operator.post(
            f"/v1/tool-calls?format={provider}", json=message, headers={"Authorization": f"Bearer {token}"}
        )
        assert "hello" in reply.text and "not_found" in reply.text
        return reply.json()["messages"]

    return post


def definitions(agent, query):
    return agent.get(f"/v1/tools?format={query}").json()["tools"]


@pytest.mark.parametrize("strict", ["true", "false"])
def test_openai_chat(agent, run, strict):
    assert_fits(openai.types.chat.ChatCompletionFunctionToolParam, definitions(agent, f"openai&strict={strict}"))
    functions = [{"name": "read_file", "arguments": json.dumps({"path": path})} for path in PATHS]
    calls = [{"id": path, "type": "function", "function": call} for path, call in zip(PATHS, functions, strict=True)]
    results = run("openai", openai.types.chat.ChatCompletionMessage(role="assistant", tool_calls=calls).model_dump())
    assert_fits(openai.types.chat.ChatCompletionToolMessageParam, results)
    assert [result["tool_call_id"] for result in results] == PATHS


def test_openai_responses(agent, run):
    assert_fits(openai.types.responses.FunctionToolParam, definitions(agent, "openai-responses"))
    call = openai.types.responses.ResponseFunctionToolCall
    items = [
        call(type="function_call", call_id=path, name="read_file", arguments=json.dumps({"path": path}))
        for path in PATHS
    ]
    results = run("openai-responses", [item.model_dump() for item in items])
    assert_fits(openai.types.responses.response_input_param.FunctionCallOutput, results)
    assert [result["call_id"] for result in results] == PATHS


def test_anthropic(agent, run):
    assert_fits(anthropic.types.ToolParam, definitions(agent, "anthropic"))
    blocks = [
        anthropic.types.ToolUseBlock(type="tool_use", id=path, name="read_file", input={"path": path}) for path in PATHS
    ]
    results = run("anthropic", {"role": "assistant", "content": [block.model_dump() for block in blocks]})
    assert_fits(anthropic.types.MessageParam, results)
    assert [block["is_error"] for block in results[0]["content"]] == [False, True, False]


def test_gemini(agent, run, tools):
    (tool,) = definitions(agent, "gemini")
    declarations = gemini.Tool.model_validate(tool).function_declarations
    assert [declaration.name for declaration in declarations] == list(tools)
    for declaration in declarations:
        gemini.Schema.model_validate(declaration.parameters_json_schema)
    parts = [gemini.Part.from_function_call(name="read_file", args={"path": path}) for path in PATHS]
    (result,) = run("gemini", gemini.Content(role="model", parts=parts).model_dump(mode="json"))
    assert [part.function_response.name for part in gemini.Content.model_validate(result).parts] == ["read_file"] * 3


def test_the_example_agent_feeds_a_tools_result_to_the_model(monkeypatch, capsys):
    class Model(BaseHTTPRequestHandler):
        def do_POST(self):
            last = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][-1]
            call = {
                "id": "1",
                "type": "function",
                "function": {"name": "read_file", "arguments": '{"path": "hello.txt"}'},
            }
            said = {"content": f"It says {last['content']}"} if last["role"] == "tool" else {"tool_calls": [call]}
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": {"role": "assistant", **said}}]}).encode())

    with HTTPServer(("127.0.0.1", 0), Model) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("MODEL_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("MODEL", "scripted")
        monkeypatch.setattr(sys, "argv", ["agent.py", "What does hello.txt say?"])
        runpy.run_path("../../examples/agent.py", run_name="__main__")
        server.shutdown()
    assert '"content":"hello\\n"' in capsys.readouterr().out
