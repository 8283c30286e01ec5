// Records that survive a reload. They are read from memory, written through to IndexedDB, and shared between tabs.

import { addressOf } from "../shared/api.js";

const NAME = `jmllc:${addressOf("")}`;
const TABLE = "records";

const records = new Map();
const otherTabs = new BroadcastChannel(NAME);
let database = null;

const outcomeOf = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

function apply(changes) {
  for (const [key, value] of changes) {
    if (value === undefined) records.delete(key);
    else records.set(key, value);
  }
  store.dispatchEvent(new Event("change"));
}

function giveUp() {
  store.isDurable = false;
  apply([]);
}

function write(changes) {
  const transaction = database.transaction(TABLE, "readwrite");
  const table = transaction.objectStore(TABLE);
  for (const [key, value] of changes) {
    if (value === undefined) table.delete(key);
    else table.put(value, key);
  }
  transaction.onabort = giveUp;
  transaction.commit(); // at once, so that a reload cannot overtake it
}

/** Emits "change". `isDurable` turns false when the browser refuses to keep something. */
export const store = Object.assign(new EventTarget(), {
  isDurable: true,
  get: (key) => records.get(key),
  startingWith: (prefix) => [...records].filter(([key]) => key.startsWith(prefix)),
  /** `changes` are pairs of a key and its value, or undefined to delete it. They are kept all or none. */
  update(changes) {
    try {
      write(changes);
    } catch {
      store.isDurable = false;
    }
    otherTabs.postMessage(changes);
    apply(changes);
  },
});

async function open() {
  const opening = indexedDB.open(NAME);
  opening.onupgradeneeded = () => opening.result.createObjectStore(TABLE);
  database = await outcomeOf(opening);
  const table = database.transaction(TABLE).objectStore(TABLE);
  const [keys, values] = await Promise.all([outcomeOf(table.getAllKeys()), outcomeOf(table.getAll())]);
  apply(keys.map((key, at) => [key, values[at]]));
}

otherTabs.onmessage = ({ data }) => apply(data);

export const storeIsOpen = open().catch(giveUp);

/** Calls `render` now and after each change, for as long as `node` is on the page. */
export function follow(node, render, sources) {
  const leaving = new AbortController();
  const heard = () => (node.isConnected ? render() : leaving.abort());
  // A view may change the store while it is being built, before it is on the page.
  queueMicrotask(() => sources.forEach((source) => source.addEventListener("change", heard, leaving)));
  render();
}
