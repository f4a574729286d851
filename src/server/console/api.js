// The daemon's API. Paths are relative, so the console works below a proxy's prefix.

/** @typedef {{token: string, name?: string}} Credentials `name` is set for a token that pairing made. */

export const STORAGE_KEY = "toolbooth.token";
const RETRY_MS = 1000;
/** The daemon speaks every 15 s. A phone that slept gets no other sign of a dead connection. */
const SILENCE_MS = 40_000;

/** Tells of the daemon's events by their names, and of the console's own, such as `connected`. */
const events = new EventTarget();

/** @param {string} name @param {unknown} [detail] */
export function announce(name, detail) {
  events.dispatchEvent(new CustomEvent(name, { detail }));
}

/** @param {string[]} names @param {(detail: any) => unknown} listener */
export function on(names, listener) {
  for (const name of names) {
    events.addEventListener(name, (event) => listener(/** @type {CustomEvent} */ (event).detail));
  }
}

/** @returns {Credentials | null} */
export function credentials() {
  return JSON.parse(sessionStorage.getItem(STORAGE_KEY) ?? localStorage.getItem(STORAGE_KEY) ?? "null");
}

/** A pasted token never expires, so it is kept only for this tab. @param {Credentials | null} next */
export function keep(next) {
  sessionStorage.removeItem(STORAGE_KEY);
  localStorage.removeItem(STORAGE_KEY);
  if (!next) return;
  const storage = next.name ? localStorage : sessionStorage;
  storage.setItem(STORAGE_KEY, JSON.stringify(next));
}

export class ApiError extends Error {
  /** @param {number} status 0 if no reply came. @param {string} detail */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

/** @param {string} path @param {RequestInit} options @param {string | undefined} token */
async function send(path, options, token) {
  // An undo can outlast the usual wait.
  const headers = { Authorization: `Bearer ${token}`, ...(path === "v1/undo" && { Prefer: "wait=3600" }) };
  const response = await fetch(path, { ...options, headers }).catch(() => {
    throw new ApiError(0, "The daemon cannot be reached.");
  });
  if (response.ok) return response;
  if (response.status === 401 && token && token === credentials()?.token) announce("token-refused");
  const problem = await response.json().catch(() => ({ detail: `The daemon answered ${response.status}.` }));
  throw new ApiError(response.status, problem.detail);
}

/** @param {string} method @param {string} path @param {unknown} [body] @returns {Promise<any>} */
export async function api(method, path, body, token = credentials()?.token) {
  const text = body === undefined ? undefined : JSON.stringify(body);
  const response = await send(path, { method, body: text }, token);
  return response.json();
}

/** Leaves out the parameters that have no value. @param {string} path @param {Record<string, unknown>} params */
export function withQuery(path, params) {
  const given = Object.entries(params).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

/** @param {string} path @param {Record<string, unknown>} [params] */
export function get(path, params = {}) {
  return api("GET", withQuery(path, params));
}

/** EventSource cannot send a token in a header, so the stream is read here. @param {AbortController} connection */
async function readEvents(connection) {
  const response = await send("v1/events", { signal: connection.signal }, credentials()?.token);
  const reader = /** @type {ReadableStream} */ (response.body).pipeThrough(new TextDecoderStream()).getReader();
  announce("connected");
  let rest = "";
  for (;;) {
    const watchdog = setTimeout(() => connection.abort(), SILENCE_MS);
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
    events.addEventListener("signed-out", () => connection.abort(), { signal: connection.signal });
    await readEvents(connection).catch(() => {});
    connection.abort();
    announce("disconnected");
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}

/** Runs `work` every `gap` ms, while the daemon is there and the tab can be seen. @param {number} gap @param {() => unknown} work */
export function every(gap, work) {
  let isConnected = false;
  on(["connected"], () => (isConnected = true));
  on(["disconnected"], () => (isConnected = false));
  setInterval(() => {
    if (isConnected && !document.hidden) work();
  }, gap);
}
