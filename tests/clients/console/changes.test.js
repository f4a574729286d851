// The morning review, and the jobs.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { ACTING_MS, aim, Booth, click, eventually, named, PHONE, slowDown } from "./support.js";

const AUTO = "approvals.mode = 'auto'";
const file = (page, path) => page.getByRole("article", { name: path, exact: true });

async function afterANight(t, contextOptions) {
  const booth = await Booth.start(t, AUTO, contextOptions);
  booth.write("notes.txt", "mine\n");
  await booth.call("write_file", { path: "hello.txt", content: "<b>bye</b>\n" });
  await booth.call("run_shell_command", { command: "rm notes.txt; mkdir node_modules; touch node_modules/a" });
  await booth.call("write_file", { path: "other.txt", content: "x\n" }, { "X-Session-Id": "chat-2" });
  return booth;
}

test("a conversation is reviewed, one file is undone, and then the rest", async (t) => {
  const booth = await afterANight(t);
  const page = await booth.tab("#changes");
  await page.getByText("3 files changed").waitFor();
  await page.getByLabel("Whose").selectOption("agent · chat-1");
  await page.getByText("2 files changed").waitFor();
  await page.reload();
  await page.locator(".notable", { hasText: "node_modules" }).waitFor();
  assert.equal(await file(page, "hello.txt").locator(".added").textContent(), "+<b>bye</b>");

  await file(page, "notes.txt").getByRole("link", { name: "rm notes.txt" }).click();
  await page.locator("dialog h2", { hasText: "run_shell_command" }).waitFor();
  await page.keyboard.press("Escape");
  await page.getByLabel("Keep hello.txt").check();
  await click(page, "Undo notes.txt");
  assert.equal(await page.locator("dialog .added").textContent(), "+mine");
  await click(page, "Undo this path");
  await file(page, "notes.txt").waitFor({ state: "detached" });
  assert.equal(booth.text("notes.txt"), "mine\n");
  assert.ok(await page.getByLabel("Keep hello.txt").isChecked());

  await page.getByLabel("Keep hello.txt").uncheck();
  await click(page, "Undo all…");
  await click(page, "Undo this path");
  await page.getByText("No file is changed").waitFor();
  assert.equal(booth.text("hello.txt"), "hello\n");
  assert.ok(booth.has("other.txt"));
});

test("undoing the rest leaves the files that were kept", async (t) => {
  const booth = await afterANight(t);
  const page = await booth.tab("#changes");
  await page.getByLabel("Keep hello.txt").check();
  await click(page, "Undo the rest…");
  await click(page, "Undo these 2 paths");
  await page.getByText("1 file changed").waitFor();
  assert.deepEqual([booth.text("hello.txt"), booth.text("notes.txt"), booth.has("other.txt")], ["<b>bye</b>\n", "mine\n", false]);
});

test("a file that is tied to another by a move is previewed and undone with it", async (t) => {
  const booth = await Booth.start(t, AUTO);
  await booth.call("run_shell_command", { command: "mv hello.txt old.txt; echo new > hello.txt" });
  const page = await booth.tab("#changes");
  await click(page, "Undo old.txt");
  await page.getByText("only together with hello.txt").waitFor();
  await (await aim(page.getByRole("button", { name: /^Undo th(is|ese)/ }))).click();
  await page.getByText("No file is changed").waitFor();
  assert.equal(booth.text("hello.txt"), "hello\n");
});

test("on a slow link, no undo of an earlier choice is offered, and no late preview replaces an open one", async (t) => {
  const booth = await afterANight(t);
  const page = await booth.tab("#changes");
  await page.getByText("3 files changed").waitFor();
  await slowDown(page, 500);
  await page.getByLabel("Whose").selectOption("agent · chat-1");
  assert.equal(await named(page, "Undo all…").count(), 0);

  await page.unrouteAll({ behavior: "wait" });
  await page.route("**/v1/undo", (route) => sleep(ACTING_MS).then(() => route.continue()), { times: 1 });
  await click(page, "Undo all…");
  await click(page, "Undo hello.txt");
  await page.locator("dialog h2", { hasText: "Undo hello.txt" }).waitFor();
  await sleep(ACTING_MS);
  assert.equal(await page.locator("dialog h2").textContent(), "Undo hello.txt");
  await page.goBack();
  await page.locator("dialog").waitFor({ state: "hidden" });
});

test("an undo whose preview is out of date does nothing, and shows the new one", async (t) => {
  const booth = await afterANight(t);
  const page = await booth.tab("#changes");
  await click(page, "Undo hello.txt");
  await aim(named(page, "Undo this path"));
  await booth.call("write_file", { path: "hello.txt", content: "later\n" });
  await click(page, "Undo this path");
  await page.getByText("This is what it would do now.").waitFor();
  assert.equal(await page.locator("dialog .removed").textContent(), "-later");
  assert.equal(booth.text("hello.txt"), "later\n");
});

test("a long review comes a page at a time", async (t) => {
  const booth = await Booth.start(t, AUTO);
  await booth.call("run_shell_command", { command: "for n in $(seq 150); do echo $n > $n; done" });
  const page = await booth.tab("#changes");
  await page.getByText("150 files changed").waitFor();
  await click(page, "Show more files");
  await eventually("all are shown", async () => (await page.locator(".file").count()) === 150);
});

test("a job shows its output and its port, and is stopped", async (t) => {
  const booth = await Booth.start(t, `commands.sandbox = 'bubblewrap'\n${AUTO}`);
  const page = await booth.tab("#jobs");
  await booth.call("run_shell_command", { command: "/usr/bin/python3 -u -m http.server --bind 127.0.0.1 8123", background: true });
  await page.getByText("Output", { exact: true }).click();
  await page.getByText("Serving HTTP").waitFor();
  await click(page, "Open port 8123");
  const url = await page.locator(".job a").getAttribute("href");
  assert.equal(await (await fetch(`${url}hello.txt`)).text(), "hello\n");
  await (await aim(page.getByRole("button", { name: /^Stop/ }))).click();
  await page.getByText("stopped", { exact: true }).waitFor();
});

test("on a phone, no page is wider than the screen", async (t) => {
  const booth = await afterANight(t, PHONE);
  const long = "x".repeat(200);
  await booth.call("write_file", { path: long, content: long });
  await booth.call("run_shell_command", { command: `read -r ${long}`, background: true });
  await booth.ask("run_shell_command", { command: `echo ${long}`, network: "full" });
  const page = await booth.tab();
  const pages = { Approvals: ".approval", Changes: ".file", Activity: "#calls a", Jobs: ".job", Tools: ".item", Access: ".item" };
  for (const [name, contents] of Object.entries(pages)) {
    await page.getByRole("navigation").getByRole("link", { name }).tap();
    await page.locator(`#${name.toLowerCase()}-page ${contents}`).first().waitFor();
    assert.ok((await page.evaluate("document.documentElement.scrollWidth")) <= PHONE.viewport.width, name);
  }
});
