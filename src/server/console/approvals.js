// The calls that wait for a decision.

import { announce, api, on } from "./api.js";
import { button, fill, h, part, throttled, toast } from "./dom.js";
import * as show from "./show.js";

/** @typedef {import("./api.js").Approval} Approval */

/** A click or key that comes this soon after the cards moved was meant for another card. */
const SETTLE_MS = 500;

const list = part("#approvals");
let movedAt = 0;

/** @param {Approval} approval */
function whatWouldRun({ preview, effects, arguments: given }) {
  if (preview.diff) return [show.diff(preview.diff)];
  const hosts = effects.filter((effect) => effect.host).map((effect) => effect.host).join(", ");
  const command = effects.find((effect) => effect.argv);
  if (command?.argv && !("input" in given)) {
    const word = (/** @type {string} */ word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
    return [
      show.value(`$ ${command.shell ? command.argv[2] : command.argv.map(word).join(" ")}`),
      typeof given.stdin === "string" && h("div", {}, h("h3", {}, "Input"), show.value(given.stdin)),
    ];
  }
  return effects.every((effect) => effect.kind === "write") && effects.length ? [] : [hosts && show.facts([["Contacts", hosts]]), show.value(given)];
}

/** @param {Approval} approval */
function card(approval) {
  const { id, tool, token, session, username, preview, suggested_grant: suggested, lasting_grant: lasting } = approval;
  const decide = (/** @type {string} */ path, /** @type {() => unknown} */ body) => async () => {
    if (performance.now() - movedAt < SETTLE_MS) toast("The list has just moved, so nothing was decided. Look, then choose again.");
    else await api("POST", path, body()).finally(refresh).then(() => announce("decided"));
  };
  const reason = h("input", { placeholder: "Reason, if you deny", ariaLabel: "Reason for denying" });
  const deny = button("Deny", "danger", decide(`v1/approvals/${id}/deny`, () => ({ reason: reason.value })), "n");
  reason.onkeydown = (event) => void (event.key === "Enter" && deny.click());
  const who = [username && `for ${username}`, session && `in ${session}`].filter(Boolean).join(" ");
  return h("article", { className: "card approval", id, tabIndex: -1, ariaLabel: `${token} asks for ${tool}` },
    h("div", { className: "row" },
      h("p", { className: "grow" }, h("b", {}, token), " asks for ", h("code", {}, tool), " ", h("span", { className: "soft" }, who)),
      show.time(approval.requested)),
    h("p", { className: "summary" }, preview.summary),
    ...whatWouldRun(approval),
    ...preview.warnings.map((warning) => h("p", { className: "warning" }, warning)),
    h("div", { className: "row" },
      button("Approve once", "primary", decide(`v1/approvals/${id}/approve`, () => ({})), "y"),
      suggested && button("Always allow", "", decide("v1/grants", () => suggested), "a"),
      lasting && button("Allow from now on", "", decide("v1/grants", () => lasting)),
      reason,
      deny),
    suggested && h("p", { className: "soft" }, `Always allow: ${approval.suggested_grant_covers}`),
    lasting && h("p", { className: "soft" }, `Allow from now on: ${approval.lasting_grant_covers}`));
}

/** The card that keys act on: the one with the focus, or else the first. */
function choose() {
  const chosen = document.activeElement?.closest(".approval") ?? list.firstElementChild;
  for (const element of list.children) element.classList.toggle("chosen", element === chosen);
  return chosen;
}

const refresh = throttled(async () => {
  /** @type {{approvals: Approval[]}} */
  const { approvals } = await api("GET", "v1/approvals");
  // Cards that stay are left alone, with what was typed or scrolled in them.
  for (const element of [...list.children].filter(({ id }) => !approvals.some((approval) => approval.id === id))) {
    if (element.nextElementSibling) movedAt = performance.now();
    element.remove();
  }
  list.append(...approvals.filter(({ id }) => !document.getElementById(id)).map(card));
  const count = approvals.length;
  fill(part("#waiting"), count ? `${count} waiting for you` : "Nothing is waiting for you. Calls that need approval appear here.");
  part("#waiting").className = count ? "" : "none";
  document.title = count ? `(${count}) toolbooth` : "toolbooth";
  const linked = document.getElementById(new URLSearchParams(location.hash.slice(1)).get("approval") ?? "");
  if (linked) {
    linked.focus();
    history.replaceState(null, "", "#activity");
  }
  choose();
}, 100);

on(["connected", "lagged", "approval_requested", "approval_resolved"], refresh);

on(["approval_requested"], (/** @type {Approval} */ { id, token, tool }) => {
  if (document.hasFocus() || window.Notification?.permission !== "granted") return;
  new Notification(`${token} asks for ${tool}`, { tag: id }).onclick = () => window.focus();
});

document.addEventListener("focusin", choose);
document.addEventListener("keydown", (event) => {
  const isTyping = /** @type {Element} */ (event.target).closest("input, textarea, select, dialog");
  if (isTyping || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const chosen = choose();
  const box = chosen?.getBoundingClientRect();
  if (!chosen || !box || !["y", "a", "n", "j", "k"].includes(event.key)) return;
  const target = { j: chosen.nextElementSibling, k: chosen.previousElementSibling }[event.key];
  // Nothing is decided that is not on the screen.
  if (target || box.bottom < 100 || box.top > innerHeight - 100) /** @type {HTMLElement} */ (target ?? chosen).focus();
  else /** @type {HTMLElement | null} */ (chosen.querySelector(`[aria-keyshortcuts="${event.key}"]`))?.click();
});
