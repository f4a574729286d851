// Open WebUI's real pages, with toolbooth as its terminal and a scripted model.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { Booth, click, eventually, named } from "../console/support.js";
import { Chat, addConnection } from "./pages.js";
import { OpenWebUi, ScriptedModel } from "./support.js";

const DESKTOP = { viewport: { width: 1400, height: 900 } };
const CHART_WIDTH = 480;
const PAGE = `<link rel="stylesheet" href="style.css"><h1>Sales</h1><img src="sales.png"><p id="origin"></p><script src="app.js"></script>`;

const model = await ScriptedModel.start();
const ui = await OpenWebUi.start(model);
after(async () => {
  await ui.stop();
  model.server.close();
});

const lastResult = (messages) => messages.findLast(({ role }) => role === "tool").content;
const toolNames = (request) => request.tools.map((tool) => tool.function.name);
const filesOf = (booth) => readdirSync(join(booth.home, "ws")).sort();

async function start(t, settings, token) {
  await ui.reset();
  const booth = await Booth.start(t, `commands.sandbox = "bubblewrap"\n${settings}`, DESKTOP);
  booth.context.setDefaultTimeout(30_000);
  const created = await booth.operator("POST", "/v1/tokens", { name: "open-webui", ...token });
  return { booth, key: created.token, page: await ui.open(booth.context) };
}

/** A failure says what the page held. */
async function explaining(page, steps) {
  try {
    await steps();
  } catch (error) {
    throw new Error(`${error.stack}\n${await page.locator("body").ariaSnapshot()}`, { cause: error });
  }
}

function makeSpreadsheet(folder) {
  writeFileSync(join(folder, "sales.csv"), "Month,Sales\nJan,120\nFeb,95\nMar,170\nApr,210\n");
  const profile = `-env:UserInstallation=file://${folder}/office`;
  execFileSync("soffice", [profile, "--headless", "--convert-to", "xlsx", "sales.csv"], { cwd: folder, stdio: "ignore" });
  return join(folder, "sales.xlsx");
}

/** The command draws just what the model was given of the sheet. */
function drawing(messages) {
  const rows = [...lastResult(messages).matchAll(/\| (\w+) \| (\d+) \|/g)];
  const bars = rows.map(([, month, sales], index) => {
    const left = 40 + index * 110;
    return `rectangle ${left},${240 - sales} ${left + 70},240 text ${left + 5},262 '${month} ${sales}'`;
  });
  const font = `-font "$(fc-match -f '%{file}' sans)" -pointsize 16`;
  const command = `convert -size ${CHART_WIDTH}x275 xc:white -fill steelblue ${font} -draw "${bars.join(" ")}" sales.png`;
  return ["run_command", { command }];
}

async function modelReadsAttachment(booth, chat) {
  await chat.page.locator("input[type=file][multiple]").first().setInputFiles(makeSpreadsheet(booth.home));
  await eventually("the attachment is in the workspace", () => booth.has("sales.xlsx"));
  const readAttachment = (messages) => ["read_file", { path: JSON.stringify(messages).match(/\/[\w/.-]+\/sales\.xlsx/)[0] }];
  const request = await chat.say("Which month was best?", [readAttachment, "April, with 210."]);
  assert.match(lastResult(request.messages), /\| Apr \| 210 \|/);
  assert.match(request.messages[0].content, /approval_url/);
  assert.match(JSON.stringify(request.messages), /Keep replies short/);
  assert.match(JSON.stringify(request.messages), /Sum up a quarter/);
  assert.ok(toolNames(request).includes("replace_file_content"));
  assert.ok(!toolNames(request).includes("read_user_terminal"));
}

async function personApprovesByLink(booth, chat) {
  let command;
  const askToDraw = (messages) => (command = drawing(messages));
  const giveLink = (messages) => `Please [approve the command](${lastResult(messages).match(/http:\/\/[^\s"\\]+/)[0]}).`;
  await chat.say("Draw it.", [["read_file", { path: "sales.xlsx" }], askToDraw, giveLink]);
  assert.ok(!booth.has("sales.png"));

  await (await booth.tab()).close();
  const [card] = await Promise.all([booth.context.waitForEvent("page"), chat.lastReply.getByRole("link").click()]);
  await click(card, "Approve once");
  await card.getByText("Approved once.").waitFor();
  await card.close();
  return command;
}

async function modelShowsChart(chat, command) {
  const { messages } = await chat.say("Approved.", [command, ["display_file", { path: "sales.png", inline: true }], "April was the best month."]);
  const drawn = messages.filter(({ role }) => role === "tool").at(-2).content;
  assert.match(drawn, /"exit_code": ?0/);
  await chat.assertShowsPicture(CHART_WIDTH);
  await chat.row("sales.png").waitFor();
}

