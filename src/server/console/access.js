// Grants and tokens.

import { api, credentials, on } from "./api.js";
import { button, fill, h, part, sheet, throttled } from "./dom.js";

/**
 * @typedef {{id: string, covers: string, expires: string | null, lasting: boolean, from_settings: boolean}} Grant
 * @typedef {{name: string, role: string, permissions: string[], interactive: boolean, root: string | null, allowed_tools: string[] | null, disallowed_tools: string[], expires: string | null}} Token
 */

/** @param {string | null} expires */
const until = (expires) => expires && `until ${new Date(expires).toLocaleString()}`;

/** @param {string} title @param {unknown[]} notes @param {(() => unknown) | false} revoke */
function item(title, notes, revoke) {
  return h("div", { className: "item" },
    h("div", { className: "grow" }, h("b", {}, title), h("p", { className: "soft" }, notes.filter(Boolean).join(" · "))),
    revoke && Object.assign(button("Revoke", "danger", revoke), { ariaLabel: `Revoke ${title}` }));
}

/** @param {Grant} grant */
function grantRow(grant) {
  const kept = grant.from_settings ? "from the settings, so it is back after a restart" : "until it is revoked";
  const lasts = until(grant.expires) ?? (grant.lasting ? kept : "until the daemon stops");
  return item(grant.covers, [lasts], () => api("DELETE", `v1/grants/${grant.id}`).then(refresh));
}

/** @param {Token} token */
function tokenRow({ name, role, permissions, interactive, root, allowed_tools, disallowed_tools, expires }) {
  const notes = [
    name === credentials()?.name && "this browser",
    role,
    permissions.join(", ") || "no permissions",
    interactive && role === "agent" && "runs most tools unasked",
    root && `inside ${root}`,
    allowed_tools && `only ${allowed_tools.join(", ")}`,
    disallowed_tools.length && `not ${disallowed_tools.join(", ")}`,
    until(expires),
  ];
  const confirm = () => {
    const revoke = () => api("DELETE", `v1/tokens/${encodeURIComponent(name)}`).then(() => dialog.close()).then(refresh);
    const dialog = sheet(`Revoke ${name}?`, h("p", {}, "Its calls, streams and jobs end at once. This cannot be taken back."), button("Revoke it", "danger", revoke));
  };
  return item(name, notes, name !== "operator" && confirm);
}

/** @type {() => Promise<void>} */
const refresh = throttled(async () => {
  /** @type {[{grants: Grant[]}, {tokens: Token[]}]} */
  const [{ grants }, { tokens }] = await Promise.all([api("GET", "v1/grants"), api("GET", "v1/tokens")]);
  fill(part("#access-page"),
    h("div", { className: "card" }, h("h2", {}, "Grants"), ...grants.map(grantRow),
      !grants.length && h("p", { className: "soft" }, "None. “Always allow” and “toolbooth grant” make them.")),
    h("div", { className: "card" }, h("h2", {}, "Tokens"), ...tokens.map(tokenRow),
      h("p", { className: "soft" }, "“toolbooth token create” makes one for each frontend.")));
}, 100);

on(["connected", "opened-access", "decided"], refresh);
