// What a person does on Open WebUI's pages.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { eventually, named } from "../console/support.js";

/** The steps that `toolbooth connect open-webui` prints, from the open Integrations tab on. */
export async function addConnection(page, url, key) {
  await named(page, "Add Connection").nth(1).click();
  const form = page.getByRole("dialog").filter({ hasText: "Add Terminal Connection" }).last();
  await form.getByLabel("Name", { exact: true }).fill("toolbooth");
  await form.getByLabel("URL", { exact: true }).fill(url);
  await form.getByPlaceholder("API Key").fill(key);
  await form.getByLabel("Chat Uploads").selectOption("Filesystem");
  await named(form, "Verify Connection").click();
  await page.getByText(/Connected \(Terminal\)|Server connection verified/).waitFor();
  const saved = () => page.waitForResponse((response) => response.request().method() === "POST" && /terminal_servers$|settings\/update$/.test(response.url()));
  await Promise.all([saved(), named(form, "Save").click()]);
  await Promise.all([saved(), page.getByRole("switch", { name: "toolbooth" }).click()]);
}

export class Chat {
  static async open(page, ui, model) {
    const chat = new Chat();
    Object.assign(chat, { page, model, sidebar: page.getByRole("region", { name: "File browser" }) });
    await page.goto(ui.url);
    await page.locator("#chat-input").waitFor();
    return chat;
  }

  get id() {
    return this.page.url().split("/c/")[1];
  }

  get lastReply() {
    return this.page.locator(".chat-assistant").last();
  }

  async chooseTerminal() {
    await named(this.page, "Terminal").click();
    await this.page.getByRole("menuitemradio", { name: "toolbooth" }).click();
    await this.sidebar.waitFor();
  }

  /** Sends a message, and waits until the model has played its script. Gives what it was last sent. */
  async say(text, script) {
    this.model.script = [...script];
    await this.page.locator("#chat-input").fill(text);
    await this.page.locator("#send-message-button").click();
    await eventually("the script is played", () => this.model.script.length === 0);
    await named(this.page, "Stop").waitFor({ state: "hidden" });
    return this.model.requests.at(-1);
  }

  row(name) {
    return this.sidebar.getByRole("listitem").filter({ has: this.page.getByText(name, { exact: true }) });
  }

  async showTopFolder() {
    await this.sidebar.getByRole("button", { name: /^(ws|Home)$/ }).click();
    await named(this.sidebar, "Actions").waitFor();
  }

  async chooseForRow(name, action) {
    await this.row(name).hover();
    await named(this.row(name), "More").click();
    await this.page.getByRole("menu").getByText(action, { exact: true }).click();
  }

  async edit(name, text) {
    await this.row(name).getByText(name).click();
    await this.replaceText(text);
    await this.showTopFolder();
  }

  /** Of the file that is open. */
  async replaceText(text) {
    await named(this.sidebar, "Edit").click();
    await this.sidebar.getByRole("textbox").last().fill(text);
    await named(this.sidebar, "Save").click();
    await named(this.sidebar, "Edit").waitFor();
  }

  async rename(name, newName) {
    await this.chooseForRow(name, "Rename");
    await this.sidebar.locator("input:focus").fill(newName);
    await this.page.keyboard.press("Enter");
    await this.row(newName).waitFor();
  }

  async newFile(name) {
    await named(this.sidebar, "Actions").click();
    await this.page.getByRole("menu").getByText("New File").click();
    await this.sidebar.getByPlaceholder("File name").fill(name);
    await this.page.keyboard.press("Enter");
  }

  async download(name) {
    const [download] = await Promise.all([this.page.waitForEvent("download"), this.chooseForRow(name, "Download")]);
    return { name: download.suggestedFilename(), bytes: readFileSync(await download.path()) };
  }

  /** Opens the shell, types a line, and waits until the terminal shows `wanted`. */
  async typeInShell(line, wanted) {
    const expand = named(this.sidebar, "Expand terminal");
    if (await expand.isVisible()) await expand.click();
    const open = named(this.sidebar, "Open terminal");
    if (await open.isVisible()) await open.click();
    await this.sidebar.getByRole("tab", { name: "Shell" }).click();
    await this.terminal.getByText(/[$#]\s*$/).first().waitFor();
    await this.terminal.locator("..").click();
    await this.page.keyboard.type(`${line}\n`);
    await this.terminal.getByText(wanted).waitFor();
  }

  get terminal() {
    return this.sidebar.locator(".xterm-rows:visible");
  }

  async assertShowsPicture(width) {
    const widths = () => this.page.locator(".chat-assistant img").evaluateAll((pictures) => pictures.map((picture) => picture.naturalWidth));
    await eventually("the picture is shown", async () => (await widths()).includes(width));
  }

  async assertShowsVideo(width) {
    const widths = () => this.page.locator(".chat-assistant video").evaluateAll((videos) => videos.map((video) => video.videoWidth));
    await eventually("the video is shown", async () => (await widths()).includes(width));
  }

  async assertNoErrorIsShown() {
    assert.deepEqual(await this.page.locator("[data-sonner-toast][data-type=error]").allInnerTexts(), []);
  }
}
