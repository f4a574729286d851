import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { globSync, readFileSync } from "node:fs";
import { createServer, request } from "node:http";
import { test } from "node:test";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { agentToken, home, operatorToken, post, url } from "./booth.js";

for (const [name, mode] of [["legacy", "legacy"], ["stateless", { pin: "2026-07-28" }]]) {
  test(`the ${name} client lists, reads, and goes on after an approval`, async (t) => {
    const client = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode } });
    const requestInit = { headers: { Authorization: `Bearer ${agentToken}` } };
    await client.connect(new StreamableHTTPClientTransport(new URL(`${url}/mcp`), { requestInit }));
    t.after(() => client.close());
    assert.ok((await client.listTools()).tools.some((tool) => tool.name === "edit_file"));
    assert.equal((await client.callTool({ name: "read_file", arguments: { path: "hello.txt" } })).structuredContent.content, "hello\n");

    const write = { name: "write_file", arguments: { path: name, content: "new" } };
    const refusal = await client.callTool(write);
    assert.ok(refusal.isError);
    await post(operatorToken, `/v1/approvals/${JSON.parse(refusal.content[0].text).approval_id}/approve`);
    assert.equal((await client.callTool(write)).structuredContent.size, 3);
  });
}

// These need a tool that demands a capability of the client, and the daemon has none.
const NOT_APPLICABLE = ["sep-2575-server-rejects-undeclared-capability", "sep-2575-missing-capability-http-400"];

for (const scenario of ["server-initialize", "ping", "tools-list", "dns-rebinding-protection", "http-header-validation", "caching", "server-stateless"]) {
  test(`conformance: ${scenario}`, async (t) => {
    // The suite cannot send a token, so a proxy adds one.
    const proxy = createServer((incoming, outgoing) => {
      const headers = [...incoming.rawHeaders, "Authorization", `Bearer ${agentToken}`];
      incoming.pipe(request(url + incoming.url, { method: incoming.method, headers }, (reply) => reply.pipe(outgoing.writeHead(reply.statusCode, reply.headers))));
    });
    await once(proxy.listen(0, "127.0.0.1"), "listening");
    t.after(() => proxy.close().closeAllConnections());
    const options = ["--url", `http://127.0.0.1:${proxy.address().port}/mcp`, "--scenario", scenario, "-o", `${home}/${scenario}`];
    await once(execFile("node_modules/.bin/conformance", ["server", ...options]), "close");

    // Its exit code is 0 for a scenario that it skipped, so each check is read.
    const checks = JSON.parse(readFileSync(globSync(`${home}/${scenario}/*/checks.json`)[0], "utf8"));
    assert.ok(checks.some((check) => check.status === "SUCCESS"));
    const failed = checks.filter((check) => check.status === "FAILURE" && !NOT_APPLICABLE.includes(check.id));
    assert.deepEqual(failed.map((check) => `${check.id}: ${check.errorMessage}`), []);
  });
}
