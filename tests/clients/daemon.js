// A daemon for one test. tests/daemon/clients.rs names the program.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

export async function eventually(what, probe) {
  for (const deadline = Date.now() + 30_000; Date.now() < deadline; await sleep(25)) {
    const value = await probe();
    if (value) return value;
  }
  assert.fail(`gave up waiting until ${what}`);
}

export class Daemon {
  static async start(t, settings = "") {
    const daemon = new this();
    daemon.home = mkdtempSync(join(tmpdir(), "booth"));
    daemon.write("hello.txt", "hello\n");
    daemon.configure(settings);
    await daemon.serve("127.0.0.1:0");
    t.after(() => daemon.close());
    return daemon;
  }

  async close() {
    await this.stop();
    rmSync(this.home, { recursive: true });
  }

  /** For the next start. */
  configure(settings) {
    this.write("../config.toml", `limits = { calls_per_minute = 1000000, repeat_limit = 1000000 }\n${settings}`);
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
}
