// How the loop stands in the service's database: the queue, the progress and the tags.

import { addressOf, apiKey, feedbackKey, request } from "../shared/api.js";
import { describeLabels } from "../shared/labels.js";
import { wording } from "../shared/tasks.js";

const POLL_MILLISECONDS = 2000;
const PATIENCE = 15_000;

/** A choice that this browser keeps for this page. Where storage is blocked, it lasts until a reload. */
export function savedChoice(name) {
  const item = `jmllc-${name}:${addressOf("")}`;
  function attempt(action) {
    try {
      return action();
    } catch {
      return null;
    }
  }
  return {
    read: () => attempt(() => JSON.parse(localStorage.getItem(item))),
    save: (value) => attempt(() => localStorage.setItem(item, JSON.stringify(value))),
  };
}

export const TARGETS = [0.8, 0.9, 0.95];
export const savedPrecision = savedChoice("precision");

/**
 * Emits "change". `model` is null until there is one, and `queue`, `progress` and `catalogue` until they have come.
 * `pass` narrows the rows that Review hands out, as `{ random: true }` does.
 */
export const loop = Object.assign(new EventTarget(), {
  isOn: false,
  wantsKey: false,
  keyWasRefused: false,
  problem: null,
  precision: TARGETS.find((target) => target === savedPrecision.read()) ?? 0.9,
  pass: null,
  model: null,
  queue: null,
  progress: null,
  catalogue: null,
});

export function update(changes) {
  Object.assign(loop, changes).dispatchEvent(new Event("change"));
}

export const isReady = () => loop.isOn && !loop.wantsKey && Boolean(loop.catalogue);

export const liveEntries = () => loop.catalogue.catalogue.filter(({ retired }) => !retired);

/** A request to a route that takes the feedback key. `json` is its body, and the other options are `request`'s. */
export async function call(method, path, { json, ...options } = {}) {
  const key = feedbackKey.value;
  const headers = { ...options.headers, ...(json && { "Content-Type": "application/json" }) };
  const usual = { method, body: JSON.stringify(json), key: key ?? apiKey.value, signal: AbortSignal.timeout(PATIENCE) };
  try {
    return await request(path, { ...usual, ...options, headers });
  } catch (error) {
    if (error.wantsKey && key === feedbackKey.value) {
      feedbackKey.set(null);
      update({ wantsKey: true, keyWasRefused: Boolean(key) });
    }
    throw error;
  }
}

export const read = async (path, options) => (await call("GET", path, options)).body;

/** It differs whenever the tags or their rows may have changed. */
export const stampOf = ({ queue, progress }) => `${queue?.database} ${queue?.changes} ${progress?.model_version}`;

async function load() {
  if (!loop.isOn || loop.wantsKey) return;
  try {
    const [queue, progress] = await Promise.all([read("queue"), read(`progress?precision=${loop.precision}`)]);
    const catalogue = stampOf({ queue, progress }) === stampOf(loop) ? loop.catalogue : await read("catalogue");
    describeLabels(catalogue);
    update({ queue, progress, catalogue, problem: null });
  } catch (error) {
    update({ problem: wording(error) });
  }
}

let [running, next] = [Promise.resolve(), null];

/** Settles once the state is at least as new as this call. Calls that come together share their requests. */
export function refresh() {
  next ??= running.then(() => {
    [running, next] = [load(), null];
    return running;
  });
  return next;
}

export function useKey(key) {
  feedbackKey.set(key);
  update({ wantsKey: false, keyWasRefused: false, problem: null });
  refresh();
}

/** A service says that it has no model yet only if it has feedback on. */
export function followModel(model) {
  const wantsKey = loop.wantsKey || (Boolean(model?.feedback?.needs_key) && !feedbackKey.value);
  update({ model, isOn: !model || Boolean(model.feedback), wantsKey });
  refresh();
}

setInterval(() => document.hidden || refresh(), POLL_MILLISECONDS);
