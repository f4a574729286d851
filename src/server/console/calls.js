// The list of calls. Its rows stand still: new calls wait behind a button, and only outcomes change in place.

import { get, on } from "./api.js";
import { fill, h, part, throttled, toast } from "./dom.js";
import * as show from "./show.js";
import { addressWith, bindForm, onView, view } from "./view.js";

/** @typedef {import("./show.js").Call} Call */

const PAGE = 50;
/** A search looks through a part of the log with each request. After this many, the person decides whether to go on. */
const MAX_REQUESTS = 5;

const list = part("#calls");
const newer = part("#newer");
/** @type {Map<string, HTMLElement>} */
const rows = new Map();
/** @type {string | null} */
let cursor = null;
/** Grows with each fresh list, so that a late reply for an earlier one is dropped. */
let generation = 0;

function filters() {
  const { params } = view();
  return { search: params.get("search")?.trim(), failed: params.get("failed"), changed: params.get("changed") };
}

/** @param {string | null} from */
async function readPage(from) {
  const given = filters();
  /** @type {{calls: Call[], next: string | null}} */
  const page = { calls: [], next: from };
  for (let requests = 0; requests < MAX_REQUESTS && page.calls.length < PAGE; requests += 1) {
    const reply = await get("v1/calls", { ...given, cursor: page.next, limit: PAGE - page.calls.length });
    page.calls.push(...reply.calls);
    page.next = reply.next;
    if (!page.next) break;
  }
  return page;
}

/** @param {Call} call */
function row(call) {
  const link = h("a", { href: addressWith({ call: call.call_id }) },
    show.time(call.time),
    h("b", { className: "tool" }, call.tool),
    h("code", {}, show.gist(call.arguments)),
    h("span", { className: "soft token" }, call.token),
    show.outcome(call));
  const element = h("li", {}, link);
  rows.set(call.call_id, element);
  return element;
}

/** @param {Call} call */
function updateOutcome(call) {
  const old = rows.get(call.call_id)?.querySelector(".badge");
  const now = show.outcome(call);
  // The element stays, since a click on it would be lost if it were replaced between press and release.
  if (old && old.textContent !== now.textContent) {
    old.className = now.className;
    old.textContent = now.textContent;
  }
}

/** @param {number} count */
function showNewer(count) {
  // The button is never disabled, since it would then lose the keyboard's focus.
  newer.classList.toggle("has-news", count > 0);
  const many = count >= PAGE ? `${PAGE} or more new calls` : show.plural(count, "new call");
  fill(newer, count ? `Show ${many}` : "No new calls");
}

/** @param {{calls: Call[], next: string | null}} page */
function append({ calls, next }) {
  list.querySelector(".empty")?.remove();
  list.append(...calls.filter((call) => !rows.has(call.call_id)).map(row));
  cursor = next;
  part("#older").hidden = !next;
  if (rows.size) return;
  const isFiltered = Object.values(filters()).some(Boolean);
  const noMatch = next ? "None of the latest calls matches." : "No call matches.";
  const noCalls = "No calls yet. Make a token under Access, and give it to a frontend.";
  list.append(h("li", { className: "soft empty" }, isFiltered ? noMatch : noCalls));
}

const load = throttled(async () => {
  const own = ++generation;
  const page = await readPage(null);
  if (own !== generation) return;
  rows.clear();
  fill(list);
  append(page);
  showNewer(0);
}, 200);

const lookForNewer = throttled(async () => {
  if (view().page !== "activity") return;
  if (!rows.size) return load();
  const own = generation;
  /** @type {{calls: Call[]}} */
  const { calls } = await get("v1/calls", { ...filters(), limit: PAGE });
  if (own !== generation) return;
  calls.forEach(updateOutcome);
  showNewer(calls.filter((call) => !rows.has(call.call_id)).length);
}, 500);

bindForm("activity", /** @type {HTMLFormElement} */ (part("#filters")));
onView("activity", () => {
  generation += 1;
  load();
});
on(["connected", "lagged", "tool_call_started", "tool_call_finished", "tool_call_error", "job_ended"], lookForNewer);
on(["tool_call_finished", "tool_call_error"], updateOutcome);
on(["job_ended"], ({ call_id }) => {
  if (rows.has(call_id)) get(`v1/calls/${call_id}`).then(updateOutcome, toast);
});

newer.onclick = load;
part("#older").onclick = async () => {
  const own = generation;
  const page = await readPage(cursor).catch(toast);
  if (page && own === generation) append(page);
};
