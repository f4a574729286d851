// How calls, values, times and media look, wherever they appear.

import { h } from "./dom.js";

/**
 * @typedef {{kind: string, path?: string, host?: string, argv?: string[], cwd?: string, network?: string, description?: string}} Effect
 * @typedef {{path: string, media_kind: string, url: string}} Media
 * @typedef {{call_id: string, time: string, tool: string, token: string, session?: string, outcome: string, changed: boolean,
 *   exit_code?: number, timed_out?: boolean, killed?: boolean, error?: string, approval_id?: string, arguments: Record<string, any> | null}} Call
 */

/** @param {number} count @param {string} noun */
export function plural(count, noun) {
  return `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {string[]} items @param {number} most */
export function someOf(items, most) {
  const named = items.slice(0, most).join(", ");
  return items.length > most ? `${named} and ${(items.length - most).toLocaleString()} more` : named;
}

/** @param {unknown} shown */
export function value(shown) {
  return h("pre", { className: "scrolls", tabIndex: 0 }, typeof shown === "string" ? shown : JSON.stringify(shown, null, 2));
}

/** @param {string} title @param {import("./dom.js").Child} shown */
export function titled(title, shown) {
  return shown && h("div", { className: "stack tight" }, h("h3", {}, title), shown);
}

/** @param {string} text */
export function withoutColours(text) {
  // eslint-disable-next-line no-control-regex
  return text.replaceAll(/\x1b\[[\d;]*m|\r(?=\n)/g, "");
}

/** What a command printed. @param {string} title @param {string | undefined} text */
export function printed(title, text) {
  return text && titled(title, value(withoutColours(text)));
}

/** @param {string} text */
export function warning(text) {
  return h("p", { className: "warning" }, text);
}

/** @param {[string, string | false | undefined][]} pairs */
export function facts(pairs) {
  return h("dl", {}, ...pairs.flatMap(([name, fact]) => (fact ? [h("dt", {}, name), h("dd", {}, fact)] : [])));
}

/** @param {string} moment */
export function time(moment) {
  const date = new Date(moment);
  const isToday = date.toDateString() === new Date().toDateString();
  const text = isToday
    ? date.toLocaleTimeString()
    : date.toLocaleString([], { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });
  return h("time", { className: "soft", dateTime: moment, title: date.toLocaleString() }, text);
}

/** @param {string} text @param {"good" | "waiting" | "bad" | "plain"} tone */
export function badge(text, tone) {
  return h("span", { className: `badge ${tone}` }, text);
}

/** @param {Call} call */
export function outcome({ outcome, exit_code, timed_out, killed }) {
  const words = outcome.replaceAll("_", " ");
  if (["running", "approval_required"].includes(outcome)) return badge(words, "waiting");
  if (outcome !== "ok") return badge(words, "bad");
  if (timed_out) return badge("timed out", "bad");
  if (killed) return badge("killed", "bad");
  return exit_code ? badge(`exit ${exit_code}`, "bad") : badge("ok", "good");
}

/** The log keeps only the start of a long text. @param {any} recorded @returns {string | undefined} */
function textOf(recorded) {
  if (typeof recorded?.prefix === "string") return `${recorded.prefix}…`;
  return typeof recorded === "string" ? recorded : undefined;
}

/** @param {string[]} words */
export function shellWords(words) {
  const quoted = (/** @type {string} */ word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
  return words.map(quoted).join(" ");
}

/** The line in the arguments of `run_shell_command`, as it was typed. @param {Record<string, any> | null} given */
export function commandLine(given) {
  const command = textOf(given?.command);
  if (command === undefined || !Array.isArray(given?.args) || !given.args.length) return command;
  return shellWords([command, ...given.args.map((word) => textOf(word) ?? String(word))]);
}

/** @param {Record<string, any>} request */
function undoGist({ dry_run, paths, call_id, session, token }) {
  return `${dry_run ? "preview: " : ""}${paths?.join(", ") ?? call_id ?? session ?? token ?? "all since a time"}`.slice(0, 200);
}

/** The argument that says most about a call. @param {Record<string, any> | null} given */
export function gist(given) {
  if (given && "skip_conflicts" in given) return undoGist(given);
  const telling = ["query", "pattern", "path", "source", "url", "workflow", "key", "input"].map((name) => given?.[name]);
  const first = [...telling, ...Object.values(given ?? {})].map(textOf).find((text) => text !== undefined);
  return (commandLine(given) ?? first ?? "").slice(0, 200);
}

/** Only this daemon's own links are loaded. @param {any} output */
export function media(output) {
  const entries = /** @type {Media[]} */ (Array.isArray(output?.media) ? output.media : []);
  return entries.map(({ url, path, media_kind }) => {
    const src = /v1\/media\/[\w.~@-]+$/.exec(url)?.[0];
    if (!src) return null;
    if (media_kind === "image") return h("img", { src, alt: path });
    if (media_kind === "video" || media_kind === "audio") return h(media_kind, { src, controls: true });
    return null;
  });
}
