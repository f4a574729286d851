// Undoing a call or a conversation, and saying what that did.

import { api } from "./api.js";
import { button, h, sheet, toast } from "./dom.js";
import * as show from "./show.js";

/**
 * @typedef {{path: string, action: "restored" | "removed" | "moved_back", from?: string}} Step
 * @typedef {{reason: string, paths: string[], tool?: string}} Skipped
 * @typedef {{steps: Step[], plan: string, conflicts: Skipped[], not_undoable: Skipped[], notes: string[]}} UndoReport
 */

const STEPS_IN_TOAST = 3;

/** @param {Step} step */
function planned({ path, action, from }) {
  return { restored: `Restore ${path}`, removed: `Remove ${path}`, moved_back: `Move ${from} back to ${path}` }[action];
}

/** @param {Step} step */
function done({ path, action, from }) {
  return { restored: `Restored ${path}.`, removed: `Removed ${path}.`, moved_back: `Moved ${from} back to ${path}.` }[action];
}

/** All that the undo leaves as it is. @param {UndoReport} report */
function leftOver({ conflicts, not_undoable, notes }) {
  const sentences = [...conflicts, ...not_undoable].map(({ tool, reason, paths }) => {
    const cause = tool ? `${tool}: ${reason}` : reason;
    return paths.length ? `${cause} Not restored: ${paths.join(", ")}.` : cause;
  });
  return [...new Set([...sentences, ...notes])].map((sentence) => h("p", { className: "warning" }, sentence));
}

/** @param {object} selection */
export async function undo(selection) {
  /** @type {UndoReport} */
  const report = await api("POST", "v1/undo", selection);
  const { steps } = report;
  const warnings = leftOver(report);
  if (!steps.length) {
    sheet("Nothing was undone", ...warnings);
  } else if (warnings.length) {
    sheet("Undone in part", show.value(steps.map(done).join("\n")), ...warnings);
  } else {
    sheet("Undone").close();
    toast(steps.length > STEPS_IN_TOAST ? `Undid the changes to ${steps.length} paths.` : steps.map(done).join(" "));
  }
}

/** Shows what would be done, and then does exactly that. @param {string} token @param {string} session */
export async function undoConversation(token, session) {
  const selection = { token, session, skip_conflicts: true };
  /** @type {UndoReport} */
  const report = await api("POST", "v1/undo", { ...selection, dry_run: true });
  const count = report.steps.length;
  const label = `Undo ${count === 1 ? "this path" : `these ${count} paths`}`;
  sheet(`Undo ${session}`,
    count ? show.value(report.steps.map(planned).join("\n")) : h("p", {}, "There is nothing to undo."),
    ...leftOver(report),
    count > 0 && button(label, "primary", () => undo({ ...selection, expected_plan: report.plan })));
}
