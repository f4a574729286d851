// Signing in, the pages, and the switches in the header.

import "./access.js";
import "./approvals.js";
import "./calls.js";
import "./chart.js";
import "./tools.js";
import { announce, api, credentials, keep, on, stayConnected } from "./api.js";
import { fill, part, toast } from "./dom.js";

const PAGES = ["activity", "tools", "access"];
const signIn = /** @type {HTMLFormElement} */ (part("#sign-in"));
let isFollowing = false;

/** Ends the token that pairing made for this browser. */
async function giveUpToken() {
  const name = credentials()?.name;
  if (name) await api("DELETE", `v1/tokens/${name}`).catch(() => {});
}

async function route() {
  const code = new URLSearchParams(location.hash.slice(1)).get("pair");
  if (code) {
    history.replaceState(null, "", "#activity");
    const paired = await api("POST", "v1/pairings/redeem", { code }).catch(toast);
    if (paired) {
      await giveUpToken();
      keep({ token: paired.token, name: paired.name });
    }
  }
  const isSignedIn = credentials() !== null;
  signIn.hidden = isSignedIn;
  for (const selector of ["main", "nav", "#controls", "#connection"]) part(selector).hidden = !isSignedIn;
  const current = PAGES.find((page) => location.hash === `#${page}`) ?? PAGES[0];
  for (const page of PAGES) {
    part(`#${page}-page`).hidden = page !== current;
    part(`nav [href="#${page}"]`).ariaCurrent = page === current ? "page" : null;
  }
  if (!isSignedIn) return;
  announce(`opened-${current}`);
  if (!isFollowing) {
    isFollowing = true;
    stayConnected().finally(() => (isFollowing = false));
  }
}

signIn.onsubmit = async (event) => {
  event.preventDefault();
  keep({ token: String(new FormData(signIn).get("token")).trim() });
  signIn.reset();
  await api("GET", "v1/policy").catch((error) => {
    keep(null);
    toast(error);
  });
  route();
};

on(["signed-out"], () => {
  keep(null);
  route();
});
part("#sign-out").onclick = () => giveUpToken().then(() => announce("signed-out"));

on(["connected"], () => Object.assign(part("#connection"), { className: "live", textContent: "Live" }));
on(["disconnected"], () => Object.assign(part("#connection"), { className: "", textContent: "Reconnecting…" }));

on(["policy"], (/** @type {import("./api.js").Policy} */ { paused }) => {
  part("#paused").hidden = !paused;
  fill(part("#pause"), paused ? "Resume" : "Pause");
  part("#pause").className = paused ? "primary" : "danger";
});
part("#pause").onclick = () => api("PATCH", "v1/policy", { paused: part("#paused").hidden }).then((policy) => announce("policy", policy), toast);

// No event tells of a pause from elsewhere, or of the chart's minutes passing.
const isLive = () => part("#connection").className === "live" && !document.hidden;
setInterval(() => isLive() && api("GET", "v1/policy").then((policy) => announce("policy", policy), () => {}), 5000);
setInterval(() => isLive() && announce("minute"), 60_000);

part("#notify").hidden = window.Notification?.permission !== "default";
part("#notify").onclick = () => Notification.requestPermission().then(() => (part("#notify").hidden = true));

addEventListener("hashchange", route);
route();
