// The public HTTP API, with the key that the user gave. Addresses are relative, to work behind a prefix.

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

/** The response, or an Error with the problem's `status` and `code`. */
export async function request(route, { query, headers, ...options } = {}) {
  const authorization = key.get() && { Authorization: `Bearer ${key.get()}` };
  const tenant = acting.get() && { "Taskhand-Tenant": acting.get() };
  let response;
  try {
    response = await fetch(`v1/${route}${queryString(query)}`, {
      ...options,
      headers: { ...authorization, ...tenant, ...headers },
    });
  } catch (cause) {
    throw new Error("The API does not answer. Is taskhand running?", { cause });
  }
  if (response.ok) return response;
  const { status } = response;
  const { detail = `The API answered ${status}.`, code } = await response.json().catch(() => ({}));
  if (status === 401) dispatchEvent(new CustomEvent("unauthorized", { detail }));
  if (tenant && code === "unknown_tenant") dispatchEvent(new CustomEvent("tenantgone", { detail }));
  throw Object.assign(new Error(detail), { status, code });
}

const json = async (pending) => parseJson(await (await pending).text());

export const get = (route, query) => json(request(route, { query }));

export function post(route, body, query) {
  return json(
    request(route, { method: "POST", query, body: body instanceof Blob ? body : JSON.stringify(body) }),
  );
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
