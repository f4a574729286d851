// One call in full.

import { api } from "./api.js";
import { button, h, sheet, toast } from "./dom.js";
import * as show from "./show.js";
import { undo, undoConversation } from "./undo.js";

/** @param {{host: string, allowed: boolean, bytes_sent: number, bytes_received: number}} record */
function hostInWords({ host, allowed, bytes_sent: sent, bytes_received: received }) {
  return allowed ? `${host}: ${sent.toLocaleString()} bytes sent, ${received.toLocaleString()} received` : `${host}: blocked`;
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
      ["Hosts", call.hosts?.map(hostInWords).join("; ")],
      ["Call", id],
    ]),
    titled("Arguments", call.arguments),
    titled("Output", call.output),
    titled("End of its job", call.job));
}
