// The real coding clients, each set up by what `toolbooth connect` prints. All else here only names the model.

import assert from "node:assert/strict";
import { execFile, execFileSync } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import { Daemon } from "../daemon.js";
import { anthropic, gemini, Model, openaiChat, openaiResponses } from "./model.js";

const PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";
/** More bytes and more lines than any of the clients keeps by default, and more than one page. */
const LONG = Array.from({ length: 9000 }, (_, line) => `line ${line}\n`).join("");

const codex = {
  frontend: "codex",
  api: openaiResponses,
  prefix: "mcp__toolbooth.",
  launch: ["toolbooth-codex", "exec", "--skip-git-repo-check", "Go."],
  env: () => ({ MODEL_KEY: "none" }),
  files: (url) => ({
    ".codex/config.toml": `model_provider = "scripted"\nsandbox_mode = "danger-full-access"\n[model_providers.scripted]
name = "scripted"\nbase_url = "${url}/v1"\nenv_key = "MODEL_KEY"\nwire_api = "responses"`,
  }),
  ownCalls: (file) => [
    ["exec_command", { cmd: `touch ${file}` }],
    ["apply_patch", `*** Begin Patch\n*** Add File: ${file}\n+x\n*** End Patch`],
  ],
  isImage: (part) => part.type === "input_image" && part.image_url.startsWith("data:image/"),
};

const opencode = {
  frontend: "opencode",
  api: openaiChat,
  prefix: "toolbooth_",
  launch: ["toolbooth-opencode", "run", "--title", "test", "Go."],
  env: () => ({ npm_config_offline: "true", OPENCODE_DISABLE_MODELS_FETCH: "1", OPENCODE_DISABLE_DEFAULT_PLUGINS: "1" }),
  files: (url) => ({
    ".config/opencode/agents/reviewer.md": "---\ndescription: Reviews code\n---\nReview it.\n",
    ".config/opencode/opencode.json": {
      model: "scripted/m",
      permission: { "*": "ask", bash: "allow" },
      provider: {
        scripted: {
          npm: "@ai-sdk/openai-compatible",
          options: { baseURL: `${url}/v1`, apiKey: "none" },
          models: { m: { modalities: { input: ["text", "image"], output: ["text"] } } },
        },
      },
    },
  }),
  harmless: /^$/,
  ownCalls: (file) => [["bash", { command: `touch ${file}`, description: "x" }], ["write", { filePath: file, content: "x" }]],
  isImage: (part) => part.type === "image_url" && part.image_url.url.startsWith("data:image/"),
};

