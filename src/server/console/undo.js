// Undoing: first the preview, and then exactly that.

import { announce, api } from "./api.js";
import { deliberateButton } from "./buttons.js";
import { diff } from "./diff.js";
import { h, toast } from "./dom.js";
import { dialog, reserveSheet, sheet } from "./sheet.js";
import * as show from "./show.js";

/**
 * @typedef {{path: string, action: "restored" | "removed" | "moved_back", from?: string}} Step
 * @typedef {{reason: string, paths: string[], tool?: string}} Skipped
 * @typedef {{steps: Step[], plan: string, redoable: boolean, diff?: string, conflicts: Skipped[],
 *   tied_paths?: string[], not_undoable: Skipped[], notes: string[]}} UndoReport
 * @typedef {{call_id?: string, token?: string, session?: string, since?: string, paths?: string[]}} Selection
 */

const STEPS_IN_TOAST = 3;
const PATHS_IN_WARNING = 10;
const MAX_WARNINGS = 20;
const DIFF_LINES = 30;

/** @param {Step} step */
function planned({ path, action, from }) {
  return {
    restored: `Restore ${path}`,
    removed: `Remove ${path}`,
    moved_back: `Move ${from} back to ${path}`,
  }[action];
}

/** @param {Step} step */
function done({ path, action, from }) {
  return {
    restored: `Restored ${path}.`,
    removed: `Removed ${path}.`,
    moved_back: `Moved ${from} back to ${path}.`,
  }[action];
}

/** All that the undo leaves as it is. @param {UndoReport} report */
function leftOver({ conflicts, not_undoable, notes }) {
  const causes = [...conflicts, ...not_undoable].map(({ tool, reason, paths }) => {
    const cause = tool ? `${tool}: ${reason}` : reason;
    return paths.length ? `${cause} Not restored: ${show.someOf(paths, PATHS_IN_WARNING)}.` : cause;
  });
  const sentences = [...new Set([...notes, ...causes])];
  const rest = sentences.slice(MAX_WARNINGS);
  return [...sentences.slice(0, MAX_WARNINGS).map(show.warning), ...(rest.length ? [show.value(rest.join("\n"))] : [])];
}

/** @param {object} request */
async function undo(request) {
  const isWanted = reserveSheet();
  /** @type {UndoReport} */
  const report = await api("POST", "v1/undo", request);
  announce("undone");
  const { steps } = report;
  const warnings = leftOver(report);
  if (isWanted() && warnings.length) return sheet("Undone in part", show.value(steps.map(done).join("\n")), ...warnings);
  if (isWanted()) dialog.close();
  toast(steps.length > STEPS_IN_TOAST ? `Undid the changes to ${steps.length} paths.` : steps.map(done).join(" "));
}

/** A file that cannot go back alone is previewed with those that it is tied to. @param {Selection} selection */
async function dryRun(selection) {
  const request = { ...selection, skip_conflicts: true };
  /** @type {UndoReport} */
  const report = await api("POST", "v1/undo", { ...request, dry_run: true });
  if (report.tied_paths) {
    const wider = { ...request, paths: [...(request.paths ?? []), ...report.tied_paths] };
    /** @type {UndoReport} */
    const together = await api("POST", "v1/undo", { ...wider, dry_run: true });
    if (!together.conflicts.length) return { request: wider, report: together, tied: report.tied_paths };
  }
  return { request, report, tied: [] };
}

/**
 * @param {string} title @param {Selection} selection
 * @param {{kept?: Set<string>, lead?: string}} [options] `kept` are paths that should stay. `lead` is why it is shown once more.
 */
export async function previewUndo(title, selection, { kept, lead } = {}) {
  const isWanted = reserveSheet();
  const { request, report, tied } = await dryRun(selection);
  if (!isWanted()) return;
  const entangled = report.steps.flatMap(({ path, from }) => [path, from ?? ""]).filter((path) => kept?.has(path));
  const count = report.steps.length;
  const force = !report.redoable;
  const goOn = () => undo({ ...request, force, expected_plan: report.plan }).catch((error) => {
    if (error.status !== 409 || !dialog.open) throw error;
    return previewUndo(title, selection, { kept, lead: error.message });
  });
  sheet(title,
    lead && show.warning(`${lead} This is what it would do now.`),
    tied.length > 0 && show.warning(`It can go back only together with ${show.someOf(tied, PATHS_IN_WARNING)}.`),
    entangled.length > 0 && show.warning(`These go back too, although you chose to keep them: ${show.someOf(entangled, PATHS_IN_WARNING)}.`),
    ...leftOver(report),
    force && show.warning("This removes more than the journal keeps, so it cannot be redone."),
    count ? show.value(report.steps.map(planned).join("\n")) : h("p", {}, "There is nothing to undo."),
    report.diff && diff(report.diff, DIFF_LINES),
    count > 0 && h("div", { className: "row" },
      deliberateButton(`Undo ${count === 1 ? "this path" : `these ${count} paths`}`, force ? "danger" : "primary", goOn),
      !force && h("span", { className: "soft" }, "To redo it, undo this undo under Activity.")));
}
