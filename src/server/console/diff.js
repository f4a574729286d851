// How a unified diff looks.

import { button } from "./buttons.js";
import { h } from "./dom.js";

/** @typedef {{text: string, kind: "name" | "place" | "added" | "removed" | "same", number?: number}} Line */

const CUT_MARK = "[the rest of the diff is not shown]";

/** Each hunk says how long it is, so a removed line that starts with "--" cannot pass for a file's name. @param {string} text */
function parse(text) {
  /** @type {Line[]} */
  const lines = [];
  const old = { number: 0, left: 0 };
  const now = { number: 0, left: 0 };
  for (const line of text.replace(/\n$/, "").split("\n")) {
    const hunk = /^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/.exec(line);
    if (hunk) {
      Object.assign(old, { number: Number(hunk[1]), left: Number(hunk[2] ?? 1) });
      Object.assign(now, { number: Number(hunk[3]), left: Number(hunk[4] ?? 1) });
    }
    if (!/^[-+ ]/.test(line)) {
      lines.push({ text: line, kind: "place" });
    } else if (old.left <= 0 && now.left <= 0) {
      lines.push({ text: line, kind: "name" });
    } else {
      const kind = line.startsWith("+") ? "added" : line.startsWith("-") ? "removed" : "same";
      lines.push({ text: line, kind, number: kind === "removed" ? old.number : now.number });
      for (const side of { added: [now], removed: [old], same: [old, now] }[kind]) {
        side.number += 1;
        side.left -= 1;
      }
    }
  }
  const isCut = lines.at(-1)?.text === CUT_MARK || old.left > 0 || now.left > 0;
  return { lines, isCut };
}

/** @param {number} added @param {number} removed */
export function counts(added, removed) {
  return h("span", { className: "counts" },
    h("span", { className: "plus" }, `+${added.toLocaleString()}`), " ",
    h("span", { className: "minus" }, `−${removed.toLocaleString()}`));
}

/** @param {Line[]} lines @param {number} room How many to show before the person asks for all. */
function block(lines, room) {
  // In a file with CRLF line ends throughout, a mark on each line would tell nothing.
  const isCrlf = lines.every(({ text, number }) => number === undefined || text.endsWith("\r"));
  const row = (/** @type {Line} */ { text, kind, number }) => {
    const element = h("span", { className: kind }, isCrlf ? text.replace(/\r$/, "") : text);
    element.dataset.number = String(number ?? "");
    return element;
  };
  const pre = h("pre", { className: "diff" }, ...lines.slice(0, room).map(row));
  const showAll = button(`Show ${(lines.length - room).toLocaleString()} more lines`, "", () => {
    for (const line of lines.slice(room)) pre.append(row(line));
    pre.tabIndex = -1;
    pre.focus({ preventScroll: true });
    showAll.remove();
  });
  return h("div", { className: "stack tight" }, pre, lines.length > room && showAll);
}

/** For a file whose name and counts stand above it. @param {string} text @param {number} room */
export function bareDiff(text, room) {
  return block(parse(text).lines.filter(({ kind }) => kind !== "name"), room);
}

/** With its counts, and a warning if it is not whole. @param {string} text @param {number} room */
export function diff(text, room) {
  const { lines, isCut } = parse(text);
  const count = (/** @type {string} */ wanted) => lines.filter(({ kind }) => kind === wanted).length;
  return h("div", { className: "stack tight" },
    isCut && h("p", { className: "warning" }, "This diff is cut short. The change has more than is shown and counted here."),
    h("p", {},
      counts(count("added"), count("removed")),
      lines.length > room && h("span", { className: "soft" }, ` The first ${room} lines are shown.`)),
    block(lines, room));
}
