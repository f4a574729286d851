// The keys for approvals. They act only on the card that has the focus, which only the person gives it.

import { isSteady } from "./buttons.js";
import { part } from "./dom.js";

const STEPS = { j: 1, k: -1 };
const DECISION_KEYS = ["y", "a", "n"];
/** A key decides only if no other letter follows within this time, since it may be the start of a word. */
const WORD_GAP_MS = 350;

/** @type {{key: string, timer: number} | null} */
let pending = null;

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

/** The person is typing, and thinks that some field has the focus. */
function dropChoice() {
  clearTimeout(pending?.timer);
  pending = null;
  const focused = /** @type {HTMLElement | null} */ (document.activeElement);
  if (focused?.closest(".approval")) focused.blur();
}

document.addEventListener("keydown", (event) => {
  const { key } = event;
  const isInField = /** @type {Element} */ (event.target).closest("input, textarea, select, dialog");
  const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
  const pressesButton = key === " " && event.target instanceof HTMLButtonElement;
  if (part("#approvals-page").hidden || isInField || hasModifier || pressesButton || event.repeat || key.length !== 1) return;
  const card = document.activeElement?.closest(".approval") ?? null;
  if (key === "j" || key === "k") chooseNext(card, STEPS[key]);
  else if (!DECISION_KEYS.includes(key) || (pending && pending.key !== key)) dropChoice();
  else if (card && !pending) decide(card, key);
});
