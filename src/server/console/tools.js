// The tools: switching them off, and trying one.

import { announce, api, on } from "./api.js";
import { button, fill, h, part, sheet, toast } from "./dom.js";
import * as show from "./show.js";

/**
 * @typedef {{type: string, description?: string, enum?: string[]}} Field
 * @typedef {{name: string, description: string, category: string, approval: string, input_schema: {properties: Record<string, Field>, required?: string[]}}} Tool
 */

const ASKS = { never: "never asks", autonomous: "asks unless granted", always: "always asks" };

/** The daemon reads numbers, flags and lists from text, so each field is sent as typed. @param {string} name @param {Field} field @param {boolean} required */
function control(name, field, required) {
  const choices = field.type === "boolean" ? ["true", "false"] : field.enum;
  if (choices) return h("select", { name, required }, ...["", ...choices].map((choice) => h("option", {}, choice)));
  const isLong = ["array", "object"].includes(field.type) || ["content", "body", "stdin", "prompt"].includes(name);
  return isLong ? h("textarea", { name, required, rows: 3, placeholder: field.type === "string" ? "" : "JSON" }) : h("input", { name, required, autocapitalize: "off" });
}

/** @param {Tool} tool */
function tryOut({ name, description, input_schema: { properties, required = [] } }) {
  const result = h("div", { className: "stack", ariaLive: "polite" });
  const form = h("form", { className: "stack" },
    ...Object.entries(properties).map(([key, field]) =>
      h("label", {}, h("span", {}, h("b", {}, key), ` ${field.description ?? ""}`), control(key, field, required.includes(key)))),
    h("button", { className: "primary" }, "Run"));
  form.onsubmit = async (event) => {
    event.preventDefault();
    fill(result, h("p", { className: "soft" }, "Running. If it needs approval, close this to decide."));
    const given = Object.fromEntries([...new FormData(form)].filter(([, value]) => value !== ""));
    await api("POST", `v1/tools/${name}/call`, given).then(
      ({ output }) => fill(result, ...show.media(output), show.value(output)),
      (error) => fill(result, h("p", { className: "warning" }, error.message)));
  };
  sheet(name, h("p", { className: "soft" }, `${description} This is a real call, recorded under your token.`), form, result);
}

/** A box that puts `item` on one of the policy's lists, or takes it off. @param {"permissions" | "disabled"} list @param {string} item */
function policySwitch(list, item) {
  const box = h("input", { type: "checkbox", name: list, value: item, ariaLabel: `Allow ${item}` });
  box.onchange = async () => {
    const isListed = box.checked === (list === "permissions");
    try {
      /** @type {string[]} */
      const others = (await api("GET", "v1/policy"))[list].filter((/** @type {string} */ other) => other !== item);
      announce("policy", await api("PATCH", "v1/policy", { [list]: isListed ? [...others, item] : others }));
    } catch (error) {
      box.checked = !box.checked;
      toast(error);
    }
  };
  return box;
}

/** @param {Tool} tool */
function row(tool) {
  const asks = ASKS[/** @type {keyof typeof ASKS} */ (tool.approval)];
  return h("div", { className: "item" },
    policySwitch("disabled", tool.name),
    h("div", { className: "grow" }, h("b", {}, tool.name), " ", h("span", { className: "soft" }, `· ${asks}`), h("p", { className: "soft" }, tool.description)),
    Object.assign(button("Try", "", () => tryOut(tool)), { ariaLabel: `Try ${tool.name}` }));
}

async function refresh() {
  /** @type {[{tools: Tool[]}, import("./api.js").Policy]} */
  const [{ tools }, policy] = await Promise.all([api("GET", "v1/tools?all=true"), api("GET", "v1/policy")]);
  const permissions = ["read", "write", "execute", "network"].map((name) => h("label", { className: "check" }, policySwitch("permissions", name), name));
  const families = [...new Set(tools.map((tool) => tool.category))].map((category) =>
    h("div", { className: "card" }, h("h2", {}, category), ...tools.filter((tool) => tool.category === category).map(row)));
  const note = h("p", { className: "soft" }, "Switches here hold for every token, until the daemon stops.");
  fill(part("#tools-page"), h("div", { className: "card" }, h("h2", {}, "Permissions"), h("div", { className: "row" }, ...permissions), note), ...families);
  fill(part("#tool-names"), ...tools.map(({ name }) => h("option", { value: name })));
  announce("policy", policy);
}

on(["connected", "opened-tools"], () => refresh().catch(toast));
on(["policy"], (/** @type {import("./api.js").Policy} */ { permissions, disabled }) => {
  for (const box of part("#tools-page").querySelectorAll("input")) {
    box.checked = box.name === "permissions" ? permissions.includes(box.value) : !disabled.includes(box.value);
  }
});
