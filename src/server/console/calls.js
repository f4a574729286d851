// The list of calls, kept live.

import { api, on } from "./api.js";
import { openCall } from "./call.js";
import { fill, h, part, throttled } from "./dom.js";
import * as show from "./show.js";

/** @typedef {import("./api.js").Call} Call */

const PAGE = 50;
const filters = /** @type {HTMLFormElement} */ (part("#filters"));
const list = part("#calls");
let wanted = PAGE;

/** The argument that says most about a call. @param {Call} call */
function gist({ arguments: given }) {
  const telling = ["command", "query", "pattern", "path", "source", "url", "workflow", "key"].map((name) => given?.[name]);
  const text = [...telling, ...Object.values(given ?? {})].find((value) => typeof value === "string") ?? "";
  return [text, ...(Array.isArray(given?.args) ? given.args : [])].join(" ").slice(0, 200);
}

/** @param {Call} call */
function row(call) {
  const opener = h("button", { onclick: () => openCall(call.call_id) },
    show.time(call.time),
    h("b", { className: "tool" }, call.tool),
    h("code", {}, gist(call)),
    h("span", { className: "soft token" }, call.token),
    show.outcome(call.outcome));
  return h("li", { id: `${call.call_id}-${call.outcome}` }, opener);
}

const refresh = throttled(async () => {
  const query = new URLSearchParams([...new FormData(filters)].map(([name, value]) => [name, String(value).trim()]).filter(([, value]) => value));
  const isFiltered = query.size > 0;
  /** @type {Call[]} */
  const calls = [];
  query.set("cursor", "");
  while (calls.length < wanted && query.has("cursor")) {
    query.set("limit", String(wanted - calls.length));
    const page = await api("GET", `v1/calls?${query}`);
    calls.push(...page.calls);
    if (page.next) query.set("cursor", page.next);
    else query.delete("cursor");
  }
  const focused = /** @type {HTMLElement | null} */ (document.activeElement);
  const rows = calls.map((call) => document.getElementById(`${call.call_id}-${call.outcome}`) ?? row(call));
  const empty = isFiltered ? "No call matches." : "No calls yet. “toolbooth connect” prints the settings for a frontend.";
  fill(list, ...rows, !rows.length && h("li", { className: "soft" }, empty));
  if (list.contains(focused)) focused?.focus({ preventScroll: true });
  part("#older").hidden = !query.has("cursor");
}, 400);

on(["connected", "lagged", "tool_call_started", "tool_call_finished", "tool_call_error"], refresh);
filters.onsubmit = (event) => event.preventDefault();
filters.oninput = () => {
  wanted = PAGE;
  refresh();
};
part("#older").onclick = () => {
  wanted += PAGE;
  refresh();
};
