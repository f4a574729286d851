// The one dialog.

import { on } from "./api.js";
import { button, deliberateButton } from "./buttons.js";
import { fill, h, part } from "./dom.js";

/** @typedef {import("./dom.js").Child} Child */

export const dialog = /** @type {HTMLDialogElement} */ (part("#sheet"));

/** Grows whenever the person has moved on from what they had asked to see. */
let turn = 0;

/** For a sheet that waits for a reply. Gives a function that says whether the sheet is still wanted. */
export function reserveSheet() {
  const own = ++turn;
  return () => own === turn;
}

dialog.addEventListener("close", () => {
  if (!dialog.open) turn += 1;
});
on(["left-view"], () => {
  turn += 1;
  dialog.close();
});

/** @param {string} title @param {Child[]} children */
export function sheet(title, ...children) {
  turn += 1;
  const heading = h("h2", { id: "sheet-title", className: "grow", tabIndex: -1 }, title);
  const close = button("Close", "quiet", () => dialog.close());
  fill(dialog, h("div", { className: "stack" }, h("div", { className: "row" }, heading, close), ...children));
  if (!dialog.open) dialog.showModal();
  // The focus goes to the heading and not to a button, which a second Enter would press.
  heading.focus();
}

/** Resolves with whether the person went on. @param {string} title @param {string} label @param {string} tone @param {Child[]} children */
export function confirm(title, label, tone, ...children) {
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(false), { once: true });
    const goOn = deliberateButton(label, tone, () => {
      resolve(true);
      dialog.close();
    });
    sheet(title, ...children, h("div", { className: "row" }, goOn));
  });
}