async function personUsesSidebar(booth, chat) {
  await chat.edit("hello.txt", "edited by hand\n");
  assert.equal(booth.text("hello.txt"), "edited by hand\n");
  await chat.rename("hello.txt", "notes.txt");
  assert.ok(!booth.has("hello.txt"));
  const { name, bytes } = await chat.download("notes.txt");
  assert.deepEqual([name, String(bytes)], ["notes.txt", "edited by hand\n"]);
  await chat.assertNoErrorIsShown();

  await chat.newFile("notes.txt");
  await chat.page.getByText("Failed to create file").waitFor();
  assert.equal(booth.text("notes.txt"), "edited by hand\n");
}

async function personUsesShell(booth, chat) {
  await chat.typeInShell("wc -c < notes.txt | tee size.txt", /^15\s*$/);
  assert.equal(booth.text("size.txt"), "15\n");
}

async function modelReadsShell(chat) {
  const request = await chat.say("What did I just run?", [["read_user_terminal", {}], "You counted the bytes of your notes."]);
  assert.match(lastResult(request.messages), /tee size\.txt/);
}

async function assertRunsWithNoOrigin(frame) {
  await frame.getByText("origin: null").waitFor();
  assert.equal(await frame.locator("h1").evaluate((heading) => heading.ownerDocument.defaultView.getComputedStyle(heading).color), "rgb(0, 128, 0)");
  assert.equal(await frame.locator("img").evaluate((picture) => picture.naturalWidth), CHART_WIDTH);
}

async function personPreviews(booth, chat) {
  await booth.operator("PATCH", "/v1/policy", { mode: "auto" });
  const write = (path, content) => ["write_file", { path, content }];
  await chat.say("Make a page of it, and serve it.", [
    write("style.css", "h1 { color: green }"),
    write("app.js", 'document.getElementById("origin").textContent = `origin: ${self.origin}`'),
    write("index.html", PAGE),
    ["display_file", { path: "index.html" }],
    ["run_command", { command: "python3 -u -m http.server 8000", background: true }],
    "It is on port 8000.",
  ]);
  await chat.showTopFolder();
  await chat.row("index.html").getByText("index.html").click();
  await assertRunsWithNoOrigin(chat.page.frameLocator("iframe[title='HTML Preview']"));

  await chat.showTopFolder();
  await chat.sidebar.getByRole("button", { name: /^Ports 1/ }).click();
  await chat.sidebar.getByText(":8000").click();
  await assertRunsWithNoOrigin(chat.page.frameLocator("iframe[title='Port 8000 preview']"));
  await chat.sidebar.getByRole("tab", { name: /http\.server/ }).click();
  await chat.terminal.getByText("GET /style.css").first().waitFor();
}

async function operatorUndoes(booth, chat) {
  const review = await booth.tab(`#changes?token=open-webui&session=${chat.id}`);
  await click(review, "Undo all…");
  await click(review.locator("dialog"), /^Undo/);
  await review.getByText("No file is changed").waitFor();
}

test("an admin's connection gives the whole terminal, and the chat can be undone", async (t) => {
  const { booth, key, page } = await start(t, "", { pane: true });
  booth.write("AGENTS.md", "Keep replies short.\n");
  booth.write(".agents/skills/report/SKILL.md", "---\nname: report\ndescription: Sum up a quarter.\n---\nAdd the months.\n");
  await explaining(page, async () => {
    await page.goto(`${ui.url}/admin/settings/integrations`);
    await addConnection(page, `${booth.url}/open-webui`, key);
    const chat = await Chat.open(page, ui, model);
    await chat.chooseTerminal();

    await modelReadsAttachment(booth, chat);
    const command = await personApprovesByLink(booth, chat);
    await modelShowsChart(chat, command);
    await personUsesSidebar(booth, chat);
    await personUsesShell(booth, chat);
    await modelReadsShell(chat);
    await personPreviews(booth, chat);
    await operatorUndoes(booth, chat);
  });
  // The attachment came before the chat had an id, so it is no part of the chat.
  assert.deepEqual(filesOf(booth), [".agents", "AGENTS.md", "hello.txt", "sales.xlsx"]);
  assert.equal(booth.text("hello.txt"), "hello\n");
});

