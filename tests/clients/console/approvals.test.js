// No approval is given by accident, and each decision says what followed.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { ACTING_MS, aim, Booth, click, eventually, middleOf, named, slowDown } from "./support.js";

const TALL = { viewport: { width: 1100, height: 1400 } };
const card = (page, id) => page.locator(`#${id}`);

/** Two waiting calls, whose cards have settled. */
async function withTwoCards(t) {
  const booth = await Booth.start(t, "", TALL);
  const ids = [await booth.askToWrite("first"), await booth.askToWrite("second")];
  const page = await booth.tab();
  await aim(named(card(page, ids[1]), "Approve once"));
  return { booth, page, ids };
}

async function assertStillWaiting(booth, ids) {
  await sleep(ACTING_MS);
  assert.deepEqual(await booth.waiting(), ids);
  assert.deepEqual((await booth.operator("GET", "/v1/grants")).grants, []);
}

test("an edit is held, shown as text, approved, and said to have run", async (t) => {
  const booth = await Booth.start(t);
  const page = await booth.tab();
  const markup = "<img src=x onerror=alert(1)>";
  const held = booth.call("edit_file", { path: "hello.txt", edits: [{ old_text: "hello", new_text: `${markup}\u202e` }] });
  assert.equal(await page.locator(".approval .removed").textContent(), "-hello");
  assert.equal(await page.locator(".approval .added").textContent(), `+${markup}U+202E`);
  assert.equal(await page.locator("main img").count(), 0);
  await click(page, "Approve once");
  assert.equal((await held).output.replacements, 1);
  await page.getByText("Allowed, and it ran.").waitFor();
});

test("keys do nothing until a card is chosen, and j y y approves that card alone", async (t) => {
  const { booth, page, ids } = await withTwoCards(t);
  await page.keyboard.press("y");
  await assertStillWaiting(booth, ids);
  await page.keyboard.type("jjyy");
  await card(page, ids[1]).getByText("Approved once.").waitFor();
  await page.keyboard.press("y");
  await assertStillWaiting(booth, [ids[0]]);
});

test("a key meant for a card that was decided elsewhere acts on no other", async (t) => {
  const { booth, page, ids } = await withTwoCards(t);
  await page.keyboard.press("j");
  await booth.operator("POST", `/v1/approvals/${ids[0]}/deny`, {});
  await card(page, ids[0]).getByText("Denied.").waitFor();
  await page.keyboard.press("y");
  await assertStillWaiting(booth, [ids[1]]);
});

test("a key brings a chosen card into sight, and decides nothing that is out of it", async (t) => {
  const booth = await Booth.start(t);
  const id = await booth.ask("write_file", { path: "long", content: "line\n".repeat(300) });
  const page = await booth.tab(`#approval=${id}`);
  await eventually("the link chooses its card", () => card(page, id).evaluate((element) => element.matches(":focus")));
  await page.mouse.wheel(0, -100_000);
  await sleep(ACTING_MS);
  await page.keyboard.press("y");
  await assertStillWaiting(booth, [id]);
  await page.keyboard.press("y");
  await page.getByText("Approved once.").waitFor();
});

test("a reason that is typed while another tab decides the card is never a shortcut", async (t) => {
  const { booth, page, ids } = await withTwoCards(t);
  const other = await booth.tab();
  await card(page, ids[0]).getByLabel("Reason for denying").click();
  await page.keyboard.type("no, ");
  await click(card(other, ids[0]), "Approve once");
  await card(page, ids[0]).getByText("Approved once.").waitFor();
  await page.keyboard.type("j y a\n", { delay: 450 });
  await assertStillWaiting(booth, [ids[1]]);
});

test("words that are typed beside the field decide nothing", async (t) => {
  const { booth, page, ids } = await withTwoCards(t);
  for (const words of ["yes but later", "any day", "too risky", "no, flaky", "use jinja", "aka"]) {
    await card(page, ids[0]).locator(".summary").click();
    await page.keyboard.type(words, { delay: 60 });
    await sleep(1600);
  }
  await page.keyboard.type("jy");
  await page.keyboard.press("Escape");
  await assertStillWaiting(booth, ids);
});

