// How many calls ended when.

import { every, get, on } from "./api.js";
import { fill, part, throttled } from "./dom.js";
import { plural } from "./show.js";
import { onView, view } from "./view.js";

/** A few calls should not fill the whole height. */
const LEAST_TOP = 4;

/** @param {string} tag @param {Record<string, string | number>} attributes @param {(Node | string)[]} children */
function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

/** @param {number} calls @param {number} failed */
function inWords(calls, failed) {
  return `${plural(calls, "call")}, ${failed.toLocaleString()} refused or failed`;
}

const refresh = throttled(async () => {
  const { page, params } = view();
  if (page !== "activity") return;
  /** @type {{intervals: {start: string, calls: number, failed: number}[]}} */
  const { intervals } = await get("v1/activity", { hours: params.get("hours") });
  const top = Math.max(LEAST_TOP, ...intervals.map(({ calls }) => calls));
  const bars = intervals.map(({ start, calls, failed }, x) =>
    svg("g", {},
      svg("title", {}, `From ${new Date(start).toLocaleString()}: ${inWords(calls, failed)}`),
      svg("rect", { class: "failed", x, width: 0.8, y: top - calls, height: failed }),
      svg("rect", { class: "ok", x, width: 0.8, y: top - calls + failed, height: calls - failed })));
  const total = (/** @type {"calls" | "failed"} */ field) => intervals.reduce((sum, interval) => sum + interval[field], 0);
  const frame = { viewBox: `0 0 ${intervals.length} ${top}`, preserveAspectRatio: "none", "aria-hidden": "true" };
  fill(part("#chart"), svg("svg", frame, ...bars));
  fill(part("#chart-caption"), inWords(total("calls"), total("failed")));
}, 1000);

onView("activity", refresh);
on(["connected", "lagged", "tool_call_finished", "tool_call_error", "job_ended"], refresh);
every(60_000, refresh);
