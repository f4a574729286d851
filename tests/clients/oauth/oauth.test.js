// Both MCP SDKs sign in as claude.ai would, and a person gives consent in Chromium.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { Client, StreamableHTTPClientTransport, UnauthorizedError } from "@modelcontextprotocol/client";
import { Booth, click, PHONE } from "../console/support.js";

const INFO = { name: "test", version: "1" };

/** The public URL must have the port, which is known only after a first start. */
async function start(t, contextOptions) {
  const booth = await Booth.start(t, "", contextOptions);
  await booth.stop();
  booth.configure(`server.public_url = "${booth.url}"\noauth.enabled = true`);
  await booth.serve();
  const callback = createServer((_, response) => response.end("Back at the client."));
  await once(callback.listen(0, "127.0.0.1"), "listening");
  t.after(() => callback.close().closeAllConnections());
  return { booth, url: `${booth.url}/mcp?replies=text`, callback: `http://127.0.0.1:${callback.address().port}` };
}

/** Gives the address that the browser is sent back to. */
async function answer(page, choice) {
  await click(page, choice);
  await page.getByText("Back at the client.").waitFor();
  return new URL(page.url());
}

/** It has been refused, and has the address to open in `kept.address`. */
async function refusedClient(url, redirectUrl, client_name) {
  const kept = {};
  const authProvider = {
    redirectUrl,
    clientMetadata: { client_name, redirect_uris: [redirectUrl], token_endpoint_auth_method: "client_secret_post" },
    clientInformation: () => kept.client,
    saveClientInformation: (client) => void (kept.client = client),
    tokens: () => kept.tokens,
    saveTokens: (tokens) => void (kept.tokens = tokens),
    codeVerifier: () => kept.verifier,
    saveCodeVerifier: (verifier) => void (kept.verifier = verifier),
    discoveryState: () => kept.discovery,
    saveDiscoveryState: (discovery) => void (kept.discovery = discovery),
    redirectToAuthorization: (address) => void (kept.address = address.href),
  };
  const newTransport = () => new StreamableHTTPClientTransport(new URL(url), { authProvider });
  const first = newTransport();
  await assert.rejects(new Client(INFO).connect(first), UnauthorizedError);
  return { kept, first, newTransport };
}

const tokenNames = async (booth) => (await booth.operator("GET", "/v1/tokens")).tokens.map(({ name }) => name);

test("the TypeScript SDK gets the scope that the operator chose, and refreshes with several calls under way", async (t) => {
  const { booth, url, callback } = await start(t);
  const { kept, first, newTransport } = await refusedClient(url, `${callback}/back`, "<b>Claude</b>\u202e");
  const page = await booth.tab();
  await page.goto(kept.address);
  await page.getByRole("heading", { name: "Give a program on this computer tools on this machine?" }).waitFor();
  assert.deepEqual(await page.locator("#authorize-page dd").allInnerTexts(), ["<b>Claude</b>U+202E", `${callback}/back`]);
  await page.getByRole("checkbox", { name: "write", exact: true }).uncheck();
  await first.finishAuth((await answer(page, "Allow")).searchParams);

  const client = new Client(INFO);
  await client.connect(newTransport());
  t.after(() => client.close());
  const offered = (await client.listTools()).tools.map(({ name }) => name);
  assert.ok(offered.includes("read_file"));
  assert.ok(!offered.includes("write_file"));

  const before = kept.tokens;
  kept.tokens = { ...before, access_token: "stale" };
  const read = async () => (await client.callTool({ name: "read_file", arguments: { path: "hello.txt" } })).content[0].text;
  assert.deepEqual(await Promise.all([read(), read(), read()]), ["hello\n", "hello\n", "hello\n"]);
  assert.notEqual(kept.tokens.refresh_token, before.refresh_token);
  assert.ok((await tokenNames(booth)).includes("mcp-client"));
});

test("the Python SDK signs in and refreshes", async (t) => {
  const { booth, url, callback } = await start(t);
  const script = join(import.meta.dirname, "python_client.py");
  const python = spawn("python", [script, url, `${callback}/{issuer_hash}/back`], { stdio: ["pipe", "pipe", "inherit"] });
  t.after(() => python.kill());
  const lines = createInterface(python.stdout)[Symbol.asyncIterator]();
  const page = await booth.tab();
  await page.goto((await lines.next()).value);
  python.stdin.write(`${await answer(page, "Allow")}\n`);
  assert.equal((await lines.next()).value, "hello");
  assert.equal((await booth.operator("GET", "/v1/calls")).calls[0].token, "mcp-client");
});

test("a browser that is not signed in is shown no consent, and the operator can deny", async (t) => {
  const { booth, url, callback } = await start(t, PHONE);
  const { kept } = await refusedClient(url, `${callback}/back`, "Chat");
  const page = await booth.context.newPage();
  await page.goto(kept.address);
  await page.getByLabel("Operator token").fill(booth.agentToken);
  await page.getByRole("button", { name: "Sign in" }).click();
  await page.getByText("Only the operator may do this").waitFor();
  assert.equal(await page.locator("#authorize-page").innerHTML(), "");

  await page.getByLabel("Operator token").fill(booth.operatorToken);
  await page.getByRole("button", { name: "Sign in" }).click();
  assert.equal((await answer(page, "Deny")).searchParams.get("error"), "access_denied");
  assert.deepEqual(await tokenNames(booth), ["operator", "agent"]);
});
