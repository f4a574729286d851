"""The Python SDK's OAuth client. It prints the address to open, and reads the one that the browser came back to."""

import asyncio
import sys

import httpx2
from mcp import Client
from mcp.client.oauth import InMemoryOAuthStore, OAuthApp
from mcp.client.streamable_http import streamable_http_client


async def sign_in(auth, challenge):
    request = await auth.start_authorization(challenge, session_id="test")
    print(request.url, flush=True)
    await auth.finish_authorization(input(), session_id="test")


async def main(url, callback):
    app = OAuthApp("Python", store=InMemoryOAuthStore(), authorization_handler=sign_in, redirect_uri=callback)
    auth = app.auth(url, user_id="test")
    async with httpx2.AsyncClient(auth=auth) as http, Client(streamable_http_client(url, http_client=http)) as client:
        await client.list_tools()
        await auth.refresh()
        result = await client.call_tool("read_file", {"path": "hello.txt"})
        print(result.content[0].text, end="", flush=True)


asyncio.run(main(*sys.argv[1:]))
