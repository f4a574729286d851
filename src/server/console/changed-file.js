// One file of a review.

import { button, labelled } from "./buttons.js";
import { bareDiff, counts } from "./diff.js";
import { h } from "./dom.js";
import * as show from "./show.js";
import { addressWith } from "./view.js";

/**
 * @typedef {{path: string, change: "created" | "modified" | "deleted" | "moved", from?: string, is_folder: boolean,
 *   diff: string | null, added: number, removed: number, notes: string[], calls: string[], call_count: number}} ChangedFile
 * @typedef {{call_id: string, time: string, tool: string, command: string | null}} ReviewedCall
 */

const DIFF_LINES = 40;
/** A deleted file's lines say little that its name does not. */
const DELETED_LINES = 8;
const CALLS_IN_SIGHT = 3;
const TONES = /** @type {const} */ ({ created: "good", modified: "waiting", deleted: "bad", moved: "plain" });

/** @param {ChangedFile} file @param {Map<string, ReviewedCall>} known */
function madeBy({ calls, call_count }, known) {
  const links = calls.map((id) => {
    const call = known.get(id);
    if (!call) return h("li", { className: "soft" }, "A call that has left the log");
    return h("li", {}, show.time(call.time), h("a", { href: addressWith({ call: id }) }, h("code", {}, call.command ?? call.tool)));
  });
  const list = h("ol", { className: "made-by", ariaLabel: "The calls that made it" }, ...links);
  if (call_count <= CALLS_IN_SIGHT) return list;
  const which = call_count > calls.length ? `, the last ${calls.length} of them` : "";
  return h("details", {}, h("summary", {}, `By ${show.plural(call_count, "call")}${which}`), list);
}

/** @param {ChangedFile} file @param {Map<string, ReviewedCall>} known @param {() => unknown} undo @param {() => void} onKeep */
export function fileCard(file, known, undo, onKeep) {
  const slash = file.is_folder ? "/" : "";
  const body = h("div", { className: "stack tight" },
    ...file.notes.map((note) => h("p", { className: "note" }, note)),
    file.diff && bareDiff(file.diff, file.change === "deleted" ? DELETED_LINES : DIFF_LINES),
    madeBy(file, known));
  const keep = h("input", { type: "checkbox", value: file.path, ariaLabel: `Keep ${file.path}` });
  keep.onchange = () => {
    body.hidden = keep.checked;
    onKeep();
  };
  return h("article", { className: "card file", ariaLabel: file.path },
    h("div", { className: "row" },
      h("h3", { className: "grow" },
        show.badge(file.change, TONES[file.change]), " ",
        h("code", {}, file.from && `${file.from}${slash} → `, file.path + slash), " ",
        file.diff && counts(file.added, file.removed)),
      h("div", { className: "row joined" },
        h("label", { className: "check" }, keep, "Keep"),
        labelled(button("Undo…", "", undo), `Undo ${file.path}`))),
    body);
}
