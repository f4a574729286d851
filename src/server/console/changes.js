// The review: the net change of a conversation, a token or a span of time. It changes only when it is asked to.

import { get, on } from "./api.js";
import { button } from "./buttons.js";
import { fileCard } from "./changed-file.js";
import { fill, h, part, showList, throttled, toast } from "./dom.js";
import { notable } from "./notable.js";
import * as show from "./show.js";
import { previewUndo } from "./undo.js";
import { bindForm, go, onView, pageAddress, view } from "./view.js";

/**
 * @typedef {import("./changed-file.js").ChangedFile} ChangedFile
 * @typedef {import("./changed-file.js").ReviewedCall} ReviewedCall
 * @typedef {import("./notable.js").Summary} Summary
 * @typedef {{token?: string, session?: string, since: string}} Selection
 * @typedef {{selection: Selection, path?: string, files: ChangedFile[], calls: Map<string, ReviewedCall>, next: string | null}} Review
 */

const DEFAULT_HOURS = 24;

const whose = /** @type {HTMLSelectElement} */ (part("#whose"));
const refreshButton = button("Refresh", "", () => load());
const undoButton = button("", "danger", undoAll);
/** The choices under "Whose", by their values. They add up, so that one choice does not hide the others. @type {Map<string, string>} */
const authors = new Map();
/** @type {Review | null} */
let shown = null;

/** `since` is fixed here, so that an undo is of the very changes that are shown. @returns {Selection} */
function selectionInAddress() {
  const { params } = view();
  const hours = params.get("hours");
  const since = hours === "all" ? 0 : Date.now() - (Number(hours) || DEFAULT_HOURS) * 3600_000;
  return {
    token: params.get("token") ?? undefined,
    session: params.get("session") ?? undefined,
    since: new Date(since).toISOString(),
  };
}

/** @param {string | null} [token] @param {string | null} [session] */
function addAuthor(token, session) {
  const value = JSON.stringify({ token: token ?? null, session: session ?? null });
  authors.set(value, [token, session].filter(Boolean).join(" · ") || "Everyone");
  return value;
}

/** @param {Summary} summary @param {Selection} selection */
function showAuthors({ conversations }, selection) {
  addAuthor();
  for (const { token, session } of conversations) {
    addAuthor(token);
    addAuthor(token, session);
  }
  const chosen = addAuthor(selection.token, selection.session);
  showList(whose, [...authors], ([value]) => value, ([value, label]) => h("option", { value }, label));
  whose.value = chosen;
}

function keptPaths() {
  const boxes = /** @type {NodeListOf<HTMLInputElement>} */ (part("#files").querySelectorAll("input:checked"));
  return new Set([...boxes].map((box) => box.value));
}

function labelUndoButton() {
  fill(undoButton, keptPaths().size ? "Undo the rest…" : "Undo all…");
}

/** With files to keep, the others are named one by one, so git's commits stay. */
async function undoAll() {
  const review = shown;
  if (!review) return;
  const { selection, path } = review;
  const kept = keptPaths();
  const action = kept.size ? "Undo the rest" : "Undo all";
  const place = path ? `, in ${path}` : "";
  const title = `${action}: ${whose.selectedOptions[0].text}${place}`;
  if (!kept.size) return previewUndo(title, { ...selection, paths: path ? [path] : undefined });
  while (review.next) await readPage(review);
  if (review !== shown) return;
  showFiles(review);
  const paths = review.files.map((file) => file.path).filter((path) => !kept.has(path));
  if (!paths.length) return toast("You have kept every file, so there is nothing to undo.");
  await previewUndo(title, { ...selection, paths }, { kept });
}

/** @param {Summary} summary @param {string | undefined} path */
function showTotals(summary, path) {
  const kinds = /** @type {const} */ (["created", "modified", "deleted", "moved"]);
  const total = kinds.reduce((sum, kind) => sum + summary[kind], 0);
  const parts = kinds.filter((kind) => summary[kind]).map((kind) => `${summary[kind].toLocaleString()} ${kind}`);
  const hasWork = total > 0 || (!path && summary.git_refs.length + summary.git_config.length > 0);
  const place = path ? ` at or below ${path}` : "";
  refreshButton.className = "";
  fill(part("#totals"),
    h("div", { className: "grow" },
      h("h2", {}, total ? `${show.plural(total, "file")} changed${place}` : `No file${place} is changed`),
      h("p", { className: "soft" }, parts.join(", "))),
    h("div", { className: "row joined" }, refreshButton, hasWork && undoButton));
}

/** @param {Review} review */
function showFiles({ selection, files, calls, next }) {
  const card = (/** @type {ChangedFile} */ file) => {
    const undo = () => {
      const ofFile = { ...(shown?.selection ?? selection), paths: [file.path] };
      return previewUndo(`Undo ${file.path}`, ofFile, { kept: keptPaths() });
    };
    return fileCard(file, calls, undo, labelUndoButton);
  };
  showList(part("#files"), files, ({ path, calls, notes }) => JSON.stringify([path, calls, notes]), card);
  part("#more-files").hidden = !next;
  labelUndoButton();
}

/** Adds the next page to the review, and gives its summary if it is the first. @param {Review} review */
async function readPage(review) {
  /** @type {{summary?: Summary, files: ChangedFile[], calls: ReviewedCall[], next: string | null}} */
  const page = await get("v1/changes", { ...review.selection, path: review.path, cursor: review.next });
  review.files.push(...(page.summary?.git_config ?? []), ...page.files);
  for (const call of page.calls) review.calls.set(call.call_id, call);
  review.next = page.next;
  return page.summary;
}

const load = throttled(async () => {
  if (view().page !== "changes") return;
  const address = pageAddress();
  const path = view().params.get("path")?.trim() || undefined;
  /** @type {Review} */
  const review = { selection: selectionInAddress(), path, files: [], calls: new Map(), next: null };
  const summary = /** @type {Summary} */ (await readPage(review));
  // As many files as before, so that the person keeps their place.
  while (review.next && review.files.length < (shown?.files.length ?? 0) - 1) await readPage(review);
  if (address !== pageAddress()) return;
  shown = review;
  showAuthors(summary, review.selection);
  showTotals(summary, path);
  fill(part("#notable"), notable(summary));
  showFiles(review);
}, 200);

const loadMore = throttled(async () => {
  const review = shown;
  if (!review?.next) return;
  await readPage(review).catch(toast);
  if (review === shown) showFiles(review);
}, 0);

function markOutdated() {
  refreshButton.className = "has-news";
}

bindForm("changes", /** @type {HTMLFormElement} */ (part("#choice")));
onView("changes", () => {
  shown = null;
  fill(part("#totals"), h("p", { className: "soft grow" }, "Loading…"), refreshButton);
  fill(part("#notable"));
  fill(part("#files"));
  part("#more-files").hidden = true;
  load();
});
on(["undone"], load);
on(["connected"], () => {
  if (!shown) load();
});
on(["signed-out"], () => authors.clear());
on(["tool_call_finished", "tool_call_error"], (call) => {
  if (call.changed) markOutdated();
});
on(["job_ended", "lagged", "disconnected"], markOutdated);

whose.onchange = () => go(JSON.parse(whose.value));
part("#more-files").onclick = loadMore;
