// Building the page. Every string becomes a text node, so an agent's text can never be markup.

/** @typedef {Node | string | false | null | undefined} Child */

const HIDDEN = /([^\P{Cc}\n\t]|[\p{Cf}\p{Zl}\p{Zp}])/u;

/** Shows control, direction and invisible characters by their numbers. @param {string} text */
function visible(text) {
  return text.split(HIDDEN).map((part, index) => {
    if (index % 2 === 0) return part;
    const number = (part.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, "0");
    return h("span", { className: "hidden-character" }, part === "\r" ? "CR" : `U+${number}`);
  });
}

/** @param {Element} parent @param {Child[]} children */
export function fill(parent, ...children) {
  const fragment = new DocumentFragment();
  for (const child of children) {
    if (child) for (const node of typeof child === "string" ? visible(child) : [child]) fragment.append(node);
  }
  parent.replaceChildren(fragment);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Partial<HTMLElementTagNameMap[Tag]>} properties @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function h(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  fill(element, ...children);
  return element;
}

/** An element of index.html. @param {string} selector */
export function part(selector) {
  return /** @type {HTMLElement} */ (document.querySelector(selector));
}

let toastTimer = 0;

/** @param {unknown} message */
export function toast(message) {
  const element = part("#toast");
  fill(element, message instanceof Error ? message.message : String(message));
  // Showing it anew puts it above an open sheet.
  element.togglePopover(false);
  element.togglePopover(true);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.togglePopover(false), 6000);
}

/** @param {string} label @param {string} className @param {() => unknown} action @param {string} [key] */
export function button(label, className, action, key) {
  const element = h("button", { className, type: "button" }, label, key && h("kbd", { ariaHidden: "true" }, key));
  if (key) element.ariaKeyShortcuts = key;
  element.onclick = async () => {
    element.disabled = true;
    await Promise.resolve().then(action).catch(toast);
    element.disabled = false;
  };
  return element;
}

/** Opens the dialog. @param {string} title @param {Child[]} children */
export function sheet(title, ...children) {
  const dialog = /** @type {HTMLDialogElement} */ (part("#sheet"));
  const heading = h("h2", { id: "sheet-title", className: "grow" }, title);
  const close = button("Close", "quiet", () => dialog.close());
  fill(dialog, h("div", { className: "stack" }, h("div", { className: "row" }, heading, close), ...children));
  if (!dialog.open) dialog.showModal();
  close.focus();
  return dialog;
}

/** Runs `work` at once, and then at most every `gap` ms however often it is asked for. @param {() => Promise<void>} work @param {number} gap */
export function throttled(work, gap) {
  let isBusy = false;
  let isWanted = false;
  return async () => {
    isWanted = true;
    if (isBusy) return;
    isBusy = true;
    while (isWanted) {
      isWanted = false;
      await work().catch(toast);
      await new Promise((resolve) => setTimeout(resolve, gap));
    }
    isBusy = false;
  };
}
