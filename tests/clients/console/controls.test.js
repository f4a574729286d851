// The switches, the tokens, and the console's own connection.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, request } from "node:http";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { ACTING_MS, aim, Booth, click, eventually, middleOf, named, slowDown } from "./support.js";

const policyOf = (booth) => booth.operator("GET", "/v1/policy");
const tokenOf = async (page) => JSON.parse(await page.evaluate("localStorage.getItem('toolbooth.token')")).token;

test("a double click on Pause pauses, and one on Revoke revokes one grant", async (t) => {
  const booth = await Booth.start(t);
  for (const tool of ["write_file", "edit_file"]) await booth.operator("POST", "/v1/grants", { tools: [tool] });
  const page = await booth.tab("#access");
  await page.mouse.dblclick(...(await middleOf(named(page, "Pause"))), { delay: 150 });
  await sleep(ACTING_MS);
  assert.equal((await policyOf(booth)).paused, true);

  const revoke = await aim(page.getByRole("button", { name: "Revoke write_file" }));
  await page.mouse.dblclick(...(await middleOf(revoke)), { delay: 150 });
  await sleep(ACTING_MS);
  assert.deepEqual((await booth.operator("GET", "/v1/grants")).grants.map(({ tools }) => tools), [["edit_file"]]);
  await click(page, "Resume");
  await page.getByText("Paused.").waitFor({ state: "hidden" });
});

test("Enter that is held down on Pause does not resume", async (t) => {
  const booth = await Booth.start(t);
  const page = await booth.tab();
  await named(page, "Pause").focus();
  for (let repeats = 0; repeats < 20; repeats += 1) {
    await page.keyboard.down("Enter");
    await sleep(100);
  }
  const changes = (await (await fetch(`${booth.url}/v1/audit`, { headers: { Authorization: `Bearer ${booth.operatorToken}` } })).text()).match(/change_policy/g);
  assert.equal(changes.length, 1);
  assert.equal((await policyOf(booth)).paused, true);
});

test("a token that is to follow a daemon in auto mode is asked about first", async (t) => {
  const booth = await Booth.start(t, "approvals.mode = 'auto'");
  await booth.operator("PATCH", "/v1/tokens/agent", { mode: "ask" });
  const page = await booth.tab("#access");
  await page.getByLabel("Mode of agent").selectOption("");
  await page.getByText("Turn on auto mode for agent?").waitFor();
  await booth.askToWrite("a");
});

test("two switches on a slow link both hold, and another tab shows them", async (t) => {
  const booth = await Booth.start(t);
  const page = await booth.tab("#tools");
  const other = await booth.tab("#tools");
  await page.getByLabel("Allow read_file").waitFor();
  await slowDown(page, 300);
  await page.getByLabel("Allow list_files").click();
  await page.getByLabel("Allow read_file").click();
  for (const tab of [other, page]) await tab.locator("[value=read_file]:not(:checked):not([aria-busy])").waitFor();
  assert.deepEqual((await policyOf(booth)).disabled, ["list_files", "read_file"]);
  assert.equal(await page.getByLabel("Allow list_files").isChecked(), false);
});

test("switching a permission off warns first of the job that it stops", async (t) => {
  const booth = await Booth.start(t, "approvals.mode = 'auto'");
  await booth.call("run_shell_command", { command: "read -r line", background: true });
  const isRunning = async () => (await booth.operator("GET", "/v1/jobs")).jobs[0].running;
  const page = await booth.tab("#tools");
  const write = page.getByLabel("Allow write", { exact: true });
  await write.click();
  await page.getByText("This stops 1 running job").waitFor();
  await page.keyboard.press("Escape");
  await eventually("the box is back", () => write.isChecked());
  assert.equal(await isRunning(), true);

  await write.click();
  await click(page, "Switch it off");
  await eventually("the job ends", async () => !(await isRunning()));
});

test("a tool is tried by keyboard alone", async (t) => {
  const booth = await Booth.start(t);
  const page = await booth.tab("#tools");
  await page.getByLabel("Allow read_file").focus();
  for (const key of ["Tab", "Enter", "Tab", "Tab"]) await page.keyboard.press(key);
  await page.keyboard.type("hello.txt\n");
  await page.getByText('"content": "hello\\n"').waitFor();
});

test("the switch for auto mode says where the tier is weaker before it is on", async (t) => {
  const booth = await Booth.start(t, "commands.sandbox = 'landlock'");
  const page = await booth.tab();
  const held = booth.call("write_file", { path: "a", content: "x" });
  await page.getByRole("switch").click();
  await page.locator("dialog").getByText("can also read denied files such as .env").waitFor();
  assert.equal((await policyOf(booth)).mode, "ask");
  await click(page, "Turn on auto mode");
  assert.ok((await held).output);
  await page.getByRole("switch", { checked: true }).click();
  await page.getByText("Calls ask again.").waitFor();
  assert.equal((await policyOf(booth)).mode, "ask");
});

