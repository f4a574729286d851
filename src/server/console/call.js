// One call in full. It is open while the address names it, on any page.

import { get, on } from "./api.js";
import { button } from "./buttons.js";
import { diff } from "./diff.js";
import { h, toast } from "./dom.js";
import { dialog, reserveSheet, sheet } from "./sheet.js";
import * as show from "./show.js";
import { previewUndo } from "./undo.js";
import { address, go, view } from "./view.js";

const DIFF_LINES = 200;

/** @type {string | null} */
let openId = null;

/** @param {{host: string, allowed: boolean, bytes_sent: number, bytes_received: number}} record */
function hostInWords({ host, allowed, bytes_sent: sent, bytes_received: received }) {
  return allowed ? `${host}: ${sent.toLocaleString()} bytes sent, ${received.toLocaleString()} received` : `${host}: blocked`;
}

/** @param {import("./show.js").Effect} effect */
function effectInWords({ kind, path, host, description, cwd, network }) {
  if (kind !== "command") return `${kind} ${path ?? host ?? description}`;
  return `runs in ${cwd === "." ? "the workspace" : cwd}, ${network === "none" ? "offline" : `with network ${network}`}`;
}

/** @param {string} title @param {unknown} shown */
function folded(title, shown) {
  return shown !== undefined && shown !== null && h("details", {}, h("summary", {}, title), show.value(shown));
}

/** @param {string} id */
async function openCall(id) {
  const isWanted = reserveSheet();
  const call = await get(`v1/calls/${encodeURIComponent(id)}`);
  if (id !== openId || !isWanted()) return;
  const line = show.commandLine(call.arguments);
  const note = call.job?.note ?? call.output?.note;
  const review = address("changes", { token: call.token, session: call.session, hours: "all" });
  sheet(call.tool,
    h("div", { className: "row" },
      h("span", { className: "grow" }, show.outcome(call)),
      call.session && h("a", { href: review }, "Review the conversation"),
      call.undoable && button("Undo this call…", "", () => previewUndo("Undo this call", { call_id: id }))),
    call.error && show.warning(call.error),
    line && show.value(line),
    call.diff && diff(call.diff, DIFF_LINES),
    show.printed("Output", call.stdout),
    show.printed("Errors", call.stderr),
    typeof note === "string" && h("p", { className: "soft" }, note),
    ...show.media(call.output),
    show.facts([
      ["When", `${new Date(call.time).toLocaleString()}, for ${(call.job ?? call).duration_ms.toLocaleString()} ms`],
      ["Token", `${call.token}, by ${call.via}`],
      ["User", call.username],
      ["Conversation", call.session],
      ["Decided by", call.decided_by],
      ["Effects", call.effects.map(effectInWords).join("; ")],
      ["Hosts", call.hosts?.map(hostInWords).join("; ")],
      ["Call", id],
    ]),
    h("div", { id: "open-call", className: "stack tight" }, folded("Arguments", call.arguments), folded("Reply", call.output)));
}

on(["view"], () => {
  const id = view().params.get("call");
  if (id === openId) return;
  openId = id;
  if (!id) return dialog.close();
  openCall(id).catch((error) => {
    toast(error);
    go({ call: null }, true);
  });
});

on(["tool_call_finished", "tool_call_error", "job_ended"], ({ call_id }) => {
  if (call_id === openId && dialog.querySelector("#open-call")) openCall(call_id).catch(toast);
});

dialog.addEventListener("close", () => {
  // The event comes late, when the dialog may show something else already.
  if (dialog.open || !openId) return;
  openId = null;
  go({ call: null }, true);
});
