// Tokens and grants.

import { api, credentials, every, get, on } from "./api.js";
import { button, deliberateButton, labelled } from "./buttons.js";
import { h, part, showList, throttled, toast } from "./dom.js";
import { newToken } from "./new-token.js";
import { confirmAutoMode } from "./policy.js";
import { confirm } from "./sheet.js";
import { modeChoice } from "./token-form.js";
import { onView, view } from "./view.js";

/**
 * @typedef {{id: string, covers: string, expires: string | null, lasting: boolean, from_settings: boolean}} Grant
 * @typedef {{name: string, role: string, permissions: string[], interactive: boolean, root: string | null, created: string,
 *   allowed_tools: string[] | null, disallowed_tools: string[], expires: string | null, mode: "ask" | "auto" | null,
 *   pane: boolean, per_user: boolean}} Token
 */

/** @param {string | null} expires */
const until = (expires) => expires && `until ${new Date(expires).toLocaleString()}`;

/** @param {string} title @param {unknown[]} notes @param {import("./dom.js").Child[]} controls */
function item(title, notes, ...controls) {
  return h("div", { className: "item wraps" },
    h("div", { className: "grow" }, h("b", {}, title), h("p", { className: "soft" }, notes.filter(Boolean).join(" · "))),
    ...controls);
}

/** @param {Grant} grant */
function grantRow(grant) {
  const kept = grant.from_settings ? "from the settings, so it is back after a restart" : "until it is revoked";
  const lasts = until(grant.expires) ?? (grant.lasting ? kept : "until the daemon stops");
  const revoke = deliberateButton("Revoke", "danger", () => api("DELETE", `v1/grants/${grant.id}`).then(refresh));
  // The rule comes first, and then sentences that start with "It".
  const [rule, ...consequences] = grant.covers.split(/(?<=\.) (?=It |In the workspace)/);
  return item(rule, [consequences.join(" "), lasts], labelled(revoke, `Revoke ${grant.covers}`));
}

/** @param {Token} token */
function modeSwitch({ name, mode }) {
  const select = modeChoice(`Mode of ${name}`);
  select.value = mode ?? "";
  const change = async (/** @type {string} */ wanted) => {
    const daemonMode = (await get("v1/policy")).mode;
    const becomesAuto = (wanted || daemonMode) === "auto" && (mode ?? daemonMode) !== "auto";
    if (wanted === "auto" || becomesAuto) {
      const reach = wanted ? "It outlasts a restart." : "That is the daemon's mode.";
      if (!(await confirmAutoMode(`Turn on auto mode for ${name}?`, reach))) return;
    }
    await api("PATCH", `v1/tokens/${encodeURIComponent(name)}`, { mode: wanted || null });
    await refresh();
  };
  select.onchange = () => {
    const wanted = select.value;
    // The row is made anew once the daemon has the change.
    select.value = mode ?? "";
    change(wanted).catch(toast);
  };
  return select;
}

/** @param {string} name */
async function revokeToken(name) {
  const consequence = h("p", {}, "Its calls, streams and jobs end at once. This cannot be taken back.");
  if (!(await confirm(`Revoke ${name}?`, "Revoke it", "danger", consequence))) return;
  await api("DELETE", `v1/tokens/${encodeURIComponent(name)}`);
  await refresh();
}

/** @param {Token} token */
function tokenRow(token) {
  const { name, role, permissions, interactive, root, allowed_tools, disallowed_tools, expires } = token;
  const notes = [
    name === credentials()?.name && "this browser",
    role,
    permissions.join(", ") || "no permissions",
    interactive && role === "agent" && "runs most tools unasked",
    token.pane && "Open WebUI's sidebar and shell act unasked",
    token.per_user && "a folder for each user",
    root && `inside ${root}`,
    allowed_tools && `only ${allowed_tools.join(", ")}`,
    disallowed_tools.length && `not ${disallowed_tools.join(", ")}`,
    until(expires),
  ];
  return item(name, notes,
    role === "agent" && modeSwitch(token),
    name !== "operator" && labelled(button("Revoke…", "danger", () => revokeToken(name)), `Revoke ${name}`));
}

/** @type {() => Promise<void>} */
const refresh = throttled(async () => {
  if (view().page !== "access") return;
  /** @type {[{grants: Grant[]}, {tokens: Token[]}]} */
  const [{ grants }, { tokens }] = await Promise.all([get("v1/grants"), get("v1/tokens")]);
  showList(part("#tokens"), tokens, (token) => JSON.stringify(token), tokenRow);
  showList(part("#grants"), grants, (grant) => grant.id + grant.covers, grantRow);
  part("#no-grants").hidden = grants.length > 0;
}, 100);

onView("access", refresh);
on(["connected", "lagged", "access_changed"], refresh);
// No event tells of an expiry.
every(30_000, refresh);
part("#new-token").onclick = () => newToken().catch(toast);
