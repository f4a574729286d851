// Signing in and out. A sign-out holds for every tab of the browser.

import { announce, api, credentials, keep, on, STORAGE_KEY } from "./api.js";
import { fill, part, toast } from "./dom.js";
import { view } from "./view.js";

const RETRY_MS = 3000;

const form = /** @type {HTMLFormElement} */ (part("#sign-in"));
const tabs = new BroadcastChannel("toolbooth");

/** @param {string} message */
function showSignedOut(message) {
  sessionStorage.removeItem(STORAGE_KEY);
  /** @type {HTMLDialogElement} */ (part("#sheet")).close();
  for (const element of document.querySelectorAll("[data-private]")) fill(element);
  fill(part("#signed-out"), message);
  document.title = "toolbooth";
  announce("signed-out");
}

/** @param {string} message */
function tellAllTabs(message) {
  if (credentials()) return;
  fill(part("#signed-out"), message);
  tabs.postMessage({ message });
}

/** Says whether the token is gone. @param {import("./api.js").Credentials} paired */
function revoke({ name, token }) {
  return api("DELETE", `v1/tokens/${name}`, undefined, token).then(() => true, (error) => error.status === 401);
}

async function signOut() {
  const old = credentials();
  keep(null);
  showSignedOut("You are signed out.");
  tabs.postMessage({ message: "You are signed out.", signsOut: true });
  if (!old?.name) return tellAllTabs("You are signed out. The token that you pasted is still valid.");
  while (!(await revoke(old))) {
    tellAllTabs(`You are signed out, but the daemon could not be told, so this browser's token is still valid. \
It is revoked when the daemon is back, if this tab stays open. Otherwise run: toolbooth token revoke ${old.name}`);
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
  tellAllTabs("You are signed out, and this browser's token is revoked.");
}

/** Trades the code in a link from `toolbooth console` for a token. */
export async function pairFromLink() {
  const code = view().params.get("pair");
  if (!code) return;
  history.replaceState(null, "", "#approvals");
  const paired = await api("POST", "v1/pairings/redeem", { code }, "").catch(toast);
  if (!paired) return;
  const old = credentials();
  keep({ token: paired.token, name: paired.name });
  if (old?.name) await revoke(old);
}

form.onsubmit = async (event) => {
  event.preventDefault();
  const token = String(new FormData(form).get("token")).trim();
  form.reset();
  if (!(await api("GET", "v1/policy", undefined, token).catch(toast))) return;
  keep({ token });
  announce("signed-in");
};

part("#sign-out").onclick = signOut;

on(["token-refused"], () => {
  keep(null);
  showSignedOut("This browser's token was revoked or has expired.");
});

tabs.onmessage = (/** @type {MessageEvent<{message: string, signsOut?: boolean}>} */ { data }) => {
  if (data.signsOut) {
    keep(null);
    showSignedOut(data.message);
  } else {
    fill(part("#signed-out"), data.message);
  }
};

// Another tab has paired, or has found the shared token refused.
addEventListener("storage", (event) => {
  if (event.key !== STORAGE_KEY) return;
  if (credentials()) announce("signed-in");
  else if (!part("main").hidden) showSignedOut("You are signed out.");
});
