// The address holds the view, as in #activity?search=.env, so that reload, Back and links all work.

import { announce, on, withQuery } from "./api.js";

export const PAGES = ["approvals", "changes", "activity", "jobs", "tools", "access", "authorize"];

export function view() {
  const [name, ...query] = location.hash.slice(1).split("?");
  const isPage = PAGES.includes(name);
  // Links from outside, such as #approval=ID, name no page.
  return { page: isPage ? name : PAGES[0], params: new URLSearchParams(isPage ? query.join("?") : name) };
}

/** @param {string} page @param {Record<string, string | null | undefined>} params */
export function address(page, params) {
  return withQuery(`#${page}`, params);
}

/** The present address with these parameters changed. @param {Record<string, string | null>} changes */
export function addressWith(changes) {
  const { page, params } = view();
  return address(page, { ...Object.fromEntries(params), ...changes });
}

/** The present address without the open call, which lies over the page and is no view of its own. */
export function pageAddress() {
  return addressWith({ call: null });
}

/** With `replaces`, Back skips the view that is left. @param {Record<string, string | null>} changes */
export function go(changes, replaces = false) {
  const next = addressWith(changes);
  if (next === location.hash) return;
  history[replaces ? "replaceState" : "pushState"](null, "", next);
  announce("navigated");
}

/**
 * Calls `load` when the page is opened, and when its parameters change. An open call is no change.
 * @param {string} page @param {() => unknown} load
 */
export function onView(page, load) {
  let loaded = "";
  on(["signed-out"], () => (loaded = ""));
  on(["view"], () => {
    const before = loaded;
    loaded = pageAddress();
    if (view().page === page && loaded !== before) load();
  });
}

let lastView = pageAddress();
on(["view"], () => {
  const before = lastView;
  lastView = pageAddress();
  if (lastView !== before) announce("left-view");
});

/** Keeps a form's named fields and the page's address alike. @param {string} page @param {HTMLFormElement} form */
export function bindForm(page, form) {
  const fields = /** @type {HTMLInputElement[]} */ ([...form.elements]).filter((field) => field.name);
  /** @type {HTMLInputElement | null} */
  let typedIn = null;
  form.onsubmit = (event) => event.preventDefault();
  for (const field of fields) {
    const isBox = field.type === "checkbox";
    const isText = ["text", "search"].includes(field.type);
    field.onblur = () => (typedIn = null);
    field.oninput = () => {
      // A word is one step for Back, and not one for each letter.
      const replaces = typedIn === field;
      typedIn = isText ? field : null;
      go({ [field.name]: isBox && !field.checked ? null : field.value }, replaces);
    };
    onView(page, () => {
      const value = view().params.get(field.name) ?? "";
      if (isBox) field.checked = value === field.value;
      else if (field.value !== value) field.value = value;
    });
  }
  addEventListener("popstate", () => (typedIn = null));
}
