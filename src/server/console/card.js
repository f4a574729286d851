// One waiting call. Once it is decided, its card stays where it is, and says what followed.

import { api } from "./api.js";
import { button, deliberateButton } from "./buttons.js";
import { fill, h, remove, toast } from "./dom.js";
import { describe } from "./request.js";
import * as show from "./show.js";
import { addressWith } from "./view.js";

/** A report of a later stage replaces that of an earlier one, in whichever order they arrive. */
export const Stage = { WAITING: 0, GONE: 1, DECIDED: 2, ENDED: 3 };

const DECISIONS = {
  approved: "Approved once.",
  granted: "Allowed by a grant or by auto mode.",
  denied: "Denied.",
  lapsed: "Lapsed.",
};

/** @param {HTMLButtonElement} element @param {string} key */
function withKey(element, key) {
  element.ariaKeyShortcuts = key;
  element.append(h("kbd", { ariaHidden: "true" }, key));
  return element;
}

export class Card {
  /** @param {import("./request.js").Approval} approval */
  constructor(approval) {
    const { id, tool, token, session, username, preview } = approval;
    const { title, details } = describe(approval);
    const who = [username && `for ${username}`, session && `in ${session}`].filter(Boolean).join(" ");
    this.id = id;
    this.stage = Stage.WAITING;
    this.isSending = false;
    this.isAllowed = false;
    this.reason = h("input", { placeholder: "Reason, if you deny", ariaLabel: "Reason for denying" });
    this.outcome = h("div", { className: "outcome row", role: "status" });
    this.foot = h("div", { className: "stack" }, ...this.controls(approval), this.outcome);
    this.element = h("article", { className: "card approval", id, tabIndex: 0, ariaLabel: `${token} asks: ${title}` },
      h("div", { className: "row" },
        h("p", { className: "grow" }, h("b", {}, token), " asks for ", h("code", {}, tool), " ", h("span", { className: "soft" }, who)),
        show.time(approval.requested)),
      h("p", { className: "summary" }, title),
      ...preview.warnings.map(show.warning),
      ...details,
      this.foot);
  }

  /** @param {import("./request.js").Approval} approval */
  controls({ id, suggested_grant, suggested_grant_covers, lasting_grant, lasting_grant_covers }) {
    const approve = deliberateButton("Approve once", "primary", () => this.send(`v1/approvals/${id}/approve`, {}));
    const deny = deliberateButton("Deny", "danger", () => this.send(`v1/approvals/${id}/deny`, { reason: this.reason.value }));
    const always = suggested_grant && deliberateButton("Always allow", "", () => this.send("v1/grants", suggested_grant));
    const lasting = lasting_grant && deliberateButton("Allow from now on", "", () => this.send("v1/grants", lasting_grant));
    const withReach = (/** @type {HTMLElement} */ grant, /** @type {string | undefined} */ covers) =>
      h("div", { className: "grant" }, grant, h("p", { className: "soft" }, covers));
    this.reason.onkeydown = (event) => {
      if (event.key === "Enter" && !event.isComposing) deny.click();
    };
    return [
      h("div", { className: "row" }, withKey(approve, "y"), this.reason, withKey(deny, "n")),
      always && withReach(withKey(always, "a"), suggested_grant_covers),
      lasting && withReach(lasting, lasting_grant_covers),
    ];
  }

  /** The daemon's event tells what came of a decision, to every tab alike. @param {string} path @param {object} body */
  async send(path, body) {
    if (this.stage !== Stage.WAITING) return;
    if (this.isSending) return toast("Your first choice is on its way, so this one was not sent.");
    this.isSending = true;
    const reply = await api("POST", path, body).finally(() => (this.isSending = false));
    if ("approved" in reply) this.decided(reply.approved ? "approved" : "denied", reply.note);
    else if (this.stage === Stage.WAITING) this.report(Stage.GONE, "The grant is made.");
    else if (!this.isAllowed) this.addToReport("Your grant was made all the same. Access lets you revoke it.");
  }

  /** An approval that has not been used does not outlast a restart. */
  reconnected() {
    if (this.stage !== Stage.DECIDED || !this.isAllowed) return;
    this.stage = Stage.GONE;
    this.report(Stage.DECIDED, "Allowed, before the connection was lost. If the daemon was restarted before it ran, the agent must ask anew.");
  }

  /** @param {string} words */
  addToReport(words) {
    this.outcome.firstElementChild?.append(" ", h("b", {}, words));
  }

  /** @param {keyof typeof DECISIONS} decision @param {string} note */
  decided(decision, note) {
    this.isAllowed = decision === "approved" || decision === "granted";
    this.report(Stage.DECIDED, h("b", {}, DECISIONS[decision]), ` ${note}`);
  }

  /** @param {import("./show.js").Call} call */
  ended(call) {
    if (!this.isAllowed || call.outcome === "approval_required") return;
    const link = h("a", { href: addressWith({ call: call.call_id }) }, "See the call.");
    const words = call.error ? `Allowed, but it did not go through: ${call.error}` : "Allowed, and it ran.";
    this.report(Stage.ENDED, show.outcome(call), ` ${words} `, link);
  }

  /** @param {number} stage @param {import("./dom.js").Child[]} words */
  report(stage, ...words) {
    if (stage <= this.stage) return;
    if (this.stage === Stage.WAITING) this.removeControls();
    this.stage = stage;
    fill(this.outcome, h("p", { className: "grow" }, ...words), button("Dismiss", "quiet", () => remove(this.element)));
  }

  /** The card keeps its height and the focus. A reason that is being typed stays, to catch the rest of the letters. */
  removeControls() {
    const isTyping = document.activeElement === this.reason;
    if (!isTyping && this.foot.contains(document.activeElement)) this.element.focus({ preventScroll: true });
    this.foot.style.minHeight = `${this.foot.getBoundingClientRect().height}px`;
    for (const control of this.foot.querySelectorAll("button, .grant")) control.remove();
    if (!isTyping) this.reason.parentElement?.remove();
    this.element.classList.add("decided");
  }
}
