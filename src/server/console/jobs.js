// The commands that agents have left running: their output, their ports, and a stop.

import { api, every, get, on } from "./api.js";
import { button, deliberateButton, labelled } from "./buttons.js";
import { fill, h, part, showList, throttled } from "./dom.js";
import * as show from "./show.js";
import { onView, view } from "./view.js";

/**
 * @typedef {{job_id: string, token: string, session: string | null, command: string, network: string, started: string,
 *   running: boolean, exit_code: number | null, timed_out: boolean, ports: number[]}} Job
 */

const LOOK_EVERY_MS = 2000;

const list = part("#job-list");
/** How to bring each job's card up to date. @type {WeakMap<Element, (job: Job) => Promise<void>>} */
const updaters = new WeakMap();

/** @param {Job} job */
function state({ running, exit_code, timed_out }) {
  if (running) return show.badge("running", "waiting");
  if (timed_out) return show.badge("timed out", "bad");
  if (exit_code === null) return show.badge("stopped", "plain");
  return show.badge(`exit ${exit_code}`, exit_code ? "bad" : "good");
}

/** @param {string} id @param {number} port */
function portButton(id, port) {
  const place = h("span", {});
  const forward = async () => {
    const { url } = await api("POST", `v1/jobs/${id}/ports/${port}`);
    const link = h("a", { href: url, target: "_blank", rel: "noopener noreferrer" }, url);
    fill(place, `Port ${port}: `, link, h("span", { className: "soft" }, " on the daemon's machine"));
    link.focus();
  };
  fill(place, button(`Open port ${port}`, "", forward));
  return place;
}

/** Follows the end of the output, unless the person has scrolled up or selected some of it.
 * @param {HTMLElement} pre @param {string} text */
function showOutput(pre, text) {
  const selection = getSelection();
  if (selection?.type === "Range" && pre.contains(selection.anchorNode)) return;
  const isAtEnd = pre.scrollTop + pre.clientHeight >= pre.scrollHeight - 4;
  fill(pre, show.withoutColours(text) || "Nothing yet.");
  if (isAtEnd) pre.scrollTop = pre.scrollHeight;
}

/** @param {Job} first */
function card({ job_id: id, token, session, command, network, started }) {
  const badge = h("span", {});
  const ports = h("div", { className: "row" });
  const output = show.value("");
  const details = h("details", { ontoggle: () => refresh() }, h("summary", {}, "Output"), output);
  const stopJob = () => api("DELETE", `v1/jobs/${id}`).then(refresh);
  const stop = labelled(deliberateButton("Stop", "danger", stopJob), `Stop ${command}`);
  const who = [session && `in ${session}`, network !== "none" && `with network ${network}`].filter(Boolean).join(", ");
  const element = h("article", { className: "card job", ariaLabel: command },
    h("div", { className: "row" },
      h("p", { className: "grow" }, h("b", {}, token), " ", h("span", { className: "soft" }, who), " ", show.time(started)),
      badge,
      stop),
    show.value(command),
    ports,
    details);
  updaters.set(element, async (job) => {
    fill(badge, state(job));
    stop.classList.toggle("spent", !job.running);
    showList(ports, job.ports, String, (port) => portButton(id, port));
    if (!details.open) return;
    const { screen, stdout, stderr } = await get(`v1/jobs/${id}`);
    showOutput(output, screen ?? [stdout, stderr].filter(Boolean).join("\n"));
  });
  return element;
}

/** @type {() => Promise<void>} */
const refresh = throttled(async () => {
  if (view().page !== "jobs") return;
  /** @type {{jobs: Job[]}} */
  const { jobs } = await get("v1/jobs");
  // Running jobs come first when the page is opened. After that, each card keeps its place.
  const places = [...list.children].map((element) => /** @type {HTMLElement} */ (element).dataset.key);
  const rank = (/** @type {Job} */ job) => {
    const place = places.indexOf(job.job_id);
    if (place >= 0) return place;
    return job.running ? places.length : places.length + 1;
  };
  jobs.sort((one, other) => rank(one) - rank(other));
  showList(list, jobs, (job) => job.job_id, card);
  part("#no-jobs").hidden = jobs.some((job) => job.running);
  await Promise.all(jobs.map((job, index) => updaters.get(list.children[index])?.(job)));
}, 300);

onView("jobs", () => {
  fill(list);
  refresh();
});
on(["connected", "tool_call_finished", "job_ended"], refresh);
every(LOOK_EVERY_MS, refresh);
