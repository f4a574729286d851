// The keys for approvals. They act only on the card that has the focus, which only the person gives it.

import { isSteady } from "./buttons.js";
import { part } from "./dom.js";

const STEPS = { j: 1, k: -1 };
const DECISION_KEYS = ["y", "a", "n"];
/** A key decides only if no other follows within this time, since it may be the start of a word. */
const WORD_GAP_MS = 350;
/** Once the person is seen to be typing, no key counts until they have stopped for this long. */
const TYPING_PAUSE_MS = 1500;

/** @type {{key: string, timer: number} | null} */
let pending = null;
let typingUntil = 0;

/** @param {Element | null} from @param {number} step */
function chooseNext(from, step) {
  const cards = /** @type {HTMLElement[]} */ ([...part("#cards").children]);
  const start = cards.findIndex((card) => card === from);
  const ahead = step > 0 || start < 0 ? cards.slice(start + 1) : cards.slice(0, start).reverse();
  const next = ahead.find((card) => !card.matches(".decided"));
  next?.focus({ preventScroll: true });
  next?.scrollIntoView({ block: "nearest" });
}

/** @param {Element} element */
function isInSight(element) {
  const { x, y, width, height } = element.getBoundingClientRect();
  return element.contains(document.elementFromPoint(x + width / 2, y + height / 2));
}

/** @param {Element} card @param {string} key */
function decide(card, key) {
  const target = /** @type {HTMLElement | null} */ (card.querySelector(`[aria-keyshortcuts="${key}"]`));
  if (!target) return;
  if (!isInSight(target)) return target.scrollIntoView({ block: "center" });
  // The button refuses, and says why. It must not settle while the key waits.
  if (!isSteady(target)) return target.click();
  const timer = setTimeout(() => {
    pending = null;
    target.click();
  }, WORD_GAP_MS);
  pending = { key, timer };
}

/** Says whether a decision was about to be made. */
function cancelPending() {
  const wasPending = pending !== null;
  clearTimeout(pending?.timer);
  pending = null;
  return wasPending;
}

/** The person thinks that some field has the focus. */
function noteTyping() {
  typingUntil = performance.now() + TYPING_PAUSE_MS;
  const focused = /** @type {HTMLElement | null} */ (document.activeElement);
  if (focused?.closest(".approval")) focused.blur();
}

document.addEventListener("keydown", (event) => {
  const { key } = event;
  if (event.repeat || key === pending?.key) return;
  const wasPending = cancelPending();
  const isInField = /** @type {Element} */ (event.target).closest("input, textarea, select, dialog");
  const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
  const pressesButton = key === " " && event.target instanceof HTMLButtonElement;
  if (part("#approvals-page").hidden || isInField || hasModifier || pressesButton || key.length !== 1) return;
  const card = document.activeElement?.closest(".approval") ?? null;
  if (wasPending || performance.now() < typingUntil) noteTyping();
  else if (key === "j" || key === "k") chooseNext(card, STEPS[key]);
  else if (!DECISION_KEYS.includes(key)) noteTyping();
  else if (card) decide(card, key);
});
