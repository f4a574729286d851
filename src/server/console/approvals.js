// The calls that wait for a decision. A new card goes below the others, and none leaves from under the person.

import { get, on } from "./api.js";
import { Card, Stage } from "./card.js";
import { fill, part, throttled, toast } from "./dom.js";
import { go, onView, view } from "./view.js";

const list = part("#cards");
/** @type {Map<string, Card>} */
const cards = new Map();

/** A card in which something is being typed stays. */
function clearDecided() {
  for (const [id, card] of cards) {
    if (card.stage === Stage.WAITING || document.activeElement === card.reason) continue;
    card.element.remove();
    cards.delete(id);
  }
}

/** @param {number} count */
function showCount(count) {
  fill(part("#waiting"), count ? `${count} waiting for you` : "Nothing is waiting for you");
  fill(part("#waiting-count"), count ? String(count) : "");
  part("#nothing-waits").hidden = count > 0;
  part("#key-help").hidden = count === 0;
  document.title = count ? `(${count}) toolbooth` : "toolbooth";
}

/** For a link in a notification. */
function chooseLinkedCard() {
  const id = view().params.get("approval");
  if (!id) return;
  const card = cards.get(id);
  if (card) card.element.focus();
  else toast("That request is no longer waiting. Activity shows what became of it.");
  go({ approval: null }, true);
}

const refresh = throttled(async () => {
  const linked = view().params.get("approval");
  /** @type {{approvals: import("./request.js").Approval[]}} */
  const { approvals } = await get("v1/approvals");
  const waiting = new Set(approvals.map(({ id }) => id));
  const arrived = approvals.filter(({ id }) => !cards.has(id));
  const hadWaiting = [...cards.values()].some((card) => card.stage === Stage.WAITING);
  if (arrived.length && !hadWaiting) clearDecided();
  for (const card of cards.values()) {
    if (waiting.has(card.id)) continue;
    card.report(Stage.GONE, "It is no longer waiting: it was decided elsewhere, or the daemon was restarted. If it did not run, the agent must ask anew.");
  }
  for (const approval of arrived) {
    const card = new Card(approval);
    cards.set(approval.id, card);
    list.append(card.element);
  }
  showCount(approvals.length);
  if (linked) chooseLinkedCard();
}, 100);

on(["connected", "lagged", "approval_requested", "approval_resolved"], refresh);
on(["approval_resolved"], ({ id, decision, note }) => cards.get(id)?.decided(decision, note));
on(["tool_call_finished", "tool_call_error"], (call) => cards.get(call.approval_id)?.ended(call));
on(["connected"], () => cards.forEach((card) => card.reconnected()));
on(["signed-out"], () => cards.clear());
onView("approvals", () => {
  if (!view().params.has("approval") && !list.contains(document.activeElement)) clearDecided();
  refresh();
});

on(["approval_requested"], (/** @type {import("./request.js").Approval} */ { id, token, tool }) => {
  if (document.hasFocus() || window.Notification?.permission !== "granted") return;
  new Notification(`${token} asks for ${tool}`, { tag: id }).onclick = () => {
    window.focus();
    location.hash = `#approval=${id}`;
  };
});

part("#notify").hidden = window.Notification?.permission !== "default";
part("#notify").onclick = () => Notification.requestPermission().then(() => (part("#notify").hidden = true));
