// Loads the pages, and shows the one that the address names.

import "./access.js";
import "./approvals.js";
import "./authorize.js";
import "./call.js";
import "./calls.js";
import "./changes.js";
import "./chart.js";
import "./header.js";
import "./jobs.js";
import "./keys.js";
import "./tools.js";
import { announce, credentials, on, stayConnected } from "./api.js";
import { part } from "./dom.js";
import { pairFromLink } from "./session.js";
import { PAGES, view } from "./view.js";

let isFollowing = false;

async function route() {
  await pairFromLink();
  const isSignedIn = credentials() !== null;
  part("#sign-in").hidden = isSignedIn;
  for (const selector of ["main", "nav", "#controls", "#connection"]) part(selector).hidden = !isSignedIn;
  const current = view().page;
  part("#consent-waits").hidden = current !== "authorize";
  for (const page of PAGES) part(`#${page}-page`).hidden = page !== current;
  for (const link of part("nav").querySelectorAll("a")) {
    link.ariaCurrent = link.hash === `#${current}` ? "page" : null;
  }
  if (!isSignedIn) return;
  announce("view");
  if (!isFollowing) {
    isFollowing = true;
    stayConnected().finally(() => (isFollowing = false));
  }
}

on(["signed-in", "signed-out", "navigated"], route);
addEventListener("hashchange", route);
route();
