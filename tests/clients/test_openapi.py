import ast
import copy
import importlib
import os
import subprocess
import zipfile

import pytest
from openapi_spec_validator import validate


def open_webui_converter():
    """Takes the converter out of Open WebUI's wheel, since installing all of it takes gigabytes."""
    source = zipfile.ZipFile(os.environ["OPEN_WEBUI_WHEEL"]).read("open_webui/utils/tools.py")
    wanted = {"OPENAPI_HTTP_METHODS", "resolve_schema", "convert_openapi_to_tool_payload"}

    def name(node):
        return getattr(node.targets[0], "id", "") if isinstance(node, ast.Assign) else getattr(node, "name", "")

    module = ast.Module([node for node in ast.parse(source).body if name(node) in wanted], [])
    names = {"copy": copy}
    exec(compile(module, "tools.py", "exec"), names)  # noqa: S102
    return names["convert_openapi_to_tool_payload"]


def test_open_webui_gets_exactly_the_tokens_tools(agent, operator, tools):
    convert = open_webui_converter()
    for client in (agent, operator):
        converted = {tool["name"]: tool for tool in convert(client.get("/openapi.json").json())}
        assert list(converted) == list(tools)
        for name, tool in converted.items():
            assert tool["description"] == tools[name]["description"]
            assert tool["parameters"]["properties"] == tools[name]["input_schema"]["properties"]
            assert set(tool["parameters"]["required"]) == set(tools[name]["input_schema"].get("required", []))
    token = operator.post("/v1/tokens", json={"name": "narrow", "allowed_tools": ["search"]}).json()["token"]
    narrow = agent.get("/openapi.json", headers={"Authorization": f"Bearer {token}"}).json()
    assert [tool["name"] for tool in convert(narrow)] == ["search"]


@pytest.mark.parametrize("path", ["/openapi.json", "/openapi/api.json"])
def test_the_document_is_valid(agent, path):
    validate(agent.get(path).raise_for_status().json())


def test_a_generated_client_makes_a_call(tmp_path, monkeypatch):
    generate = ["openapi-python-client", "generate", "--path", "../../openapi/api.json", "--meta", "none"]
    subprocess.run([*generate, "--output-path", tmp_path / "generated"], check=True)
    monkeypatch.syspath_prepend(tmp_path)
    client = importlib.import_module("generated").AuthenticatedClient(
        base_url=os.environ["TOOLBOOTH_URL"], token=os.environ["TOOLBOOTH_TOKEN"]
    )
    body = importlib.import_module("generated.models").ReadFileBody(path="hello.txt")
    reply = importlib.import_module("generated.api.tools_files.read_file").sync(client=client, body=body)
    assert reply.output.content == "hello\n"
