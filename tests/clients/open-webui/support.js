// The real Open WebUI, with a scripted model behind it. Both listen on loopback.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

const START_MS = 300_000;

async function listening(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server.address().port;
}

async function freePort() {
  const server = createServer();
  const port = await listening(server);
  await once(server.close(), "close");
  return port;
}

/** Each step of its script gets the messages, and gives a text to say or `[tool, arguments]` to call. */
export class ScriptedModel {
  script = [];
  requests = [];

  static async start() {
    const model = new ScriptedModel();
    model.server = createServer((request, response) => model.answer(request, response));
    model.url = `http://127.0.0.1:${await listening(model.server)}/v1`;
    return model;
  }

  async answer(request, response) {
    if (request.method === "GET") {
      response.setHeader("Content-Type", "application/json");
      return response.end(JSON.stringify({ data: [{ id: "scripted", object: "model" }] }));
    }
    const body = await json(request);
    this.requests.push(body);
    const step = this.script.shift() ?? "The script has ended.";
    const turn = typeof step === "function" ? step(body.messages) : step;
    const call = ([name, args]) => ({ index: 0, id: `call_${this.requests.length}`, type: "function", function: { name, arguments: JSON.stringify(args) } });
    const isText = typeof turn === "string";
    const choices = [
      { delta: isText ? { role: "assistant", content: turn } : { role: "assistant", tool_calls: [call(turn)] } },
      { delta: {}, finish_reason: isText ? "stop" : "tool_calls" },
    ];
    response.setHeader("Content-Type", "text/event-stream");
    for (const choice of choices) {
      response.write(`data: ${JSON.stringify({ object: "chat.completion.chunk", choices: [{ index: 0, ...choice }] })}\n\n`);
    }
    response.end("data: [DONE]\n\n");
  }
}

export class OpenWebUi {
  log = "";

  static async start(model) {
    assert.ok(process.env.OPEN_WEBUI_PROGRAM, "OPEN_WEBUI_PROGRAM must name the program open-webui");
    const ui = new OpenWebUi();
    const port = await freePort();
    ui.url = `http://127.0.0.1:${port}`;
    ui.home = mkdtempSync(join(tmpdir(), "open-webui"));
    const switchedOff = ["OLLAMA_API", "VERSION_UPDATE_CHECK", "TITLE_GENERATION", "TAGS_GENERATION", "FOLLOW_UP_GENERATION", "EVALUATION_ARENA_MODELS"];
    const env = {
      ...Object.fromEntries(switchedOff.map((name) => [`ENABLE_${name}`, "false"])),
      PATH: process.env.PATH,
      HOME: ui.home,
      DATA_DIR: ui.home,
      WEBUI_SECRET_KEY: "only-for-this-test-and-long-enough",
      OPENAI_API_BASE_URL: model.url,
      OPENAI_API_KEY: "none",
      OFFLINE_MODE: "true",
      HF_HUB_OFFLINE: "1",
      ANONYMIZED_TELEMETRY: "false",
      RAG_EMBEDDING_ENGINE: "openai",
      BYPASS_EMBEDDING_AND_RETRIEVAL: "true",
      BYPASS_MODEL_ACCESS_CONTROL: "true",
      ENABLE_DIRECT_INTEGRATIONS: "true",
      ENABLE_FORWARD_USER_INFO_HEADERS: "true",
    };
    ui.process = spawn(process.env.OPEN_WEBUI_PROGRAM, ["serve", "--host", "127.0.0.1", "--port", port], { cwd: ui.home, env });
    for (const stream of [ui.process.stdout, ui.process.stderr]) stream.on("data", (text) => (ui.log += text));
    await ui.untilHealthy();
    const admin = await ui.post("", "auths/signup", { name: "Admin", email: "admin@example.com", password: "a-test-password" });
    ui.admin = admin;
    return ui;
  }

  async untilHealthy() {
    for (const deadline = Date.now() + START_MS; Date.now() < deadline && this.process.exitCode === null; await sleep(250)) {
      const response = await fetch(`${this.url}/health`).catch(() => null);
      if (response?.ok) return;
    }
    await this.stop();
    assert.fail(`Open WebUI did not start:\n${this.log}`);
  }

  async post(token, path, body) {
    const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
    const response = await fetch(`${this.url}/api/v1/${path}`, { method: "POST", headers, body: JSON.stringify(body) });
    assert.equal(response.status, 200, await response.clone().text());
    return response.json();
  }

  /** A page on which the user is signed in. */
  async open(context, { token } = this.admin) {
    await context.addCookies([{ name: "token", value: token, url: this.url, httpOnly: true, sameSite: "Lax" }]);
    const page = await context.newPage();
    await page.goto(`${this.url}/health`);
    await page.evaluate((token) => {
      localStorage.clear();
      localStorage.setItem("token", token);
    }, token);
    return page;
  }

  /** Takes away each connection. The dialog with the release's news stays shut. */
  async reset() {
    const { token } = this.admin;
    await this.post(token, "configs/terminal_servers", { TERMINAL_SERVER_CONNECTIONS: [] });
    await this.post(token, "configs/tool_servers", { TOOL_SERVER_CONNECTIONS: [] });
    // With this setting, only toolbooth's own policy keeps a preview off Open WebUI's origin.
    const sameOrigin = { terminalPreviewAllowSameOrigin: true, iframeSandboxAllowSameOrigin: true };
    await this.post(token, "users/user/settings/update", { ui: { showChangelog: false, terminalServers: [], ...sameOrigin } });
  }

  async stop() {
    if (this.process.kill("SIGKILL")) await once(this.process, "exit");
    rmSync(this.home, { recursive: true });
  }
}
