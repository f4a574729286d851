// Making a token, and what to paste into a frontend.

import { api, get } from "./api.js";
import { button, labelled } from "./buttons.js";
import { fill, h, toast } from "./dom.js";
import { aboutAutoMode } from "./policy.js";
import { sheet } from "./sheet.js";
import * as show from "./show.js";
import { PERMISSIONS } from "./tools.js";

/** @typedef {import("./dom.js").Child} Child */

const SECS_IN = { hours: 3600, days: 86_400 };

/** @param {Partial<HTMLSelectElement>} properties @param {[string, string][]} options Each a value, and its words. */
function select(properties, options) {
  return h("select", properties, ...options.map(([value, words]) => h("option", { value }, words)));
}

/** @param {string} ariaLabel */
export function modeChoice(ariaLabel) {
  return select({ name: "mode", ariaLabel }, [["", "The daemon's mode"], ["ask", "Ask mode"], ["auto", "Auto mode"]]);
}

/** @param {string} words @param {Child} control */
function field(words, control) {
  return h("label", {}, words, control);
}

/** @param {string} name @param {string} value @param {string} words @param {boolean} checked */
function box(name, value, words, checked) {
  return h("label", { className: "check" }, h("input", { type: "checkbox", name, value, checked }), words);
}

/** @param {FormData} form */
function requestOf(form) {
  const text = (/** @type {string} */ name) => String(form.get(name) ?? "").trim() || undefined;
  const unit = /** @type {keyof typeof SECS_IN} */ (form.get("unit"));
  const toolList = text("tool_list");
  return {
    name: text("name"),
    mode: text("mode"),
    root: text("root"),
    username: text("username"),
    ttl_secs: text("lifetime") && Number(text("lifetime")) * SECS_IN[unit],
    permissions: form.getAll("permissions"),
    interactive: form.has("interactive"),
    inline_media: form.has("inline_media"),
    pane: form.has("pane"),
    per_user: form.has("per_user"),
    ...(toolList && { [toolList]: form.getAll("tools") }),
  };
}

/** @param {string} title @param {string} text */
function toPaste(title, text) {
  const pre = show.value(text);
  const copy = async () => {
    getSelection()?.selectAllChildren(pre);
    // A page that is served without TLS has no clipboard.
    if (!navigator.clipboard) return toast("It is selected, for you to copy.");
    await navigator.clipboard.writeText(text);
    toast("Copied.");
  };
  const heading = h("div", { className: "row" }, h("h3", { className: "grow" }, title), labelled(button("Copy", "quiet", copy), `Copy: ${title}`));
  return h("div", { className: "stack tight" }, heading, pre);
}

/** @param {{name: string, token: string, warnings?: string[]}} created */
function showCreated({ name, token, warnings = [] }) {
  const url = new URL(".", location.href).href.replace(/\/$/, "");
  const authorization = `Bearer ${token}`;
  const mcp = { mcpServers: { toolbooth: { type: "http", url: `${url}/mcp`, headers: { Authorization: authorization } } } };
  sheet(`${name} is ready`,
    show.warning("The key is shown only now."),
    ...warnings.map((warning) => show.warning(warning)),
    toPaste("Key", token),
    h("p", {}, "In Open WebUI, add a connection under Settings > Integrations > Open Terminal, with the key as its Bearer API Key."),
    toPaste("Open Terminal URL", `${url}/open-webui`),
    toPaste("An OpenAPI tool server's URL", url),
    toPaste("An MCP client's settings", JSON.stringify(mcp, null, 2)),
    toPaste("Claude Code", show.shellWords(["claude", "mcp", "add", "--transport", "http", "toolbooth", `${url}/mcp`, "--header", `Authorization: ${authorization}`])),
    h("p", { className: "soft" }, "A frontend in a container needs another address. “toolbooth connect open-webui” explains."));
}

export async function newToken() {
  /** @type {[{tools: import("./tools.js").Tool[]}, import("./policy.js").Policy]} */
  const [{ tools }, policy] = await Promise.all([get("v1/tools", { all: true }), get("v1/policy")]);
  const mode = modeChoice("Mode");
  const aboutMode = h("div", { ariaLive: "polite" });
  mode.onchange = () => fill(aboutMode, (mode.value || policy.mode) === "auto" && aboutAutoMode(policy));
  fill(aboutMode, policy.mode === "auto" && aboutAutoMode(policy));
  const toolBoxes = h("div", { className: "choices", hidden: true }, ...tools.map(({ name }) => box("tools", name, name, false)));
  const toolList = select({ name: "tool_list" }, [["", "All tools"], ["allowed_tools", "Only these"], ["disallowed_tools", "All but these"]]);
  toolList.onchange = () => (toolBoxes.hidden = !toolList.value);
  const problem = h("div", { role: "alert" });
  const form = h("form", { className: "stack" },
    h("div", { className: "fields" },
      field("Name", h("input", { name: "name", required: true, placeholder: "open-webui", autocapitalize: "off" })),
      field("Mode", mode)),
    aboutMode,
    h("div", { className: "fields" },
      field("Only inside this folder", h("input", { name: "root", placeholder: "any", autocapitalize: "off" })),
      field("Expires after", h("input", { name: "lifetime", type: "number", min: "1", placeholder: "never" })),
      field("Unit", select({ name: "unit" }, [["days", "days"], ["hours", "hours"]]))),
    h("div", { className: "row wide", role: "group", ariaLabel: "Permissions" }, ...PERMISSIONS.map((name) => box("permissions", name, name, true))),
    field("Tools", toolList),
    toolBoxes,
    field("User name for the log", h("input", { name: "username", placeholder: "none" })),
    box("inline_media", "true", "Replies carry images, for a model that can see them", false),
    box("pane", "true", "In Open WebUI, my clicks and my shell act unasked. Whoever holds the key can use both", false),
    box("per_user", "true", "Each user of the frontend gets a folder of their own. Whoever holds the key can claim any user", false),
    box("interactive", "true", "The frontend asks me itself, so even what cannot be undone runs unasked here", false),
    problem,
    h("div", { className: "row" }, h("button", { className: "primary" }, "Make the token")));
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (form.ariaBusy) return;
    form.ariaBusy = "true";
    await api("POST", "v1/tokens", requestOf(new FormData(form))).then(showCreated, (error) => fill(problem, show.warning(error.message)));
    form.ariaBusy = null;
  };
  sheet("New token", form);
}
