// A text reply may cost 1.2 times the tokens of its bare text, plus 20. `bare` is what a shell would print.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { getEncoding } from "js-tiktoken";
import { Daemon } from "./daemon.js";

const encoding = getEncoding("o200k_base");
const tokensIn = (text) => encoding.encode(text).length;

const command = (line) => ["run_shell_command", { command: line }, `{ ${line}; } 2>&1 || true`];
const CASES = [
  ["read_file", { path: "src/contract/id.rs" }, "cat src/contract/id.rs"],
  ["read_file", { path: "src/contract/id.rs", offset: 3, limit: 2 }, "sed -n 3,4p src/contract/id.rs"],
  ["read_file", { path: "hello.txt" }, "cat hello.txt"],
  ["list_files", {}, "ls -A"],
  ["list_files", { path: "src/tools/commands/network" }, "ls src/tools/commands/network"],
  ["list_files", { path: "src/documents", depth: 3 }, "find src/documents -mindepth 1 -printf '%P\\n'"],
  ["search_files", { pattern: "main.*" }, "find src -name 'main.*'"],
  ["search", { query: "pub struct" }, "grep -rn 'pub struct' src"],
  ["search", { query: "hello", glob: "*.txt" }, "grep -Hn hello hello.txt"],
  command("echo hi"),
  command("wc -l src/contract/*.rs"),
  command("cat missing"),
  command("touch made"),
  command("touch one two three four"),
  ["write_file", { path: "new.txt", content: "new\n" }, "true"],
  ["edit_file", { path: "new.txt", edits: [{ old_text: "new", new_text: "old" }] }, "true"],
  ["move_file", { source: "new.txt", destination: "src/tools/commands/network/moved.txt" }, "true"],
  ["delete_file", { path: "src/tools/commands/network/moved.txt" }, "true"],
];

test("text replies are cheap", async (t) => {
  const booth = await Daemon.start(t, "approvals.mode = 'auto'");
  const cwd = join(booth.home, "ws");
  cpSync(join(import.meta.dirname, "../../src"), join(cwd, "src"), { recursive: true });
  booth.write(".gitignore", "target\n");
  booth.write("target/built.txt", "hello\n");
  for (const [name, input, line] of CASES) {
    const request = { jsonrpc: "2.0", id: 1, method: "tools/call", params: { name, arguments: input } };
    const headers = { Accept: "application/json, text/event-stream", "Content-Type": "application/json" };
    const { result } = await booth.send(booth.agentToken, "POST", "/mcp?replies=text", request, headers);
    const [{ text }] = result.content;
    assert.ok(!result.isError, text);
    const bare = tokensIn(execFileSync("sh", ["-c", line], { cwd, encoding: "utf8" }));
    t.diagnostic(`${name} ${JSON.stringify(input)}: ${tokensIn(text)} tokens for ${bare}`);
    assert.ok(tokensIn(text) <= 1.2 * bare + 20, `${tokensIn(text)} tokens for ${bare}:\n${text}`);
  }
});
