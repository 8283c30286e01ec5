// Calls to the service.

/** A route's address. It is found from this file's own, so that the page works under any path prefix. */
export const addressOf = (path) => new URL(`../../${path}`, import.meta.url).href;

/**
 * Emits "locked" when the API key is wanted, "key" when either key is entered, and "changed" when an answer comes from
 * a model that is not shown.
 */
export const service = new EventTarget();

export class Refusal extends Error {
  constructor(status, message, problem = {}) {
    super(message);
    Object.assign(this, { status, problem, type: problem.type, location: problem.loc ?? [] });
  }

  get wantsKey() {
    return this.status === 401 || this.type === "forbidden";
  }

  /** Whether the same request may succeed later. Status 0 is no usable answer at all, and a 404 with no type a proxy's. */
  get temporary() {
    return [0, 408, 429].includes(this.status) || this.status >= 500 || (this.status === 404 && !this.type);
  }
}

export function inStorage(action) {
  try {
    return action(sessionStorage);
  } catch {
    return null; // storage is blocked: a key then lasts until a reload
  }
}

const isOneOfSeveralModels = document.getElementById("models")?.hidden === false;

/** A key that is kept until the tab closes. A model's page that has none tries the last that its server's pages used. */
function storedKey(name) {
  const own = `${name}:${addressOf("")}`;
  const latest = `${name}-latest:${addressOf(isOneOfSeveralModels ? "../../" : "")}`;
  const key = {
    set(value) {
      this.value = value;
      for (const item of [own, latest]) {
        inStorage((storage) => (value ? storage.setItem(item, value) : storage.removeItem(item)));
      }
      if (value) service.dispatchEvent(new Event("key"));
    },
  };
  key.set(inStorage((storage) => storage.getItem(own) ?? storage.getItem(latest)));
  return key;
}

export const apiKey = storedKey("jmllc-key");
export const feedbackKey = storedKey("jmllc-feedback-key");

// fetch takes header values as bytes, one to a character.
const asBytes = (text) => String.fromCharCode(...new TextEncoder().encode(text));

function unanswered(error) {
  throw new Refusal(0, error.name === "TimeoutError" ? "The service is slow to answer." : "The service cannot be reached.");
}

/** The options are fetch's, and `key`, which is sent in place of the API key, and `model`, which must be the one to answer. */
export async function request(path, { key, model, read = "json", ...options } = {}) {
  const sentKey = key ?? apiKey.value;
  const headers = { ...options.headers, ...(sentKey && { "X-API-Key": asBytes(sentKey) }) };
  const response = await fetch(addressOf(path), { ...options, headers, cache: "no-store" }).catch(unanswered);
  const answeredBy = response.headers.get("X-Model-ID");
  if (model && (answeredBy ? answeredBy !== model.model_id : response.ok)) {
    service.dispatchEvent(new Event("changed"));
    throw new Refusal(0, "The model is changing.");
  }
  if (response.ok) return { body: await response[read]().catch(unanswered), headers: response.headers };
  // A proxy in between may answer with something other than our JSON.
  const problem = (await response.json().catch(() => null))?.detail?.[0];
  const refusal = new Refusal(response.status, problem?.msg ?? `The service answered ${response.status}.`, problem);
  if (refusal.wantsKey && key === undefined && sentKey === apiKey.value) service.dispatchEvent(new Event("locked"));
  throw refusal;
}

export const get = async (path, options) => (await request(path, options)).body;

export async function post(path, body, options = {}) {
  const headers = { ...options.headers, "Content-Type": "application/json" };
  return (await request(path, { ...options, method: "POST", headers, body: JSON.stringify(body) })).body;
}
