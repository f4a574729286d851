// The tools and the permissions, with their switches.

import { get, on } from "./api.js";
import { button, labelled } from "./buttons.js";
import { fill, h, part, throttled, toast } from "./dom.js";
import { changePolicy, refreshPolicy } from "./policy.js";
import { confirm } from "./sheet.js";
import * as show from "./show.js";
import { tryOut } from "./try-tool.js";
import { onView, view } from "./view.js";

/**
 * @typedef {{type: string, description?: string, enum?: string[]}} Field
 * @typedef {{name: string, description: string, category: string, approval: string,
 *   input_schema: {properties: Record<string, Field>, required?: string[]}}} Tool
 * @typedef {"permissions" | "disabled"} List
 */

export const PERMISSIONS = ["read", "write", "execute", "network"];
const ASKS = { never: "never asks", autonomous: "asks, unless a grant or auto mode covers it", always: "always asks" };

const page = part("#tools-page");
let shownTools = "";

/** Taking a permission away ends every job. @param {string} permission */
async function mayStopJobs(permission) {
  /** @type {{jobs: import("./jobs.js").Job[]}} */
  const { jobs } = await get("v1/jobs");
  const running = jobs.filter((job) => job.running);
  if (!running.length) return true;
  return confirm(`Switch off ${permission}?`, "Switch it off", "danger",
    show.warning(`This stops ${show.plural(running.length, "running job")}, and every call that is under way.`),
    show.value(running.map(({ token, command }) => `${token}: ${command}`).join("\n")));
}

/** @param {List} list @param {string} item @param {boolean} isAllowed */
async function allow(list, item, isAllowed) {
  if (list === "permissions" && !isAllowed && !(await mayStopJobs(item))) return;
  // One list names what is allowed, and the other what is not.
  const isListed = list === "permissions" ? isAllowed : !isAllowed;
  await changePolicy((policy) => {
    const others = policy[list].filter((other) => other !== item);
    return { [list]: isListed ? [...others, item] : others };
  });
}

/** A box that puts `item` on one of the policy's lists, or takes it off. @param {List} list @param {string} item */
function policySwitch(list, item) {
  const box = h("input", { type: "checkbox", name: list, value: item, ariaLabel: `Allow ${item}` });
  box.onclick = (event) => {
    if (box.ariaBusy) event.preventDefault();
  };
  box.onchange = async () => {
    box.ariaBusy = "true";
    await allow(list, item, box.checked).catch(toast);
    box.ariaBusy = null;
    // Until the daemon says otherwise, the box shows what is known to hold.
    box.checked = box.defaultChecked;
  };
  return box;
}

/** @param {Tool} tool */
function row(tool) {
  const asks = ASKS[/** @type {keyof typeof ASKS} */ (tool.approval)];
  return h("div", { className: "item" },
    policySwitch("disabled", tool.name),
    h("div", { className: "grow" },
      h("b", {}, tool.name), " ", h("span", { className: "soft" }, `· ${asks}`),
      h("p", { className: "soft" }, tool.description)),
    labelled(button("Try", "", () => tryOut(tool)), `Try ${tool.name}`));
}

/** @param {Tool[]} tools */
function showTools(tools) {
  const permissions = PERMISSIONS.map((name) => h("label", { className: "check" }, policySwitch("permissions", name), name));
  const family = (/** @type {string} */ category) =>
    h("div", { className: "card" }, h("h2", {}, category), h("div", {}, ...tools.filter((tool) => tool.category === category).map(row)));
  fill(page,
    h("div", { className: "card" },
      h("h2", {}, "Permissions"),
      h("div", { className: "row wide" }, ...permissions),
      h("p", { className: "soft" }, "Switches here hold for every token, until the daemon stops.")),
    ...[...new Set(tools.map((tool) => tool.category))].map(family));
}

/** @param {import("./policy.js").Policy} policy */
function showPolicy({ permissions, disabled }) {
  for (const box of page.querySelectorAll("input")) {
    box.defaultChecked = box.name === "permissions" ? permissions.includes(box.value) : !disabled.includes(box.value);
    if (!box.ariaBusy) box.checked = box.defaultChecked;
  }
}

const refresh = throttled(async () => {
  if (view().page !== "tools") return;
  const [{ tools }, policy] = await Promise.all([get("v1/tools", { all: true }), get("v1/policy")]);
  if (page.hasChildNodes() && JSON.stringify(tools) === shownTools) return;
  shownTools = JSON.stringify(tools);
  showTools(tools);
  showPolicy(policy);
  refreshPolicy();
}, 100);

onView("tools", refresh);
on(["connected"], refresh);
on(["policy"], showPolicy);
