// Buttons that act once, and only when they were aimed at.

import { h, toast } from "./dom.js";

/** A click or a key that comes sooner after a button appeared or moved was meant for something else. */
const SETTLE_MS = 600;
const LOOK_EVERY_MS = 100;

/** Where each deliberate button is on the screen, and since when. @type {WeakMap<Element, {place: string, since: number}>} */
const places = new WeakMap();

/** Empty while the element cannot be seen. @param {Element} element */
function placeOf(element) {
  const { x, y, width } = element.getBoundingClientRect();
  const isCovered = document.querySelector("dialog[open]")?.contains(element) === false;
  return document.hidden || isCovered || !width ? "" : `${Math.round(x)},${Math.round(y)}`;
}

/** Whether the element has stood still for a moment. Any move counts, be it by a new card, a banner or a scroll.
 * @param {Element} element */
export function isSteady(element) {
  const place = placeOf(element);
  if (!place || places.get(element)?.place !== place) places.set(element, { place, since: performance.now() });
  const hasSettled = performance.now() - (places.get(element)?.since ?? Infinity) >= SETTLE_MS;
  element.ariaDisabled = hasSettled ? null : "true";
  return hasSettled;
}

/** For a button that has got another meaning. @param {Element} element */
export function unsettle(element) {
  places.delete(element);
  element.ariaDisabled = element.matches(".deliberate") ? "true" : null;
}

/** The button is not disabled while it works, which would take the keyboard's focus away.
 * @param {string} label @param {string} className @param {() => unknown} action */
export function button(label, className, action) {
  const element = h("button", { className, type: "button" }, label);
  element.onclick = async () => {
    if (element.ariaBusy) return;
    if (element.matches(".deliberate") && !isSteady(element)) {
      return toast("That had only just appeared or moved, so nothing was done. Look, then choose again.");
    }
    element.ariaBusy = "true";
    await Promise.resolve().then(action).catch(toast);
    element.ariaBusy = null;
  };
  return element;
}

/** For what is hard to take back. It acts only once it has stood still for a moment.
 * @param {string} label @param {string} className @param {() => unknown} action */
export function deliberateButton(label, className, action) {
  const element = button(label, `${className} deliberate`, action);
  unsettle(element);
  return element;
}

/** @param {HTMLButtonElement} element @param {string} ariaLabel */
export function labelled(element, ariaLabel) {
  return Object.assign(element, { ariaLabel });
}

const deliberateButtons = () => document.querySelectorAll(".deliberate");
setInterval(() => deliberateButtons().forEach(isSteady), LOOK_EVERY_MS);
addEventListener("scroll", () => deliberateButtons().forEach(isSteady), { capture: true });
// The click that brings the window to the front is aimed at the window.
addEventListener("focus", () => deliberateButtons().forEach(unsettle));

// The second click of a double click would land on whatever the first one brought.
addEventListener("click", (event) => {
  if (event.detail < 2) return;
  const target = /** @type {Element} */ (event.target);
  if (!target.closest("button, a, summary, label.check, [type=checkbox]")) return;
  event.preventDefault();
  event.stopPropagation();
}, { capture: true });

// A key that is held down would press a button again as soon as that has settled.
addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !event.repeat || event.target instanceof HTMLTextAreaElement) return;
  event.preventDefault();
  event.stopPropagation();
}, { capture: true });