test("a card that has just arrived takes no click and no key", async (t) => {
  const booth = await Booth.start(t);
  const page = await booth.tab();
  // Both happen in the page, at the moment of arrival, so that a slow machine cannot delay them.
  await page.evaluate(`new MutationObserver(() => {
    const approve = document.querySelector(".approval .primary");
    approve.click();
    approve.closest(".approval").focus();
    approve.dispatchEvent(new KeyboardEvent("keydown", { key: "a", bubbles: true }));
  }).observe(document.querySelector("#cards"), { childList: true })`);
  const id = await booth.askToWrite("a");
  await page.getByText("only just appeared or moved").waitFor();
  await assertStillWaiting(booth, [id]);
});

test("no card moves when others come and go, and one that is moved takes no click", async (t) => {
  const { booth, page, ids } = await withTwoCards(t);
  const approveSecond = named(card(page, ids[1]), "Approve once");
  const place = await middleOf(approveSecond);
  const firstPlace = await middleOf(named(card(page, ids[0]), "Approve once"));
  await booth.operator("POST", `/v1/approvals/${ids[0]}/deny`, {});
  const third = await booth.askToWrite("third");
  await card(page, third).waitFor();
  assert.deepEqual(await middleOf(approveSecond), place);

  await named(card(page, ids[0]), "Dismiss").click();
  await page.mouse.click(...firstPlace);
  await page.getByText("only just appeared or moved").waitFor();
  await assertStillWaiting(booth, [ids[1], third]);
});

test("on a slow link, impatient clicks decide once", async (t) => {
  const { booth, page, ids } = await withTwoCards(t);
  await slowDown(page, 500);
  const places = await Promise.all(["Approve once", "Always allow", "Approve once"].map((name) => middleOf(named(card(page, ids[0]), name))));
  for (const place of places) await page.mouse.click(...place);
  await card(page, ids[0]).getByText("Approved once.").waitFor();
  await assertStillWaiting(booth, [ids[1]]);
});

test("a decision says what follows after the hold, on a changed file and in a pause", async (t) => {
  const booth = await Booth.start(t, "", TALL);
  const late = await booth.askToWrite("late");
  const changed = await booth.askToWrite("hello.txt");
  const paused = await booth.askToWrite("paused");
  const page = await booth.tab();
  await click(card(page, late), "Approve once");
  await card(page, late).getByText("no longer waiting, so nothing has run yet").waitFor();
  await booth.call("write_file", { path: "late", content: "x\n" });
  await card(page, late).getByText("Allowed, and it ran.").waitFor();

  booth.write("hello.txt", "the person's edit\n");
  await click(card(page, changed), "Approve once");
  await card(page, changed).getByText("has changed since this preview").waitFor();

  await click(page, "Pause");
  await page.getByText("Paused.").waitFor();
  await click(card(page, paused), "Approve once");
  await card(page, paused).getByText("paused, so nothing runs").waitFor();
});

test("a long command is shown once, as typed and whole, under its warnings", async (t) => {
  const booth = await Booth.start(t);
  const command = Array.from({ length: 60 }, (_, number) => `echo   "step ${number}" $HOME`).join("\n");
  await booth.ask("run_shell_command", { command, network: "full" });
  const page = await booth.tab();
  const shown = page.locator(".approval .command");
  assert.equal(await shown.textContent(), command);
  assert.equal((await page.locator(".approval").textContent()).split("step 7").length, 2);
  assert.ok(await shown.evaluate((element) => element.scrollHeight <= element.clientHeight));
  assert.ok((await page.getByText("It has the network").boundingBox()).y < (await shown.boundingBox()).y);
});

test("a long diff has its counts and all its lines, and a cut one a warning", async (t) => {
  const booth = await Booth.start(t);
  const long = await booth.ask("write_file", { path: "hello.txt", content: "++ line\n".repeat(300) });
  const cut = await booth.ask("write_file", { path: "huge", content: "a longer line\n".repeat(30_000) });
  const page = await booth.tab();
  assert.equal(await card(page, long).locator(".counts").textContent(), "+300 −1");
  assert.equal(await card(page, long).locator(".added").count(), 300);
  assert.equal(await card(page, long).locator(".warning").count(), 0);
  await card(page, cut).getByText("This diff is cut short.").waitFor();
});

