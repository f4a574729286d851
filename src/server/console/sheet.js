// The one dialog.

import { button, deliberateButton } from "./buttons.js";
import { fill, h, part } from "./dom.js";

/** @typedef {import("./dom.js").Child} Child */

export const dialog = /** @type {HTMLDialogElement} */ (part("#sheet"));

/** @param {string} title @param {Child[]} children */
export function sheet(title, ...children) {
  const heading = h("h2", { id: "sheet-title", className: "grow" }, title);
  const close = button("Close", "quiet", () => dialog.close());
  fill(dialog, h("div", { className: "stack" }, h("div", { className: "row" }, heading, close), ...children));
  if (!dialog.open) dialog.showModal();
  close.focus();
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
