// Calling a tool by hand.

import { api } from "./api.js";
import { fill, h } from "./dom.js";
import { sheet } from "./sheet.js";
import * as show from "./show.js";

/** The daemon reads numbers, flags and lists from text, so each field is sent as typed.
 * @param {string} name @param {import("./tools.js").Field} field @param {boolean} required */
function control(name, field, required) {
  const choices = field.type === "boolean" ? ["true", "false"] : field.enum;
  if (choices) return h("select", { name, required }, ...["", ...choices].map((choice) => h("option", {}, choice)));
  const isLong = ["array", "object"].includes(field.type) || ["content", "body", "stdin", "prompt"].includes(name);
  if (!isLong) return h("input", { name, required, autocapitalize: "off" });
  return h("textarea", { name, required, rows: 3, placeholder: field.type === "string" ? "" : "JSON" });
}

/** @param {import("./tools.js").Tool} tool */
export function tryOut({ name, description, input_schema: { properties, required = [] } }) {
  const result = h("div", { className: "stack", ariaLive: "polite" });
  const form = h("form", { className: "stack" },
    ...Object.entries(properties).map(([key, field]) =>
      h("label", {}, h("span", {}, h("b", {}, key), ` ${field.description ?? ""}`), control(key, field, required.includes(key)))),
    h("button", { className: "primary" }, "Run"));
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (form.ariaBusy) return;
    form.ariaBusy = "true";
    fill(result, h("p", { className: "soft" }, "Running. If it needs approval, close this and decide under Approvals."));
    const given = Object.fromEntries([...new FormData(form)].filter(([, value]) => value !== ""));
    await api("POST", `v1/tools/${name}/call`, given).then(
      ({ output }) => fill(result, ...show.media(output), show.value(output)),
      (error) => fill(result, show.warning(error.message)));
    form.ariaBusy = null;
  };
  sheet(name, h("p", { className: "soft" }, `${description} This is a real call, recorded under your token.`), form, result);
}
