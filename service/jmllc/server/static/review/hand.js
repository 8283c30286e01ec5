// The rows that this tab has taken from the queue: the one in sight, and the next, so that nobody waits.

import { answer, hold, skip, unsent } from "../loop/outbox.js";
import { call, loop } from "../loop/state.js";
import { newDraft } from "./draft.js";

const HELD = 2;
const MOST_UNDOS = 500;
const MOST_RENEWAL_MILLISECONDS = 10_000;

/** Calls `onChange` when rows have come or gone. */
export function hand(onChange) {
  let [rows, history, isTaking, renewedAt] = [[], [], false, 0];
  const busyKeys = () => [...rows, ...unsent()].map(({ key }) => key);

  async function take() {
    if (isTaking || rows.length >= HELD) return;
    isTaking = true;
    const before = busyKeys();
    const json = { rows: HELD - rows.length, precision: loop.precision, ...loop.pass };
    const { pass } = loop;
    const answered = await call("POST", "queue/next", { json }).catch(() => null); // it is tried at the next change
    isTaking = false;
    // A row comes again if its time has run out while it was here.
    const busy = new Set([...before, ...busyKeys()]);
    const taken = answered?.body.rows.filter(({ key }) => !busy.has(key)) ?? [];
    rows.push(...taken.map((row) => ({ ...row, names: answered.body.label_names })));
    if (pass !== loop.pass) await release();
    onChange();
    if (taken.length) take();
  }

  /** Keeps the rows from other people for as long as they are here, and learns whether anyone has answered them. */
  async function renew() {
    const pause = Math.min(MOST_RENEWAL_MILLISECONDS, (1000 * loop.queue.lease_seconds) / 3);
    if (!rows.length || unsent().length || Date.now() < renewedAt + pause) return;
    renewedAt = Date.now();
    const [held, last] = [[...rows], history.at(-1)];
    const answered = await call("POST", "queue/renew", { json: { keys: held.map(({ key }) => key) } }).catch(
      () => null,
    );
    if (!answered || last !== history.at(-1)) return; // It may be this person's own answer.
    for (const row of held) row.isAnswered = answered.body.checked.includes(row.key);
    rows = rows.filter((row, at) => at === 0 || !row.isAnswered);
    onChange();
  }

  function remember(entry) {
    history = [...history, entry].slice(-MOST_UNDOS);
    onChange();
  }

  function step(undo) {
    const row = rows.shift();
    take();
    remember({ key: row.key, row, undo });
  }

  /** Others need not wait for these rows' time to run out. */
  function release() {
    const keys = rows.splice(0).map(({ key }) => key);
    onChange();
    return keys.length > 0 && call("POST", "queue/release", { json: { keys }, keepalive: true }).catch(() => null);
  }

  return {
    take,
    renew,
    release,
    size: () => rows.length,
    isTaking: () => isTaking,
    canUndo: () => history.length > 0,
    current() {
      if (rows.length) rows[0].draft ??= newDraft(rows[0]);
      return rows[0];
    },
    confirm: (labels) => step(answer(rows[0], { labels, seen: 0 })),
    skip: () => step(skip(rows[0])),
    /** Returns the row that is in sight again, unless the step was a change to an earlier row. */
    undo() {
      const { row, undo } = history.pop();
      if (row) hold(row); // first, so that the row is never free
      undo();
      if (row) rows = [row, ...rows.filter(({ key }) => key !== row.key)];
      onChange();
      return row;
    },
    /** What is done to earlier rows elsewhere, which Undo must know of. */
    history: {
      add: ({ key }, undo) => remember({ key, undo }),
      drop({ key }) {
        history = history.filter((entry) => entry.key !== key);
        onChange();
      },
    },
    /** For another database or other tags, where the earlier steps mean nothing. */
    restart() {
      history = [];
      return release();
    },
  };
}
