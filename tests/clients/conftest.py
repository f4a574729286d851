"""tests/daemon/clients.rs starts the daemon, and names it in the environment."""

import os

import httpx2
import pytest


def client(token):
    headers = {"Authorization": f"Bearer {os.environ[token]}"}
    return httpx2.Client(base_url=os.environ["TOOLBOOTH_URL"], headers=headers, timeout=60)


@pytest.fixture
def agent():
    with client("TOOLBOOTH_TOKEN") as http:
        yield http


@pytest.fixture
def operator():
    with client("OPERATOR_TOKEN") as http:
        yield http


@pytest.fixture
def tools(agent):
    return {tool["name"]: tool for tool in agent.get("/v1/tools").json()["tools"]}
