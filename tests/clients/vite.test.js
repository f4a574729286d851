// A real dev server, from its start in the sandbox to a hot reload in the operator's browser.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { agentToken, operatorToken, post, url } from "./booth.js";
import { browser } from "./browser.js";

const vite = fileURLToPath(new URL("node_modules/vite/bin/vite.js", import.meta.url));

async function call(tool, given) {
  const reply = await post(agentToken, `/v1/tools/${tool}/call`, given);
  assert.ok(reply.output, JSON.stringify(reply));
  return reply.output;
}

function toolbooth(...words) {
  const env = { ...process.env, TOOLBOOTH_TOKEN: operatorToken };
  return execFileSync(process.env.BOOTH_PROGRAM, words, { env, encoding: "utf8", stdio: "pipe" }).trim();
}

test("Vite starts once, answers a second command, and hot-reloads through jobs open", { timeout: 120_000 }, async () => {
  await call("write_file", { path: "index.html", content: '<h1></h1><script type="module" src="/main.js"></script>' });
  await call("write_file", { path: "main.js", content: 'document.querySelector("h1").textContent = "before";\nimport.meta.hot.accept();\n' });
  let job = await call("run_shell_command", { command: "node", args: [vite], background: true });
  while (!job.ports.length) {
    assert.ok(job.running, JSON.stringify(job));
    job = await call("read_job", { job_id: job.job_id, cursor: job.cursor, wait_secs: 1 });
  }
  assert.deepEqual(job.ports, [5173]);
  assert.match((await call("run_shell_command", { command: "curl -sS localhost:5173" })).stdout, /@vite\/client/);
  assert.match((await call("http_fetch", { url: "http://localhost:5173/main.js" })).content, /before/);

  const preview = toolbooth("jobs", "open", job.job_id, "5173");
  assert.notEqual(new URL(preview).origin, new URL(url).origin);
  const page = await browser.newPage();
  const connected = page.waitForEvent("console", (message) => message.text() === "[vite] connected.");
  await page.goto(preview);
  await connected;
  await page.getByText("before").waitFor();
  await page.evaluate("window.isSamePage = true");

  await call("edit_file", { path: "main.js", edits: [{ old_text: "before", new_text: "after" }] });
  await page.getByText("after").waitFor();
  assert.equal(await page.evaluate("window.isSamePage"), true);
  assert.equal((await call("read_job", {})).jobs.length, 1);

  await page.goto(preview.replace("127.0.0.1", "toolbooth-job.localhost"));
  await page.getByText("after").waitFor();
  assert.equal((await page.goto(preview.replace("127.0.0.1", "localhost"))).status(), 403);
});
