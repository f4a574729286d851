// The daemon's API. Paths are relative, so the console works below a proxy's prefix.

/**
 * @typedef {{kind: string, path?: string, host?: string, argv?: string[], cwd?: string, shell?: boolean, network?: string, description?: string}} Effect
 * @typedef {{summary: string, diff?: string, warnings: string[]}} Preview
 * @typedef {{id: string, tool: string, token: string, session?: string, username?: string, requested: string, arguments: Record<string, unknown>, effects: Effect[], preview: Preview, suggested_grant?: object, suggested_grant_covers?: string, lasting_grant?: object, lasting_grant_covers?: string}} Approval
 * @typedef {{path: string, media_kind: string, url: string}} Media
 * @typedef {{call_id: string, time: string, tool: string, token: string, session?: string, username?: string, via: string, outcome: string, decided_by: string, duration_ms: number, arguments: Record<string, unknown> | null}} Call
 * @typedef {{permissions: string[], disabled: string[], paused: boolean}} Policy
 */

const KEY = "toolbooth.token";

/** Tells of the daemon's events by their names, and of `connected`, `disconnected`, `signed-out` and `policy`. */
export const news = new EventTarget();

/** @param {string} name @param {unknown} [detail] */
export function announce(name, detail) {
  news.dispatchEvent(new CustomEvent(name, { detail }));
}

/** @param {string[]} names @param {(detail: any) => unknown} listener */
export function on(names, listener) {
  for (const name of names) news.addEventListener(name, (event) => listener(/** @type {CustomEvent} */ (event).detail));
}

/** `name` is set for a token that pairing made, which is this browser's alone. @returns {{token: string, name?: string} | null} */
export function credentials() {
  return JSON.parse(sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY) ?? "null");
}

/** A pasted token never expires, so it is kept only for this tab. @param {{token: string, name?: string} | null} next */
export function keep(next) {
  sessionStorage.removeItem(KEY);
  localStorage.removeItem(KEY);
  if (next) (next.name ? localStorage : sessionStorage).setItem(KEY, JSON.stringify(next));
}

/** @param {string} path @param {RequestInit} options */
async function send(path, options) {
  const token = credentials()?.token;
  const response = await fetch(path, { ...options, headers: { Authorization: `Bearer ${token}` } });
  if (response.ok) return response;
  if (response.status === 401 && !path.endsWith("/redeem") && token === credentials()?.token) announce("signed-out");
  const problem = await response.json().catch(() => ({ detail: `The daemon answered ${response.status}.` }));
  throw new Error(problem.detail);
}

/** @param {string} method @param {string} path @param {unknown} [body] @returns {Promise<any>} */
export async function api(method, path, body) {
  return (await send(path, { method, body: body === undefined ? undefined : JSON.stringify(body) })).json();
}

/** EventSource cannot send a token in a header, so the stream is read here. @param {AbortController} connection */
async function readEvents(connection) {
  const response = await send("v1/events", { signal: connection.signal });
  const reader = /** @type {ReadableStream} */ (response.body).pipeThrough(new TextDecoderStream()).getReader();
  announce("connected");
  for (let rest = ""; ; ) {
    // The daemon speaks every 15 s. A phone that slept gets no other sign of a dead connection.
    const watchdog = setTimeout(() => connection.abort(), 40_000);
    const { value, done } = await reader.read().finally(() => clearTimeout(watchdog));
    if (done) return;
    const lines = (rest + value).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines.filter((line) => line.startsWith("data:"))) {
      const event = JSON.parse(line.slice(5));
      announce(event.type, event);
    }
  }
}

export async function stayConnected() {
  while (credentials()) {
    const connection = new AbortController();
    news.addEventListener("signed-out", () => connection.abort(), { signal: connection.signal });
    await readEvents(connection).catch(() => {});
    connection.abort();
    announce("disconnected");
    await new Promise((resolve) => setTimeout(resolve, 1000));
  }
}
