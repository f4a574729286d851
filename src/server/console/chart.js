// Calls in each of the last minutes.

import { api, on } from "./api.js";
import { fill, h, part, throttled } from "./dom.js";

const MINUTES = 60;

/** @param {string} tag @param {Record<string, string | number>} attributes */
function svg(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  return element;
}

const refresh = throttled(async () => {
  const start = (Math.floor(Date.now() / 60_000) - MINUTES + 1) * 60_000;
  /** @type {{calls: import("./api.js").Call[], next: string | null}} */
  const { calls, next } = await api("GET", `v1/calls?limit=1000&since=${new Date(start).toISOString()}`);
  const minutes = Array.from({ length: MINUTES }, () => ({ all: 0, ok: 0 }));
  for (const call of calls) {
    const minute = minutes[Math.min(MINUTES - 1, Math.floor((Date.parse(call.time) - start) / 60_000))];
    minute.all += 1;
    if (["ok", "running"].includes(call.outcome)) minute.ok += 1;
  }
  const top = Math.max(4, ...minutes.map(({ all }) => all));
  const picture = svg("svg", { viewBox: `0 0 ${MINUTES} ${top}`, preserveAspectRatio: "none", "aria-hidden": "true" });
  minutes.forEach(({ all, ok }, x) => {
    picture.append(svg("rect", { class: "refused", x, width: 0.8, y: top - all, height: all - ok }));
    picture.append(svg("rect", { class: "ok", x, width: 0.8, y: top - ok, height: ok }));
  });
  const failed = minutes.reduce((sum, { all, ok }) => sum + all - ok, 0);
  const span = next ? "The latest 1000 calls" : `${calls.length} ${calls.length === 1 ? "call" : "calls"} in the last hour`;
  fill(part("#chart"), h("figcaption", { className: "row" }, h("h2", { className: "grow" }, "Calls"), h("span", { className: "soft" }, `${span}, ${failed} refused or failed`)), picture);
}, 3000);

on(["connected", "minute", "tool_call_finished", "tool_call_error"], refresh);