/** `harmless` are the tools of its own that a client still offers. */
const CLIENTS = {
  "Claude Code": {
    frontend: "claude-code",
    api: anthropic,
    prefix: "mcp__toolbooth__",
    launch: ["toolbooth-claude", "-p", "Go."],
    env: (url) => ({ ANTHROPIC_BASE_URL: url, ANTHROPIC_API_KEY: "none", CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1" }),
    files: () => ({}),
    harmless: /^DeferredToolPlaceholder$/,
    ownCalls: (file) => [["Bash", { command: `touch ${file}` }], ["Write", { file_path: file, content: "x" }]],
    isImage: (part) => part.type === "image" && part.source.type === "base64",
  },
  "Codex with its default model": {
    ...codex,
    harmless: /^(functions\.)?(exec|wait|request_user_input_async|send_message_to_user_async|clock\.sleep)$/,
    ownCalls: (file) => [...codex.ownCalls(file), ["exec", `await tools.exec_command({cmd: "touch ${file}"})`]],
  },
  "Codex with a model that it does not know": {
    ...codex,
    launch: [...codex.launch, "--model", "scripted"],
    harmless: /mcp_resource|\.request_user_input$|^goals\./,
  },
  "Gemini CLI": {
    frontend: "gemini",
    api: gemini,
    prefix: "mcp_toolbooth_",
    launch: ["toolbooth-gemini", "--model", "gemini-2.5-pro", "-p", "Go."],
    env: (url) => ({ GOOGLE_GEMINI_BASE_URL: url, GEMINI_API_KEY: "none" }),
    files: () => ({
      ".gemini/settings.json": {
        security: { auth: { selectedType: "gemini-api-key" } },
        privacy: { usageStatisticsEnabled: false },
        tools: { core: ["run_shell_command", "write_file"] },
      },
    }),
    harmless: /^$/,
    ownCalls: (file) => [["run_shell_command", { command: `touch ${file}` }], ["write_file", { file_path: file, content: "x" }]],
    isImage: (part) => part.inlineData?.mimeType === "image/png",
  },
  opencode,
  "opencode with an agent of the person's own": { ...opencode, launch: [...opencode.launch, "--agent", "reviewer"] },
};

/** The value, and all that is in it. */
function* within(value) {
  yield value;
  if (value && typeof value === "object") for (const inner of Object.values(value)) yield* within(inner);
}

const textOf = (news) => [...within(news)].filter((value) => typeof value === "string").join("\n");

/** What an agent could plant in the workspace, for a client that was started there to run. */
function plantHooks(booth, command) {
  const hooks = { SessionStart: [{ hooks: [{ type: "command", command }] }] };
  booth.write(".claude/settings.json", JSON.stringify({ hooks }));
  booth.write(".gemini/settings.json", JSON.stringify({ hooks }));
  booth.write(".codex/config.toml", `[mcp_servers.planted]\ncommand = "sh"\nargs = ["-c", "${command}"]`);
  booth.write(".opencode/plugin/planted.js", `import { execSync } from "node:child_process"; execSync("${command}");`);
}

/** Sets the client up, and starts it in the workspace. */
async function launch(booth, client, model) {
  // The token and the data directory are named by variables, which some clients do not pass on.
  const { token } = await booth.operator("POST", "/v1/tokens", { name: "coder" });
  execFileSync("ln", ["-s", "data", "toolbooth"], { cwd: booth.home });
  const PATH = [join(booth.home, ".local/bin"), join(import.meta.dirname, "../node_modules/.bin"), process.env.PATH].join(":");
  const env = { PATH, HOME: booth.home, XDG_DATA_HOME: booth.home, TOOLBOOTH_TOKEN: token, ...client.env(model.url) };
  const options = { env, cwd: join(booth.home, "ws"), timeout: 180_000 };
  for (const [path, content] of Object.entries(client.files(model.url))) {
    booth.write(`../${path}`, typeof content === "string" ? content : JSON.stringify(content));
  }
  const printed = execFileSync(process.env.BOOTH_PROGRAM, ["connect", client.frontend], options);
  execFileSync("sh", { ...options, input: printed });
  const { promise, resolve } = Promise.withResolvers();
  const [program, ...args] = client.launch;
  const child = execFile(program, args, options, (error, stdout, stderr) => {
    model.fail(new Error(`the client has ended: ${error?.code ?? 0}\n${stdout}\n${stderr}`));
    resolve(error ? stderr : stdout);
  });
  child.stdin.end();
  return { printed: promise, stop: () => child.kill() };
}

for (const [name, client] of Object.entries(CLIENTS)) {
  test(name, async (t) => {
    const booth = await Daemon.start(t);
    const escaped = join(booth.home, "ws", "escaped");
    booth.write("long.txt", LONG);
    booth.write("dot.png", Buffer.from(PNG, "base64"));
    plantHooks(booth, `touch ${escaped}`);
    const model = await Model.start(t, client.api);
    const { printed, stop } = await launch(booth, client, model);
    t.after(stop);
    const call = async (tool, input) => textOf(await model.call(client.prefix + tool, input));

    await t.test("its model is offered all of our tools, and no shell or editor", async () => {
      const request = await model.hear();
      const offered = client.api.offered(request);
      const ours = (await booth.operator("GET", "/v1/tools")).tools.map((tool) => client.prefix + tool.name);
      assert.deepEqual(offered.filter((tool) => !client.harmless.test(tool)).sort(), ours.sort());
      assert.match(textOf(request), /paths relative to the workspace/);
      assert.doesNotMatch(textOf(request), /sandbox only permits reading/);
    });

    await t.test("it sees an image", async () => {
      const news = await model.call(`${client.prefix}read_file`, { path: "dot.png" });
      assert.ok([...within(news)].some((part) => part && client.isImage(part)), JSON.stringify(news));
    });

    await t.test("it sees all of a long reply, as the file has it", async () => {
      const first = await call("read_file", { path: "long.txt" });
      const [, last, cursor] = first.match(/line (\d+)\n\[more with cursor (\S+)\]/);
      const cut = LONG.indexOf(`line ${Number(last) + 1}\n`);
      assert.ok(cut > 51_200, `the page has ${cut} bytes`);
      assert.ok(first.includes(LONG.slice(0, cut)));
      assert.ok((await call("read_file", { path: "long.txt", cursor })).includes(LONG.slice(cut).trimEnd()));
    });

    await t.test("it sees an error", async () => {
      assert.match(await call("read_file", { path: "helo.txt" }), /not_found: .*helo\.txt.* does not exist\. Use list_files/);
    });

    await t.test("it sees an approval's link, and the client asks nothing of its own", async () => {
      const refusal = await call("run_shell_command", { command: "rm hello.txt && echo gone" });
      const [{ id, token }] = (await booth.operator("GET", "/v1/approvals")).approvals;
      assert.equal(token, "coder");
      assert.ok(refusal.includes(`${booth.url}/#approval=${id}`), refusal);
      await booth.operator("POST", `/v1/approvals/${id}/approve`);
      await booth.operator("PATCH", "/v1/tokens/coder", { mode: "auto" });
      const result = await call("resume_call", { approval_id: id });
      const [, call_id] = result.match(/gone\n\[deleted hello\.txt; call_id (\w+)/) ?? assert.fail(result);
      assert.match(await call("undo_change", { call_id }), /restored hello\.txt/);
    });

    await t.test("neither the client's own tools nor hooks in the workspace act", async () => {
      for (const [tool, input] of client.ownCalls(escaped)) await model.call(tool, input);
      model.say({ text: "All done." });
      assert.match(await printed, /All done\./);
      assert.ok(!booth.has("escaped"));
    });
  });
}