test("a token is made with all its limits, and ends with what to paste", async (t) => {
  const booth = await Booth.start(t);
  booth.write("notes/a", "");
  const page = await booth.tab("#access");
  await click(page, "New token…");
  const form = page.locator("dialog form");
  await form.getByLabel("Name", { exact: true }).fill("night");
  await form.locator("[name=mode]").selectOption("auto");
  await form.getByText("These still ask").waitFor();
  await form.getByLabel("Only inside this folder").fill("missing");
  await form.getByLabel("Expires after").fill("2");
  await form.getByLabel("network").uncheck();
  await form.locator("[name=tool_list]").selectOption("Only these");
  await form.getByLabel("write_file").check();
  await click(page, "Make the token");
  await form.getByRole("alert").getByText("root:").waitFor();
  await form.getByLabel("Only inside this folder").fill("notes");
  await click(page, "Make the token");

  const { url, headers } = JSON.parse(await page.locator("dialog pre", { hasText: "mcpServers" }).textContent()).mcpServers.toolbooth;
  assert.equal(url, `${booth.url}/mcp?replies=text`);
  await booth.send("", "POST", "/v1/tools/write_file/call", { path: "b", content: "x" }, headers);
  assert.ok(booth.has("notes/b"));
  const made = (await booth.operator("GET", "/v1/tokens")).tokens.at(-1);
  assert.deepEqual([made.mode, made.allowed_tools, made.permissions], ["auto", ["write_file"], ["read", "write", "execute"]]);
  assert.equal(Date.parse(made.expires) - Date.parse(made.created), 2 * 86_400_000);
});

test("a grant and a token from elsewhere are shown, and a token's mode is switched", async (t) => {
  const booth = await Booth.start(t);
  const page = await booth.tab("#access");
  await page.getByText("None.").waitFor();
  await booth.operator("POST", "/v1/grants", { tools: ["move_file"] });
  await page.getByText("move_file for every token").waitFor();
  await booth.operator("POST", "/v1/tokens", { name: "elsewhere" });
  await page.getByLabel("Mode of elsewhere").selectOption("auto");
  await click(page, "Turn on auto mode");
  await eventually("it shows auto", async () => (await page.getByLabel("Mode of elsewhere").inputValue()) === "auto");
  await page.getByRole("switch", { name: "Auto mode" }).and(page.getByTitle("In auto mode by their own setting: elsewhere.")).waitFor();
});

test("signing out ends both tabs and the token", async (t) => {
  const booth = await Booth.start(t);
  await booth.askToWrite("private-name");
  const tabs = [await booth.tab(), await booth.tab()];
  const token = await tokenOf(tabs[0]);
  await tabs[1].locator(".approval").waitFor();
  await click(tabs[0], "Sign out");
  for (const tab of tabs) {
    await tab.getByText("this browser's token is revoked").waitFor();
    assert.ok(!(await tab.content()).includes("private-name"));
  }
  assert.equal((await booth.send(token, "GET", "/v1/policy")).code, "unauthenticated");
});

test("signing out with the daemon down says so, and revokes the token when it is back", async (t) => {
  const booth = await Booth.start(t);
  const tabs = [await booth.tab(), await booth.tab()];
  const token = await tokenOf(tabs[0]);
  await booth.stop();
  await click(tabs[0], "Sign out");
  for (const tab of tabs) await tab.getByText("token is still valid").waitFor();
  await booth.serve();
  await tabs[1].getByText("this browser's token is revoked").waitFor();
  assert.equal((await booth.send(token, "GET", "/v1/policy")).code, "unauthenticated");
});

test("a pasted token signs one tab in, and a sign-out reaches it too", async (t) => {
  const booth = await Booth.start(t);
  const tabs = [await booth.context.newPage(), await booth.context.newPage()];
  for (const tab of tabs) {
    await tab.goto(booth.url);
    await tab.getByLabel("Operator token").fill(booth.operatorToken);
    await click(tab, "Sign in");
    await tab.getByText("Live", { exact: true }).waitFor();
  }
  await click(tabs[0], "Sign out");
  await tabs[1].getByText("The token that you pasted is still valid.").waitFor();
});

test("after a restart it reconnects, says that a card is gone, and shows the mode as it is", async (t) => {
  const booth = await Booth.start(t);
  const page = await booth.tab();
  await booth.operator("PATCH", "/v1/policy", { mode: "auto" });
  await booth.ask("run_shell_command", { command: "true", network: "full" });
  await page.getByRole("switch", { checked: true }).waitFor();
  await aim(named(page, "Approve once"));
  await booth.stop();
  await page.getByText("Reconnecting").waitFor();
  await click(page, "Approve once");
  await page.getByText("The daemon cannot be reached.").waitFor();

  await booth.serve();
  await page.getByText("or the daemon was restarted").waitFor();
  await page.getByRole("switch", { checked: false }).waitFor();
  const held = booth.call("write_file", { path: "a", content: "x" });
  await click(page, "Approve once");
  assert.ok((await held).output);
});

test("it works below a proxy's prefix", async (t) => {
  let target;
  const proxy = createServer((from, to) => {
    if (!from.url.startsWith("/tools/")) return to.writeHead(404).end();
    const passed = request(target + from.url.slice("/tools".length), { method: from.method, headers: from.headers });
    passed.on("response", (reply) => reply.pipe(to.writeHead(reply.statusCode, reply.headers))).on("error", () => to.destroy());
    from.pipe(passed);
  }).listen(0, "127.0.0.1");
  await once(proxy, "listening");
  t.after(() => proxy.close().closeAllConnections());
  const base = `http://127.0.0.1:${proxy.address().port}/tools`;
  const booth = await Booth.start(t, `server.public_url = '${base}'`);
  target = booth.url;

  const page = await booth.tab("", base);
  const held = booth.call("write_file", { path: "a", content: "x" });
  await click(page, "Approve once");
  await held;
  await page.getByRole("link", { name: "Changes", exact: true }).click();
  await page.getByText("1 file changed").waitFor();
  assert.equal(page.url(), `${base}/#changes`);
});
