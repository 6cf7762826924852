// The public HTTP API, with the key that the user gave. Addresses are relative, to work behind a prefix.

import { h } from "./dom.js";

const KEY = "taskhand.key";
const TENANT = "taskhand.tenant";
const RECONNECT_MS = 2000;

export const key = {
  get: () => sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY),
  set: (value, remember) => (remember ? localStorage : sessionStorage).setItem(KEY, value),
  forget: () => [sessionStorage, localStorage].forEach((storage) => storage.removeItem(KEY)),
};

/** The tenant that the operator acts as, in this tab. */
export const acting = {
  get: () => sessionStorage.getItem(TENANT),
  set: (name) => (name ? sessionStorage.setItem(TENANT, name) : sessionStorage.removeItem(TENANT)),
};

/** The API's word on who is asking, read before any view is drawn. */
export const me = { tenant: null, scopes: [] };
export const isAdmin = () => me.scopes.includes("admin");

/** path`jobs/${id}` escapes what it is given. */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

export function queryString(query = {}) {
  const pairs = Object.entries(query).flatMap(([name, value]) => [value].flat().map((one) => [name, one]));
  const text = String(new URLSearchParams(pairs.filter(([, value]) => value != null && value !== "")));
  return text && `?${text}`;
}

/** Whole numbers too large for JavaScript, such as ids, keep their digits. */
export function parseJson(text) {
  if (!/\d{16}/.test(text)) return JSON.parse(text);
  const isRounded = (value, source) => /^-?\d+$/.test(source) && !Number.isSafeInteger(value);
  return JSON.parse(text, (_, value, { source } = {}) =>
    isRounded(value, source) ? JSON.rawJSON(source) : value,
  );
}

function signed(headers) {
  const authorization = key.get() && { Authorization: `Bearer ${key.get()}` };
  const tenant = acting.get() && { "Taskhand-Tenant": acting.get() };
  return { ...authorization, ...tenant, ...headers };
}

/** The response, or an Error with the problem's members, such as `status`, `code` and `errors`. */
export async function request(route, { query, headers, send = fetch, ...options } = {}) {
  let response;
  try {
    response = await send(`v1/${route}${queryString(query)}`, { ...options, headers: signed(headers) });
  } catch (cause) {
    throw new Error("The API does not answer. Is taskhand running?", { cause });
  }
  if (response.ok) return response;
  const { status } = response;
  const { detail = `The API answered ${status}.`, ...problem } = await response.json().catch(() => ({}));
  if (status === 401) dispatchEvent(new CustomEvent("unauthorized", { detail }));
  if (acting.get() && problem.code === "unknown_tenant") dispatchEvent(new CustomEvent("tenantgone", { detail }));
  throw Object.assign(new Error(detail), problem, { status });
}

const json = async (pending) => parseJson(await (await pending).text());

export const get = (route, query) => json(request(route, { query }));

/** As `get`, with `missing` in place of what is not there. */
export const getOr = (route, missing) =>
  get(route).catch((error) => (error.status === 404 ? missing : Promise.reject(error)));

/** A PUT, PATCH or DELETE, which is safe to repeat as it is. */
export const change = (method, route, value) => request(route, { method, body: JSON.stringify(value) });

/** A plain link could not send the key. Chromium keeps a large blob on disk. */
export async function download(route, name, query) {
  const url = URL.createObjectURL(await (await request(route, { query })).blob());
  h("a", { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}

/** By route, the last request if its answer never came: it may have been carried out all the same. */
const unanswered = new Map();

/** Sent again after a lost answer, the same content has the same Idempotency-Key, and so runs once. */
async function postOnce(route, content, options) {
  if (unanswered.get(route)?.content !== content)
    unanswered.set(route, { content, id: crypto.getRandomValues(new Uint32Array(4)).join("-") });
  const headers = { "Idempotency-Key": unanswered.get(route).id };
  const answer = await json(request(route, { method: "POST", headers, ...options }));
  unanswered.delete(route);
  return answer;
}

export function post(route, value, query) {
  const body = JSON.stringify(value);
  return postOnce(route, `${queryString(query)} ${body}`, { query, body });
}

/** POST a file. `onProgress` is told the share that is sent, and `signal` stops it. A repeat has the same `identity`. */
export async function upload(route, file, query, { signal, onProgress, identity = query }) {
  const content = [queryString(identity), file.name, file.size, file.lastModified].join(" ");
  const send = (url, { headers }) => sendFile(url, headers, file, signal, onProgress);
  try {
    return await postOnce(route, content, { query, send });
  } catch (error) {
    signal.throwIfAborted();
    // A browser refuses to read a file that was saved after it was chosen, and calls that a network error.
    const isStale = !error.status && (await file.slice(0, 1).arrayBuffer().then(() => false, () => true));
    if (!isStale) throw error;
    const message = `${file.name} has changed or moved since it was chosen. Choose the file again.`;
    throw Object.assign(new Error(message, { cause: error }), { code: "file_changed" });
  }
}

/** As `fetch`, which cannot tell how much it has sent. */
function sendFile(url, headers, file, signal, onProgress) {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const sending = new XMLHttpRequest();
    sending.open("POST", url);
    for (const [name, value] of Object.entries(headers)) sending.setRequestHeader(name, value);
    sending.upload.onprogress = ({ loaded, total }) => onProgress(loaded / (total || 1));
    sending.onload = () => resolve(new Response(sending.response || null, { status: sending.status }));
    sending.onerror = sending.onabort = reject;
    signal.addEventListener("abort", () => sending.abort());
    sending.send(file);
  });
}

/** A page with `limit` items, unless it is the last. The API ends its own early where items are large. */
export async function fullPage(route, { cursor, limit, ...query }) {
  const data = [];
  do {
    const page = await get(route, { ...query, cursor, limit: Math.min(1000, limit - data.length) });
    data.push(...page.data);
    cursor = page.next_cursor;
  } while (cursor && data.length < limit);
  return { data, next_cursor: cursor };
}

/** The first `most` items of a list. */
export async function list(route, query = {}, most = 1000) {
  return (await fullPage(route, { ...query, cursor: null, limit: most })).data;
}

/**
 * Hand over each event of a stream, reconnecting where it broke off. EventSource cannot send a key.
 * A hidden tab hangs up, since a browser allows a server only six connections.
 */
export async function follow(route, signal, onEvent) {
  let after = 0;
  while (!signal.aborted) {
    const connection = new AbortController();
    const options = { signal: AbortSignal.any([signal, connection.signal]) };
    document.addEventListener("visibilitychange", () => connection.abort(), options);
    try {
      const headers = { Accept: "text/event-stream" };
      const response = document.hidden
        ? null
        : await request(route, { query: { after }, headers, ...options });
      for await (const event of events(response?.body)) {
        after = event.id ?? after;
        onEvent(event);
      }
    } catch (error) {
      if (error.status < 500) return; // the page's other requests say why
    } finally {
      connection.abort();
    }
    await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
  }
}

async function* events(body) {
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; reader && !(chunk = await reader.read()).done;) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    yield* lines.filter((line) => line.startsWith("data:")).map((line) => parseJson(line.slice(5)));
  }
}
