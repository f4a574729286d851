// The daemon's policy: reading it, changing it, and what to know before auto mode is turned on.

import { announce, api, get, on } from "./api.js";
import { h, throttled } from "./dom.js";
import { confirm } from "./sheet.js";
import * as show from "./show.js";

/** @typedef {{permissions: string[], disabled: string[], paused: boolean, mode: "ask" | "auto", auto_warnings: string[]}} Policy */

/** @type {Promise<unknown>} */
let lastRequest = Promise.resolve();

/** One at a time, so that no reply overtakes another on a slow link. @param {() => Promise<Policy>} request */
function inTurn(request) {
  const turn = lastRequest.then(request).then((policy) => announce("policy", policy));
  lastRequest = turn.catch(() => {});
  return turn;
}

/** A list is replaced whole, so each change starts from the one before it. @param {(now: Policy) => Partial<Policy>} change */
export function changePolicy(change) {
  return inTurn(async () => api("PATCH", "v1/policy", change(await get("v1/policy"))));
}

/** For a change that rests on nothing, and must not wait. @param {Partial<Policy>} change */
export async function setPolicy(change) {
  announce("policy", await api("PATCH", "v1/policy", change));
}

export const refreshPolicy = throttled(() => inTurn(() => get("v1/policy")), 100);

on(["connected", "lagged", "policy_changed"], refreshPolicy);

/** @param {Policy} policy */
export function aboutAutoMode({ auto_warnings }) {
  return h("div", { className: "stack" },
    h("p", {}, "File changes and sandboxed commands run unasked. You can review them under Changes, and undo them."),
    h("p", {}, "These still ask: each new host, the full network, showing secrets, whatever cannot be undone, and all that acts outside the sandbox."),
    ...auto_warnings.map(show.warning));
}

/** Resolves with whether the person wants it. @param {string} title @param {string} reach */
export async function confirmAutoMode(title, reach) {
  const about = aboutAutoMode(await get("v1/policy"));
  return confirm(title, "Turn on auto mode", "primary", about, h("p", { className: "soft" }, `${reach} Waiting calls that it covers go on.`));
}
