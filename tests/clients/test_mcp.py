import asyncio
import json
import os

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client


@pytest.mark.parametrize("mode", ["legacy", "2026-07-28"])
@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_it_lists_reads_and_goes_on_after_an_approval(agent, operator, tools, transport, mode):
    async def use(client):
        assert [tool.name for tool in (await client.list_tools()).tools] == list(tools)
        assert (await client.call_tool("read_file", {"path": "hello.txt"})).structured_content["content"] == "hello\n"
        refusal = await client.call_tool("write_file", {"path": f"{transport}-{mode}", "content": "new"})
        assert refusal.is_error
        approval_id = json.loads(refusal.content[0].text)["approval_id"]
        operator.post(f"/v1/approvals/{approval_id}/approve").raise_for_status()
        assert not (await client.call_tool("resume_call", {"approval_id": approval_id})).is_error
        assert (await client.call_tool("read_file", {"path": f"{transport}-{mode}"})).structured_content["size"] == 3

    async def connect():
        async with httpx2.AsyncClient(headers={"Authorization": agent.headers["Authorization"]}) as http:
            bridge = ["--data-dir", f"{os.environ['BOOTH_HOME']}/data", "mcp"]
            server = (
                streamable_http_client(f"{os.environ['TOOLBOOTH_URL']}/mcp", http_client=http)
                if transport == "http"
                else StdioServerParameters(command=os.environ["BOOTH_PROGRAM"], args=bridge)
            )
            async with Client(server, mode=mode) as client:
                await use(client)

    asyncio.run(connect())
