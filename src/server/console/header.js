// The connection's state, and the switches that are on every page.

import { get, on } from "./api.js";
import { button, unsettle } from "./buttons.js";
import { fill, part, throttled, toast } from "./dom.js";
import { confirmAutoMode, setPolicy } from "./policy.js";

/** @type {import("./policy.js").Policy | undefined} */
let policy;
/** Names the tokens that run unasked whatever the switch says. Empty if there are none. */
let exceptions = "";

async function switchMode() {
  if (policy?.mode !== "auto") {
    const reach = `${exceptions} This switch is for every token with no mode of its own, until you turn it off or the daemon stops.`;
    if (await confirmAutoMode("Turn on auto mode?", reach)) await setPolicy({ mode: "auto" });
    return;
  }
  await setPolicy({ mode: "ask" });
  toast(`Calls ask again. Running jobs go on. After a restart, the settings' mode holds. ${exceptions}`);
}

const modeSwitch = Object.assign(button("Auto mode", "switch", switchMode), { role: "switch", ariaChecked: "false" });
const pause = button("Pause", "danger", () => setPolicy({ paused: !policy?.paused }));
fill(part("#controls"), modeSwitch, pause);

on(["policy"], (/** @type {import("./policy.js").Policy} */ next) => {
  const wasPaused = policy?.paused ?? false;
  policy = next;
  modeSwitch.ariaChecked = String(next.mode === "auto");
  part("#paused").hidden = !next.paused;
  if (next.paused === wasPaused) return;
  fill(pause, next.paused ? "Resume" : "Pause");
  // Pausing is never held back. Resuming is, or a second press would take the pause back.
  pause.className = next.paused ? "primary deliberate" : "danger";
  unsettle(pause);
});

on(["connected", "lagged", "access_changed"], throttled(async () => {
  /** @type {{tokens: import("./access.js").Token[]}} */
  const { tokens } = await get("v1/tokens");
  const names = tokens.filter(({ mode }) => mode === "auto").map(({ name }) => name);
  exceptions = names.length ? `In auto mode by their own setting: ${names.join(", ")}.` : "";
  modeSwitch.title = exceptions;
  fill(part("#auto-tokens"), exceptions);
}, 100));

on(["connected"], () => Object.assign(part("#connection"), { className: "live", textContent: "Live" }));
on(["disconnected"], () => Object.assign(part("#connection"), { className: "", textContent: "Reconnecting…" }));
