// Making a token, and what to paste into a frontend.

import { api } from "./api.js";
import { button, labelled } from "./buttons.js";
import { fill, h, toast } from "./dom.js";
import { sheet } from "./sheet.js";
import * as show from "./show.js";
import { box, field, requestOf, scopeFields } from "./token-form.js";
import { PERMISSIONS } from "./tools.js";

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
  const heading = h("div", { className: "row" },
    h("h3", { className: "grow" }, title),
    labelled(button("Copy", "quiet", copy), `Copy: ${title}`));
  return h("div", { className: "stack tight" }, heading, pre);
}

/** @param {{name: string, token: string, warnings?: string[]}} created */
function showCreated({ name, token, warnings = [] }) {
  const url = new URL(".", location.href).href.replace(/\/$/, "");
  const authorization = `Bearer ${token}`;
  const server = { type: "http", url: `${url}/mcp?replies=text`, headers: { Authorization: authorization } };
  const mcp = { mcpServers: { toolbooth: server } };
  sheet(`${name} is ready`,
    show.warning("The key is shown only now."),
    ...warnings.map((warning) => show.warning(warning)),
    toPaste("Key", token),
    h("p", {}, "In Open WebUI, add a connection under Settings > Integrations > Open Terminal, with the key as its Bearer API Key."),
    toPaste("Open Terminal URL", `${url}/open-webui`),
    toPaste("An OpenAPI tool server's URL", url),
    toPaste("An MCP client's settings", JSON.stringify(mcp, null, 2)),
    h("p", {}, "A coding client has a shell of its own, which nothing confines. “toolbooth connect claude-code” prints settings that turn it off, " +
      "as do codex, gemini and opencode. Start the client with this key in TOOLBOOTH_TOKEN."),
    h("p", { className: "soft" }, "A frontend in a container needs another address. “toolbooth connect open-webui” explains."));
}

export async function newToken() {
  const problem = h("div", { role: "alert" });
  const form = h("form", { className: "stack" },
    ...(await scopeFields("", PERMISSIONS)),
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
    await api("POST", "v1/tokens", requestOf(new FormData(form))).then(
      showCreated,
      (error) => fill(problem, show.warning(error.message)));
    form.ariaBusy = null;
  };
  sheet("New token", form);
}
