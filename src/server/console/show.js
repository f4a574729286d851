// How diffs, rules, values and media look, wherever they appear.

import { h } from "./dom.js";

/** @param {string} text */
export function diff(text) {
  // In a file with CRLF line ends throughout, a mark on each line would tell nothing.
  const lines = text.replace(/\n$/, "").split("\n");
  const isHeader = (/** @type {number} */ at) => lines[at]?.startsWith("--- ") && lines[at + 1]?.startsWith("+++ ") && lines[at + 2]?.startsWith("@@");
  const isPlace = (/** @type {string} */ line, /** @type {number} */ at) => /^[@\\]/.test(line) || isHeader(at) || isHeader(at - 1);
  const isCrlf = lines.every((line, at) => isPlace(line, at) || line.endsWith("\r"));
  const block = h("pre", { className: "diff", tabIndex: 0 });
  lines.forEach((line, at) => {
    const className = isPlace(line, at) ? "place" : line.startsWith("+") ? "added" : line.startsWith("-") ? "removed" : "";
    block.append(h("span", { className }, isCrlf ? line.replace(/\r$/, "") : line));
  });
  return block;
}

/** @param {unknown} shown */
export function value(shown) {
  return h("pre", { tabIndex: 0 }, typeof shown === "string" ? shown : JSON.stringify(shown, null, 2));
}

/** @param {[string, string | undefined][]} pairs */
export function facts(pairs) {
  return h("dl", {}, ...pairs.flatMap(([name, fact]) => (fact ? [h("dt", {}, name), h("dd", {}, fact)] : [])));
}

/** @param {string} moment */
export function time(moment) {
  const date = new Date(moment);
  const isToday = date.toDateString() === new Date().toDateString();
  const text = isToday ? date.toLocaleTimeString() : date.toLocaleDateString();
  return h("time", { className: "soft", dateTime: moment, title: date.toLocaleString() }, text);
}

/** @param {string} outcome */
export function outcome(outcome) {
  const tone = outcome === "ok" ? "good" : ["running", "approval_required"].includes(outcome) ? "waiting" : "";
  return h("span", { className: `badge ${tone}` }, outcome.replaceAll("_", " "));
}

/** Only this daemon's own links are loaded. @param {any} output */
export function media(output) {
  const entries = /** @type {import("./api.js").Media[]} */ (Array.isArray(output?.media) ? output.media : []);
  return entries.map(({ url, path, media_kind }) => {
    const src = /v1\/media\/[\w.~@-]+$/.exec(url)?.[0];
    if (src && media_kind === "image") return h("img", { src, alt: path });
    return src && (media_kind === "video" || media_kind === "audio") ? h(media_kind, { src, controls: true }) : null;
  });
}
