// One call in full, and undoing it.

import { api } from "./api.js";
import { button, h, sheet, toast } from "./dom.js";
import * as show from "./show.js";

/** @typedef {{restored: string[], conflicts: {reason: string}[], not_undoable: {tool: string, reason: string}[]}} UndoReport */

/** @param {UndoReport} report */
function obstacles({ conflicts, not_undoable }) {
  const reasons = [...conflicts.map(({ reason }) => reason), ...not_undoable.map(({ tool, reason }) => `${tool}: ${reason}`)];
  return [...new Set(reasons)].map((reason) => h("p", { className: "warning" }, reason));
}

/** @param {object} selection */
async function undo(selection) {
  /** @type {UndoReport} */
  const report = await api("POST", "v1/undo", selection);
  const dialog = sheet("Nothing was undone", ...obstacles(report));
  if (!report.restored.length) return;
  dialog.close();
  toast(`Restored ${report.restored.length > 3 ? `${report.restored.length} paths` : report.restored.join(", ")}.`);
}

/** Shows what would be restored before it is. @param {string} token @param {string} session */
async function undoConversation(token, session) {
  const selection = { token, session, skip_conflicts: true };
  /** @type {UndoReport} */
  const report = await api("POST", "v1/undo", { ...selection, dry_run: true });
  const count = report.restored.length;
  sheet(`Undo ${session}`,
    count ? show.value(report.restored.join("\n")) : h("p", {}, "There is nothing to restore."),
    ...obstacles(report),
    count > 0 && button(`Restore ${count === 1 ? "this path" : `these ${count} paths`}`, "primary", () => undo(selection)));
}

/** @param {string} id */
export async function openCall(id) {
  const call = await api("GET", `v1/calls/${id}`).catch(toast);
  if (!call) return;
  const titled = (/** @type {string} */ title, /** @type {unknown} */ shown) =>
    shown !== undefined && shown !== null && h("div", {}, h("h3", {}, title), show.value(shown));
  /** @type {import("./api.js").Effect[]} */
  const effects = call.effects;
  sheet(call.tool,
    h("div", { className: "row" },
      h("span", { className: "grow" }, show.outcome(call.outcome)),
      call.undoable && button("Undo this call", "", () => undo({ call_id: id })),
      call.session && button("Undo the conversation…", "", () => undoConversation(call.token, call.session))),
    call.error && h("p", { className: "warning" }, call.error),
    call.diff && show.diff(call.diff),
    ...show.media(call.output),
    show.facts([
      ["When", `${new Date(call.time).toLocaleString()}, for ${call.duration_ms} ms`],
      ["Token", `${call.token}, by ${call.via}`],
      ["User", call.username],
      ["Conversation", call.session],
      ["Decided by", call.decided_by],
      ["Effects", effects.map((effect) => `${effect.kind} ${effect.path ?? effect.host ?? effect.description ?? effect.argv?.[0]}`).join("; ")],
      ["Call", id],
    ]),
    titled("Arguments", call.arguments),
    titled("Output", call.output),
    titled("End of its job", call.job));
}
