// The fields that say what a token may do.

import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { aboutAutoMode } from "./policy.js";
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
export function field(words, control) {
  return h("label", {}, words, control);
}

/** @param {string} name @param {string} value @param {string} words @param {boolean} checked */
export function box(name, value, words, checked) {
  return h("label", { className: "check" }, h("input", { type: "checkbox", name, value, checked }), words);
}

/** The form as `POST /v1/tokens` takes it. @param {FormData} form */
export function requestOf(form) {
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

/** @param {string} name @param {string[]} permissions Those that start ticked. @returns {Promise<Child[]>} */
export async function scopeFields(name, permissions) {
  /** @type {[{tools: import("./tools.js").Tool[]}, import("./policy.js").Policy]} */
  const [{ tools }, policy] = await Promise.all([get("v1/tools", { all: true }), get("v1/policy")]);
  const mode = modeChoice("Mode");
  mode.options[0].text = `Default (${policy.mode})`;
  const aboutMode = h("div", { ariaLive: "polite" });
  mode.onchange = () => fill(aboutMode, (mode.value || policy.mode) === "auto" && aboutAutoMode(policy));
  fill(aboutMode, policy.mode === "auto" && aboutAutoMode(policy));
  const toolBoxes = h("div", { className: "choices", hidden: true },
    ...tools.map((tool) => box("tools", tool.name, tool.name, false)));
  const toolList = select({ name: "tool_list" },
    [["", "All tools"], ["allowed_tools", "Only these"], ["disallowed_tools", "All but these"]]);
  toolList.onchange = () => (toolBoxes.hidden = !toolList.value);
  const permissionBoxes = PERMISSIONS.map((permission) =>
    box("permissions", permission, permission, permissions.includes(permission)));
  return [
    h("div", { className: "fields" },
      field("Name", h("input", { name: "name", value: name, required: true, placeholder: "open-webui", autocapitalize: "off" })),
      field("Mode", mode)),
    aboutMode,
    h("div", { className: "fields" },
      field("Only inside this folder", h("input", { name: "root", placeholder: "any", autocapitalize: "off" })),
      field("Expires after", h("input", { name: "lifetime", type: "number", min: "1", placeholder: "never" })),
      field("Unit", select({ name: "unit" }, [["days", "days"], ["hours", "hours"]]))),
    h("div", { className: "row wide", role: "group", ariaLabel: "Permissions" }, ...permissionBoxes),
    field("Tools", toolList),
    toolBoxes,
  ];
}
