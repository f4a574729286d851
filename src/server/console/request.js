// What a waiting call would do, for the person who decides.

import { diff } from "./diff.js";
import { h } from "./dom.js";
import * as show from "./show.js";

/**
 * @typedef {{summary: string, diff?: string, warnings: string[]}} Preview
 * @typedef {{id: string, tool: string, token: string, session?: string, username?: string, requested: string,
 *   arguments: Record<string, any>, effects: import("./show.js").Effect[], preview: Preview,
 *   suggested_grant?: object, suggested_grant_covers?: string, lasting_grant?: object, lasting_grant_covers?: string}} Approval
 * @typedef {{title: string, details: import("./dom.js").Child[]}} Description
 */

const DIFF_LINES = 400;
/** These tools have the effect of the job that they type into, but their input is what is approved. */
const INPUT_TITLES = new Map([
  ["write_job", "Send input to a running job"],
  ["send_user_terminal_input", "Type into your own shell in Open WebUI"],
]);

/** The block does not scroll, so that no line can hide below its edge. @param {string} text */
function whole(text) {
  return h("pre", { className: "command" }, text);
}

/** @param {Approval} approval @param {import("./show.js").Effect} effect @returns {Description} */
function command({ tool, arguments: given }, { argv = [], cwd }) {
  const isTyped = tool === "run_shell_command";
  const line = (isTyped && show.commandLine(given)) || show.shellWords(argv);
  const lineCount = line.trimEnd().split("\n").length;
  const traits = [
    lineCount > 1 && `of ${lineCount} lines`,
    `in ${cwd === "." ? "the workspace" : cwd}`,
    isTyped && given.background && "in the background",
    isTyped && given.terminal && "on a terminal",
    isTyped && given.timeout_secs && `for up to ${given.timeout_secs} s`,
  ];
  return {
    title: `Run a command ${traits.filter(Boolean).join(" ")}`,
    details: [whole(line), isTyped && given.stdin && show.titled("Its input", whole(given.stdin))],
  };
}

/** @param {string} title @param {Approval} approval @param {import("./show.js").Effect} effect @returns {Description} */
function jobInput(title, { arguments: given }, { argv = [] }) {
  return {
    title,
    details: [
      given.input && whole(given.input),
      given.input && h("p", { className: "soft" }, /[\r\n]$/.test(given.input) ? "It ends with Enter." : "It does not end with Enter."),
      show.facts([["Then the keys", given.keys?.join(" ")], ["Then", given.close && "its input is closed"]]),
      show.titled("The job", show.value(show.shellWords(argv))),
    ],
  };
}

/** @param {Approval} approval @returns {Description} */
export function describe(approval) {
  const { tool, preview, effects, arguments: given } = approval;
  const run = effects.find((effect) => effect.kind === "command");
  const inputTitle = INPUT_TITLES.get(tool);
  if (run) return inputTitle ? jobInput(inputTitle, approval, run) : command(approval, run);
  const hosts = effects.flatMap((effect) => effect.host ?? []).join(", ");
  if (tool === "run_shell_command") {
    return {
      title: `Connect to ${hosts}`,
      details: [
        show.titled("For the command", whole(given.command)),
        given.input && show.titled("The start of its input", whole(given.input)),
      ],
    };
  }
  const onlyWrites = effects.length > 0 && effects.every((effect) => effect.kind === "write");
  return {
    title: preview.summary,
    details: [
      hosts && show.facts([["Contacts", hosts]]),
      preview.diff && diff(preview.diff, DIFF_LINES),
      !onlyWrites && whole(JSON.stringify(given, null, 2)),
    ],
  };
}
