// A daemon for each test, and tabs that are signed in to it. tests/daemon/clients.rs names the program.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { browser } from "../browser.js";

export const PHONE = { viewport: { width: 360, height: 740 }, colorScheme: "dark", hasTouch: true };
/** Longer than the console takes to act on a key or a click that it accepts. */
export const ACTING_MS = 1200;

export async function eventually(what, probe) {
  for (const deadline = Date.now() + 30_000; Date.now() < deadline; await sleep(25)) {
    const value = await probe();
    if (value) return value;
  }
  assert.fail(`gave up waiting until ${what}`);
}

export class Booth {
  static async start(t, settings = "", contextOptions = {}) {
    const booth = new Booth();
    booth.home = mkdtempSync(join(tmpdir(), "booth"));
    booth.faults = [];
    booth.write("hello.txt", "hello\n");
    booth.write("../config.toml", `limits = { calls_per_minute = 1000000, repeat_limit = 1000000 }\n${settings}`);
    await booth.serve("127.0.0.1:0");
    booth.context = await browser.newContext(contextOptions);
    t.after(async () => {
      await booth.context.close();
      await booth.stop();
      rmSync(booth.home, { recursive: true });
      assert.deepEqual(booth.faults, []);
    });
    return booth;
  }

  /** Without an address, it comes back where it was. */
  async serve(address = new URL(this.url).host) {
    const options = ["--workspace", "ws", "--data-dir", "data", "--config", "config.toml", "--listen", address];
    const env = { PATH: process.env.PATH, HOME: this.home };
    this.process = spawn(process.env.BOOTH_PROGRAM, ["serve", ...options], { cwd: this.home, env, stdio: "ignore" });
    await eventually("the daemon listens", () => this.has("../data/daemon.json"));
    this.url = JSON.parse(this.text("../data/daemon.json")).url;
    this.agentToken = this.text("../data/agent.token").trim();
    this.operatorToken = this.text("../data/operator.token").trim();
  }

  async stop() {
    if (this.process.kill()) await once(this.process, "exit");
  }

  write(path, text) {
    mkdirSync(dirname(join(this.home, "ws", path)), { recursive: true });
    writeFileSync(join(this.home, "ws", path), text);
  }

  text(path) {
    return readFileSync(join(this.home, "ws", path), "utf8");
  }

  has(path) {
    return existsSync(join(this.home, "ws", path));
  }

  async send(token, method, path, body, headers = {}) {
    const options = { method, body: body && JSON.stringify(body), headers: { Authorization: `Bearer ${token}`, ...headers } };
    return (await fetch(this.url + path, options)).json();
  }

  operator(method, path, body) {
    return this.send(this.operatorToken, method, path, body);
  }

  /** It is held while a console is open. */
  call(tool, given, headers) {
    return this.send(this.agentToken, "POST", `/v1/tools/${tool}/call`, given, { "X-Session-Id": "chat-1", ...headers });
  }

  /** Leaves a request for approval that nobody waits for. Gives its id. */
  async ask(tool, given) {
    const refusal = await this.call(tool, given, { Prefer: "wait=0" });
    assert.equal(refusal.code, "approval_required", refusal.detail);
    return refusal.approval_id;
  }

  askToWrite(path) {
    return this.ask("write_file", { path, content: "x\n" });
  }

  async waiting() {
    return (await this.operator("GET", "/v1/approvals")).approvals.map(({ id }) => id);
  }

  /** The first tab pairs the browser. */
  async tab(hash = "", base = this.url) {
    const page = await this.context.newPage();
    page.on("pageerror", (error) => this.faults.push(error.message));
    page.on("console", (message) => message.text().includes("Content Security Policy") && this.faults.push(message.text()));
    const code = !this.isPaired && (await this.operator("POST", "/v1/pairings")).code;
    this.isPaired = true;
    await page.goto(`${base}/${code ? `#pair=${code}` : hash}`);
    await page.getByText("Live", { exact: true }).waitFor();
    assert.ok(!page.url().includes("pair"));
    if (code && hash) await page.goto(`${base}/${hash}`);
    return page;
  }
}

export const named = (scope, name) => scope.getByRole("button", { name, exact: true });

/** Brings a button into sight, and waits until it has stood still, as a person does. */
export async function aim(button) {
  await button.scrollIntoViewIfNeeded();
  await sleep(150);
  await eventually("the button settles", async () => !(await button.getAttribute("aria-disabled")));
  return button;
}

export async function click(scope, name) {
  await (await aim(named(scope, name))).click();
}

/** For clicks that Playwright would hold back until they are safe. */
export async function middleOf(locator) {
  const { x, y, width, height } = await locator.boundingBox();
  return [x + width / 2, y + height / 2];
}

/** Each request, and each reply, takes this much longer. */
export function slowDown(page, ms) {
  return page.route((url) => url.pathname.startsWith("/v1/") && !url.pathname.endsWith("/events"), async (route) => {
    await sleep(ms);
    const response = await route.fetch().catch(() => null);
    await sleep(ms);
    await route.fulfill({ response }).catch(() => {});
  });
}

/** Makes calls until the function that it gives is called. */
export function keepCalling(booth) {
  let isWanted = true;
  const calling = (async () => {
    for (; isWanted; await sleep(30)) await booth.call("list_files", {});
  })();
  return () => {
    isWanted = false;
    return calling;
  };
}
