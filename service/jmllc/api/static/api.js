// Calls to the service.

/** A route's address. It is found from this file's own, so that the page works under any path prefix. */
export const addressOf = (path) => new URL(`../${path}`, import.meta.url).href;

const KEY_ITEM = `jmllc-key:${addressOf("")}`;

/** Emits "version" with each model version seen, and "locked" when a key is wanted. */
export const service = new EventTarget();

export class Refusal extends Error {
  constructor(status, message, location = []) {
    super(message);
    Object.assign(this, { status, location });
  }
}

function inStorage(action) {
  try {
    return action(sessionStorage);
  } catch {
    return null; // storage is blocked: the key then lasts until a reload
  }
}

let key = inStorage((storage) => storage.getItem(KEY_ITEM));

export const hasKey = () => Boolean(key);

export function setKey(value) {
  key = value;
  inStorage((storage) => (value ? storage.setItem(KEY_ITEM, value) : storage.removeItem(KEY_ITEM)));
}

// fetch takes header values as bytes, one to a character.
const asBytes = (text) => String.fromCharCode(...new TextEncoder().encode(text));

export async function request(path, options = {}) {
  const sentKey = key;
  const headers = { ...options.headers, ...(sentKey && { "X-API-Key": asBytes(sentKey) }) };
  const response = await fetch(addressOf(path), { ...options, headers, cache: "no-store" }).catch(() => {
    throw new Refusal(0, "The service cannot be reached.");
  });
  const version = response.headers.get("X-Model-Version");
  if (version) service.dispatchEvent(new CustomEvent("version", { detail: version }));
  if (response.ok) return response;
  if (response.status === 401 && sentKey === key) service.dispatchEvent(new Event("locked"));
  // A proxy in between may answer with something other than our JSON.
  const problem = (await response.json().catch(() => null))?.detail?.[0];
  throw new Refusal(response.status, problem?.msg ?? `The service answered ${response.status}.`, problem?.loc);
}

export const get = async (path) => (await request(path)).json();

export async function post(path, body) {
  const headers = { "Content-Type": "application/json" };
  return (await request(path, { method: "POST", headers, body: JSON.stringify(body) })).json();
}

/** Returns a runner of requests whose outcome is dropped once a newer one has started. */
export function latestOnly() {
  let newest;
  return async (promise, succeed, fail) => {
    newest = promise;
    await promise.then(
      (value) => newest === promise && succeed(value),
      (error) => newest === promise && fail(error),
    );
  };
}
