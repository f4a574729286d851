// A daemon for each test, and tabs that are signed in to it.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { browser } from "../browser.js";
import { Daemon, eventually } from "../daemon.js";

export { eventually };
export const PHONE = { viewport: { width: 360, height: 740 }, colorScheme: "dark", hasTouch: true };
/** Longer than the console takes to act on a key or a click that it accepts. */
export const ACTING_MS = 1200;

export class Booth extends Daemon {
  faults = [];

  static async start(t, settings = "", contextOptions = {}) {
    const booth = await super.start(t, settings);
    booth.context = await browser.newContext(contextOptions);
    return booth;
  }

  async close() {
    await this.context.close();
    await super.close();
    assert.deepEqual(this.faults, []);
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
