// The list of calls, and one call.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { ACTING_MS, Booth, click, eventually, keepCalling, middleOf } from "./support.js";

const AUTO = "approvals.mode = 'auto'";
const rows = (page) => page.locator("#calls a");

function shows(page, ...gists) {
  const shown = async () => String(await page.locator("#calls code").allTextContents());
  return eventually(`the list has ${gists}`, async () => (await shown()) === String(gists));
}

test("a failed test run shows its exit code, and the start and end of its output as text", async (t) => {
  const booth = await Booth.start(t, AUTO);
  await booth.call("run_shell_command", { command: "echo '\"first\"'; seq 5000; echo last; exit 1" });
  const page = await booth.tab("#activity");
  await rows(page).filter({ hasText: "exit 1" }).locator(".badge.bad").click();
  const output = await page.locator("dialog pre", { hasText: "the middle is not kept" }).textContent();
  assert.match(output, /^"first"\n1\n2\n[^]*\n5000\nlast\n$/);
});

test("a search finds a refused path, a part of a name and an outcome, and the address holds it", async (t) => {
  const booth = await Booth.start(t);
  await booth.call("read_file", { path: ".env" });
  await booth.call("read_file", { path: "hello.txt" });
  await booth.call("search", { query: "needle" });
  const page = await booth.tab("#activity");
  const search = page.getByLabel("Search");
  await search.pressSequentially(".env");
  await shows(page, ".env");
  await search.fill("read_");
  await shows(page, "hello.txt", ".env");
  await search.fill("access denied");
  await shows(page, ".env");

  await page.reload();
  await shows(page, ".env");
  assert.equal(await search.inputValue(), "access denied");
  await rows(page).click();
  await page.locator("dialog .warning").waitFor();
  await page.goBack();
  await page.locator("dialog").waitFor({ state: "hidden" });
  await shows(page, ".env");
  await page.goBack();
  await shows(page, "needle", "hello.txt", ".env");
  await page.getByLabel("Failed").check();
  await shows(page, ".env");
});

test("rows stand still and take a slow click while calls and cards arrive", async (t) => {
  const booth = await Booth.start(t);
  await booth.call("read_file", { path: "hello.txt" });
  const page = await booth.tab("#activity");
  const place = await middleOf(rows(page));
  const stopCalling = keepCalling(booth);
  await booth.askToWrite("a");
  await page.mouse.move(...place);
  await page.mouse.down();
  await sleep(ACTING_MS);
  assert.deepEqual(await middleOf(rows(page)), place);
  await page.mouse.up();
  await page.locator("dialog h2", { hasText: "read_file" }).waitFor();
  await stopCalling();

  await page.keyboard.press("Escape");
  await page.getByRole("button", { name: /^Show .* new calls$/ }).click();
  await rows(page).filter({ hasText: "list_files" }).first().waitFor();
});

test("the chart counts all of 1,500 calls, over the range that is chosen", async (t) => {
  const booth = await Booth.start(t);
  for (let round = 0; round < 50; round += 1) {
    await Promise.all(Array.from({ length: 30 }, (_, number) => booth.call("read_file", { path: number ? "hello.txt" : "missing" })));
  }
  const page = await booth.tab("#activity");
  await page.locator("#chart-caption", { hasText: "1,500 calls, 50 refused or failed" }).waitFor();
  const asked = page.waitForResponse(/activity\?hours=168/);
  await page.getByLabel("Range of the chart").selectOption("Last 7 days");
  assert.equal((await asked).status(), 200);
  assert.match(page.url(), /hours=168/);
});

test("a double click on a row undoes nothing, and a call is undone after its preview", async (t) => {
  const booth = await Booth.start(t, AUTO);
  await booth.call("write_file", { path: "hello.txt", content: "new\n" });
  const page = await booth.tab("#activity");
  await page.mouse.dblclick(...(await middleOf(rows(page))), { delay: 100 });
  await page.locator("dialog .added").waitFor();
  await sleep(ACTING_MS);
  assert.equal(booth.text("hello.txt"), "new\n");

  await click(page, "Undo this call…");
  await click(page, "Undo this path");
  await page.getByText("Restored hello.txt.").waitFor();
  assert.equal(booth.text("hello.txt"), "hello\n");
});

test("an open call shows how its job ends", async (t) => {
  const booth = await Booth.start(t, AUTO);
  const { output } = await booth.call("run_shell_command", { command: "read -r line; exit 3", background: true });
  const page = await booth.tab(`#activity?call=${output.call_id}`);
  await page.locator("dialog .badge").waitFor();
  await booth.call("write_job", { job_id: output.job_id, input: "\n" });
  await page.locator("dialog .badge", { hasText: "exit 3" }).waitFor();
});
