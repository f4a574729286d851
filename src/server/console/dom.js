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
    if (!child) continue;
    const nodes = typeof child === "string" ? visible(child) : [child];
    for (const node of nodes) fragment.append(node);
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

/** If the element has the keyboard's focus, the one before it takes the focus, so that Tab goes on from there.
 * @param {HTMLElement} element */
export function remove(element) {
  const place = /** @type {HTMLElement | null} */ (element.previousElementSibling ?? element.parentElement);
  // A card with the focus counts as chosen, which only the person may do.
  const heir = place?.matches(".approval") ? element.parentElement : place;
  if (heir && element.contains(document.activeElement)) {
    heir.tabIndex = -1;
    heir.focus({ preventScroll: true });
  }
  element.remove();
}

/**
 * Makes `parent` show `items`. An element whose key stays is left alone, with its focus and its place.
 * @template Item
 * @param {Element} parent @param {Item[]} items @param {(item: Item) => string} keyOf @param {(item: Item) => HTMLElement} build
 */
export function showList(parent, items, keyOf, build) {
  const wanted = new Set(items.map(keyOf));
  const shown = new Map();
  for (const element of /** @type {HTMLElement[]} */ ([...parent.children])) {
    if (wanted.has(element.dataset.key ?? "")) shown.set(element.dataset.key, element);
    else remove(element);
  }
  let next = parent.firstElementChild;
  for (const item of items) {
    const element = shown.get(keyOf(item)) ?? build(item);
    element.dataset.key = keyOf(item);
    if (element === next) next = element.nextElementSibling;
    else parent.insertBefore(element, next);
  }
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