test("a personal connection works from the browser", async (t) => {
  const { booth, key, page } = await start(t, `approvals.mode = "auto"\nserver.allowed_origins = ["${ui.url}"]`, { pane: true });
  await explaining(page, async () => {
    await page.goto(`${ui.url}/admin/settings/integrations`);
    await page.getByRole("tablist", { name: "Personal" }).getByRole("tab", { name: "Integrations" }).click();
    await addConnection(page, `${booth.url}/open-webui`, key);
    const chat = await Chat.open(page, ui, model);
    await chat.chooseTerminal();

    const command = `convert -size ${CHART_WIDTH}x100 xc:steelblue sales.png`;
    await modelShowsChart(chat, ["run_command", { command }]);
    await personUsesSidebar(booth, chat);
    await personUsesShell(booth, chat);
    await modelReadsShell(chat);

    const film = ["run_command", { command: `ffmpeg -v error -f lavfi -i color=s=${CHART_WIDTH}x100:d=1 clip.webm` }];
    await chat.say("And a video?", [film, ["display_file", { path: "clip.webm" }], "Here it is."]);
    await chat.assertShowsVideo(CHART_WIDTH);
    await operatorUndoes(booth, chat);
  });
  assert.deepEqual(filesOf(booth), ["hello.txt"]);
  assert.equal(booth.text("hello.txt"), "hello\n");
});

test("with per_user, each user of Open WebUI works in a folder of their own", async (t) => {
  const { booth, key } = await start(t, 'approvals.mode = "auto"', { pane: true, per_user: true });
  const everyone = [{ principal_type: "user", principal_id: "*", permission: "read" }];
  const connection = { id: "toolbooth", name: "toolbooth", url: `${booth.url}/open-webui`, key, config: { access_grants: everyone } };
  await ui.post(ui.admin.token, "configs/terminal_servers", { TERMINAL_SERVER_CONNECTIONS: [connection] });
  for (const name of ["first", "second"]) {
    const user = await ui.post(ui.admin.token, "auths/add", { name: "Same Name", email: `${name}@example.com`, password: "a-test-password", role: "user" });
    const page = await ui.open(booth.context, user);
    await explaining(page, async () => {
      const chat = await Chat.open(page, ui, model);
      await chat.chooseTerminal();
      await chat.sidebar.getByText("This folder is empty").waitFor();
      await chat.say("Make a file.", [["run_command", { command: `touch ${name}.txt` }], "Done."]);
      await chat.typeInShell("echo files: *", new RegExp(`^files: ${name}.txt\\s*$`));
    });
    assert.ok(booth.has(`users/${user.id}/${name}.txt`));
    await page.close();
  }
});

test("a plain tool server still works, and its pictures and videos are shown", async (t) => {
  const { booth, key, page } = await start(t, 'approvals.mode = "auto"', {});
  execFileSync("ffmpeg", ["-v", "error", "-f", "lavfi", "-i", `color=s=${CHART_WIDTH}x100:d=1`, "clip.webm", "-frames:v", "1", "still.png"], { cwd: join(booth.home, "ws") });
  const connection = { url: booth.url, path: "openapi.json", type: "openapi", auth_type: "bearer", key, config: { enable: true }, info: { id: "toolbooth", name: "toolbooth" } };
  await ui.post(ui.admin.token, "configs/tool_servers", { TOOL_SERVER_CONNECTIONS: [connection] });
  await explaining(page, async () => {
    const chat = await Chat.open(page, ui, model);
    await named(page, "Integrations").click();
    await page.getByRole("menu").getByText("Tools").click();
    await page.getByRole("menu").getByText("toolbooth").click();
    await page.keyboard.press("Escape");

    const repeatMarkdown = (messages) => {
      const [still, clip] = JSON.parse(lastResult(messages)).output.media;
      return `${still.markdown}\n\n<video>\n${clip.url}\n</video>`;
    };
    const request = await chat.say("Show them.", [["publish_media_to_chat", { paths: ["still.png", "clip.webm"] }], repeatMarkdown]);
    assert.ok(toolNames(request).includes("run_shell_command"));
    await chat.assertShowsPicture(CHART_WIDTH);
    await chat.assertShowsVideo(CHART_WIDTH);
  });
});

test("a folder of 20,000 files opens, and the search box finds a file that it does not list", async (t) => {
  const { booth, key, page } = await start(t, "", { pane: true });
  booth.write("many/oldest.txt", "the needle\n");
  for (let number = 1; number < 20_000; number++) booth.write(`many/${number}.txt`, "");
  const connection = { id: "toolbooth", name: "toolbooth", url: `${booth.url}/open-webui`, key };
  await ui.post(ui.admin.token, "configs/terminal_servers", { TERMINAL_SERVER_CONNECTIONS: [connection] });
  await explaining(page, async () => {
    const chat = await Chat.open(page, ui, model);
    await chat.chooseTerminal();
    await chat.row("many").getByText("many").click();
    await chat.sidebar.getByText("19000 older entries not shown").waitFor();
    await chat.sidebar.getByPlaceholder("Search files and contents").fill("needle");
    await chat.sidebar.getByText("oldest.txt").first().click();
    await chat.replaceText("found\n");
  });
  assert.equal(booth.text("many/oldest.txt"), "found\n");
});
