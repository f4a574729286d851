import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { agentToken, home, operatorToken, post } from "./booth.js";
import { browser } from "./browser.js";

const call = (tool, given) => post(agentToken, `/v1/tools/${tool}/call`, given, { "X-Session-Id": "chat-1" });
const text = (path) => readFileSync(`${home}/ws/${path}`, "utf8");

async function signedIn(t, options) {
  const page = await browser.newPage(options);
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => message.text().includes("Content Security Policy") && faults.push(message.text()));
  t.after(() => page.close().then(() => assert.deepEqual(faults, [])));
  await page.goto((await post(operatorToken, "/v1/pairings")).url);
  await page.getByText("Live", { exact: true }).waitFor();
  assert.ok(!page.url().includes("pair"));
  return page;
}

const click = (page, name) => page.getByRole("button", { name, exact: true }).click();

test("an edit is held, shown as a diff, approved, listed and undone", async (t) => {
  const page = await signedIn(t);
  const markup = "<img src=x onerror=alert(1)>";
  const held = call("edit_file", { path: "hello.txt", edits: [{ old_text: "hello", new_text: `${markup}\u202e` }] });
  assert.equal(await page.locator(".approval .removed").textContent(), "-hello");
  assert.equal(await page.locator(".approval .added").textContent(), `+${markup}U+202E`);
  assert.equal(text("hello.txt"), "hello\n");
  await click(page, "Approve once");
  assert.equal((await held).output.replacements, 1);

  await page.locator("#calls button", { hasText: /edit_file.*ok$/ }).click();
  await page.locator("dialog .added").waitFor();
  assert.equal(await page.locator("main img, dialog img").count(), 0);
  await click(page, "Undo this call");
  await page.getByText("Restored hello.txt").waitFor();
  assert.equal(text("hello.txt"), "hello\n");
});

test("keys allow always and deny, and a conversation is undone", async (t) => {
  const page = await signedIn(t);
  const first = call("write_file", { path: "docs/a", content: "a" });
  await page.getByText("Always allow: write_file on docs/** for agent in chat-1").waitFor();
  await page.keyboard.press("a");
  assert.ok((await first).output);
  assert.ok((await call("write_file", { path: "docs/b", content: "b" })).output);

  const command = call("run_shell_command", { command: "rm", args: ["-r", "my docs"] });
  await page.getByText("$ rm -r 'my docs'").waitFor();
  await page.getByLabel("Reason for denying").pressSequentially("any way but that");
  await page.keyboard.press("Enter");
  assert.match((await command).detail, /any way but that/);

  await page.getByLabel("Path").fill("docs/b");
  await page.locator("#calls li").nth(1).waitFor({ state: "detached" });
  await page.locator("#calls button").click();
  await click(page, "Undo the conversation…");
  await click(page, "Undo these 2 paths");
  await page.getByText("Removed docs/a. Removed docs/b.").waitFor();
  assert.ok(!existsSync(`${home}/ws/docs`));

  await page.getByRole("link", { name: "Access" }).click();
  await page.getByRole("button", { name: "Revoke write_file" }).click();
  await page.getByText("None.").waitFor();
});

test("on a phone, a tool is tried and switched off, and everything is paused", async (t) => {
  const page = await signedIn(t, { viewport: { width: 360, height: 740 }, colorScheme: "dark" });
  await page.locator("#calls li").first().waitFor();
  assert.equal(await page.evaluate("document.documentElement.scrollWidth"), 360);
  await page.getByRole("link", { name: "Tools" }).click();
  await click(page, "Try read_file");
  await page.locator("dialog [name=path]").fill("hello.txt");
  await click(page, "Run");
  await page.getByText('"content": "hello\\n"').waitFor();
  await page.keyboard.press("Escape");

  await Promise.all([page.waitForResponse((reply) => reply.request().method() === "PATCH"), page.getByLabel("Allow search", { exact: true }).uncheck()]);
  assert.equal((await call("search", { query: "a" })).code, "tool_not_allowed");
  await click(page, "Pause");
  await page.getByText("Paused.").waitFor();
  assert.match((await call("list_files", {})).detail, /paused/);
  await click(page, "Resume");
  await page.getByText("Paused.").waitFor({ state: "hidden" });
});

test("it reconnects by itself, and signing out ends its token", async (t) => {
  const page = await signedIn(t);
  await page.route("**/v1/events", (route) => route.abort(), { times: 2 });
  await page.reload();
  await page.getByText("Reconnecting").waitFor();
  await page.getByText("Live", { exact: true }).waitFor();
  const { token } = JSON.parse(await page.evaluate("localStorage.getItem('toolbooth.token')"));
  await click(page, "Sign out");
  await page.getByLabel("Operator token").waitFor();
  assert.equal((await post(token, "/v1/pairings")).code, "unauthenticated");
});

test("a command's host is allowed from now on, and its record names it", async (t) => {
  const page = await signedIn(t);
  // No name server is asked for a label this long.
  const name = `${"a".repeat(64)}.test`;
  await post(operatorToken, "/v1/grants", { tools: ["run_shell_command"], command_prefix: "curl" });
  const held = call("run_shell_command", { command: `curl -sS https://${name}/`, network: "hosts" });
  await page.locator(".approval .summary", { hasText: `Connect to ${name}:443, for the command curl` }).waitFor();
  await click(page, "Allow from now on");
  assert.match((await held).output.note, /is allowed, but could not be reached/);

  await page.locator("#calls button", { hasText: /run_shell_command.*curl.*ok$/ }).click();
  await page.locator("dialog dd", { hasText: `${name}:443: 0 bytes sent` }).waitFor();
});
