// The operator's consent to an OAuth client. The page's address holds the client's request.

import { api, get } from "./api.js";
import { button, deliberateButton } from "./buttons.js";
import { fill, h, part } from "./dom.js";
import * as show from "./show.js";
import { requestOf, scopeFields } from "./token-form.js";
import { onView, pageAddress, view } from "./view.js";

/** @typedef {{client_name: string, redirect_uri: string, permissions: string[]}} Prompt */

/** The address names the token, since a client can call itself anything. @param {string} host @param {string[]} taken */
function freeName(host, taken) {
  const base = /^[a-z]/.test(host) ? host.replace(/[^a-z0-9.-]/g, "-").slice(0, 56) : "mcp-client";
  let name = base;
  for (let number = 2; taken.includes(name); number += 1) name = `${base}-${number}`;
  return name;
}

/** @param {Record<string, string>} request */
async function consentForm(request) {
  /** @type {[Prompt, {tokens: {name: string}[]}]} */
  const [prompt, { tokens }] = await Promise.all([get("v1/consents/prompt", request), get("v1/tokens")]);
  const redirect = new URL(prompt.redirect_uri);
  const who = redirect.protocol === "https:" ? redirect.host : "a program on this computer";
  const problem = h("div", { role: "alert" });
  const decide = (/** @type {object | undefined} */ token) =>
    api("POST", "v1/consents", { request, token }).then(
      // Back must not lead to a second consent.
      ({ redirect_to }) => location.replace(redirect_to),
      (error) => fill(problem, show.warning(error.message)));
  const allow = () => form.reportValidity() && decide(requestOf(new FormData(form)));
  /** @type {HTMLFormElement} */
  const form = h("form", { className: "card stack" },
    h("h2", {}, `Give ${who} tools on this machine?`),
    show.facts([["It calls itself", prompt.client_name || "nothing"], ["The token goes to", prompt.redirect_uri]]),
    show.warning("Allow only a connection that you have just started yourself. Anyone can send you this link, under any name."),
    ...(await scopeFields(freeName(redirect.hostname, tokens.map(({ name }) => name)), prompt.permissions)),
    h("p", { className: "soft" }, "It gets an agent's token, which cannot approve anything. You can revoke it under Access."),
    problem,
    h("div", { className: "row" }, deliberateButton("Allow", "primary", allow), button("Deny", "danger", () => decide(undefined))));
  form.onsubmit = (event) => event.preventDefault();
  return form;
}

onView("authorize", async () => {
  const page = part("#authorize-page");
  const asked = pageAddress();
  fill(page);
  const content = await consentForm(Object.fromEntries(view().params)).catch((error) => show.warning(error.message));
  if (asked === pageAddress()) fill(page, content);
});
