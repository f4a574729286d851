// What stands at the top of a review: all that the files' diffs do not show.

import { h } from "./dom.js";
import * as show from "./show.js";
import { addressWith } from "./view.js";

/**
 * @typedef {{call_id: string, tool: string, arguments: Record<string, any> | null, reason: string, paths: string[]}} NotUndoable
 * @typedef {{host: string, reached: boolean, calls: number, bytes_sent: number, bytes_received: number}} Host
 * @typedef {{created: number, modified: number, deleted: number, moved: number, not_undoable: NotUndoable[],
 *   skipped_folders: string[], git_config: import("./changed-file.js").ChangedFile[], git_refs: string[], hosts: Host[],
 *   being_written: string[], conversations: {token: string, session: string | null}[], truncated: boolean}} Summary
 */

const PATHS_OF_CALL = 10;
const ITEMS_IN_SIGHT = 5;

/** @param {string} title @param {string} meaning @param {HTMLElement[]} items */
function section(title, meaning, items) {
  const rest = items.slice(ITEMS_IN_SIGHT);
  return items.length > 0 && h("div", { className: "stack tight" },
    h("p", {}, h("b", {}, `${title}.`), " ", h("span", { className: "soft" }, meaning)),
    h("ul", {}, ...items.slice(0, ITEMS_IN_SIGHT)),
    rest.length > 0 && h("details", {}, h("summary", {}, `${rest.length} more`), h("ul", {}, ...rest)));
}

/** @param {string} path */
function pathItem(path) {
  return h("li", {}, h("code", {}, path));
}

/** @param {NotUndoable} call */
function callItem({ call_id, tool, arguments: given, reason, paths }) {
  return h("li", {},
    h("a", { href: addressWith({ call: call_id }) }, h("code", {}, `${tool} ${show.gist(given)}`)),
    ` ${reason} `,
    paths.length > 0 && h("code", {}, show.someOf(paths, PATHS_OF_CALL)));
}

/** @param {Host} host */
function hostItem({ host, reached, calls, bytes_sent: sent, bytes_received: received }) {
  const traffic = sent + received ? `, ${sent.toLocaleString()} bytes sent, ${received.toLocaleString()} received` : "";
  const words = reached ? `${show.plural(calls, "call")}${traffic}` : "blocked";
  return h("li", {}, h("code", {}, host), " ", h("span", { className: "soft" }, words));
}

/** `null` if there is nothing of the kind. @param {Summary} summary */
export function notable({ not_undoable, skipped_folders, git_config, git_refs, hosts, being_written, truncated }) {
  const sections = [
    section("Cannot be undone", "", not_undoable.map(callItem)),
    section("Hosts", "A host can be sent anything that the agent has read.", hosts.map(hostItem)),
    section("Skipped folders", "Undo leaves these, and you may run code from them.", skipped_folders.map(pathItem)),
    section("Git's config", "Its diffs come first, below.", git_config.map(({ path }) => pathItem(path))),
    section("Git refs", "Undoing a single file leaves its commits.", git_refs.map(pathItem)),
    section("Still being written", "A job has these open.", being_written.map(pathItem)),
    truncated && show.warning("These lists are cut short. Choose fewer changes to see the rest."),
  ];
  return sections.some(Boolean) ? h("div", { className: "card notable" }, h("h2", {}, "Read this first"), ...sections) : null;
}