test("always allow says what it covers, and a reason reaches the agent", async (t) => {
  const booth = await Booth.start(t);
  const page = await booth.tab();
  const first = booth.call("write_file", { path: "docs/a", content: "a" });
  await page.getByText("write_file on docs/** for agent in chat-1 for 8 hours").waitFor();
  await aim(named(page, "Always allow"));
  await page.keyboard.type("ja");
  assert.ok((await first).output);
  assert.ok((await booth.call("write_file", { path: "docs/b", content: "b" })).output);

  const command = booth.call("run_shell_command", { command: "rm", args: ["-r", "my docs"] });
  await page.getByText("rm -r 'my docs'").waitFor();
  await page.getByLabel("Reason for denying").pressSequentially("any way but that");
  await aim(named(page, "Deny"));
  await page.keyboard.press("Enter");
  assert.match((await command).detail, /any way but that/);
});

test("a command's host is allowed from now on, and its record names it", async (t) => {
  const booth = await Booth.start(t, "commands.sandbox = 'none'\ngrants = [{ tools = ['run_shell_command'] }]");
  const page = await booth.tab();
  // No name server is asked for a label this long.
  const name = `${"a".repeat(64)}.test`;
  const held = booth.call("run_shell_command", { command: `curl -sS https://${name}/`, network: "hosts" });
  await page.locator(".approval .summary", { hasText: `Connect to ${name}:443` }).waitFor();
  await click(page, "Allow from now on");
  assert.match((await held).output.note, /is allowed, but could not be reached/);

  await page.getByRole("link", { name: "Activity" }).click();
  await page.locator("#calls a", { hasText: "curl" }).click();
  await page.locator("dialog dd", { hasText: `${name}:443: 0 bytes sent` }).waitFor();
});

test("a tab in the background notifies with no words of the agent, and leads to the card", async (t) => {
  const booth = await Booth.start(t);
  await booth.context.addInitScript(`
    document.hasFocus = () => false;
    window.Notification = class { static permission = "granted"; constructor(title) { window.last = Object.assign(this, { title }); } };`);
  const page = await booth.tab("#tools");
  const id = await booth.askToWrite("approve me");
  await page.waitForFunction("window.last");
  assert.equal(await page.evaluate("last.title"), "agent asks for write_file");
  await page.evaluate("last.onclick()");
  await page.locator(`#${id}:focus`).waitFor();
});

test("an expired card says so", async (t) => {
  const booth = await Booth.start(t, "approvals.expire_secs = 2");
  const page = await booth.tab();
  await booth.askToWrite("a");
  await page.getByText("Nobody decided in time.").waitFor();
  assert.equal(await named(page, "Approve once").count(), 0);
});

test("the card for input to the person's shell shows what would be typed", async (t) => {
  const booth = await Booth.start(t, 'commands.sandbox = "bubblewrap"');
  const { token } = await booth.operator("POST", "/v1/tokens", { name: "webui", pane: true });
  const post = (route, body) => booth.send(token, "POST", `/open-webui${route}`, body, { Prefer: "wait=0" });
  const { id } = await post("/api/terminals");
  const socket = new WebSocket(`${booth.url.replace("http", "ws")}/open-webui/api/terminals/${id}`);
  socket.onopen = () => socket.send(JSON.stringify({ type: "auth", token }));
  await new Promise((resolve) => (socket.onmessage = resolve));

  const { approval_id } = await post("/tools/send_user_terminal_input", { input: "rm hello.txt", keys: ["Enter"] });
  const page = await booth.tab();
  const shown = await card(page, approval_id).innerText();
  socket.close();
  assert.match(shown, /Type into your own shell/);
  assert.match(shown, /rm hello\.txt/);
  assert.match(shown, /Then the keys\s+Enter/);
});
