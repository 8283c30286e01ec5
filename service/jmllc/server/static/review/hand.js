// The rows that this tab has taken from the queue: the one in sight, and the next, so that nobody waits.

import { answer, skip, unsent } from "../loop/outbox.js";
import { call, loop } from "../loop/state.js";
import { newDraft } from "./draft.js";

const HELD = 2;
const MOST_UNDOS = 500;

/** Calls `onChange` when rows have come or gone. */
export function hand(onChange) {
  let [rows, history, isTaking] = [[], [], false];
  const busyKeys = () => [...rows, ...unsent()].map(({ key }) => key);

  async function take() {
    if (isTaking || rows.length >= HELD) return;
    isTaking = true;
    const before = busyKeys();
    const json = { rows: HELD - rows.length, precision: loop.precision };
    const answered = await call("POST", "queue/next", { json }).catch(() => null); // it is tried at the next change
    isTaking = false;
    // A row comes again if its time has run out while it was here.
    const busy = new Set([...before, ...busyKeys()]);
    const taken = answered?.body.rows.filter(({ key }) => !busy.has(key)) ?? [];
    rows.push(...taken.map((row) => ({ ...row, names: answered.body.label_names })));
    onChange();
    if (taken.length) take();
  }

  function step(undo) {
    history = [...history, { row: rows.shift(), undo }].slice(-MOST_UNDOS);
    take();
    onChange();
  }

  /** Others need not wait for these rows' time to run out. */
  function release() {
    const keys = rows.splice(0).map(({ key }) => key);
    onChange();
    return keys.length > 0 && call("POST", "queue/release", { json: { keys }, keepalive: true }).catch(() => null);
  }

  return {
    take,
    release,
    size: () => rows.length,
    isTaking: () => isTaking,
    canUndo: () => history.length > 0,
    current() {
      if (rows.length) rows[0].draft ??= newDraft(rows[0]);
      return rows[0];
    },
    confirm: (labels) => step(answer(rows[0], labels)),
    skip: () => step(skip(rows[0])),
    undo() {
      const { row, undo } = history.pop();
      undo();
      rows = [row, ...rows.filter(({ key }) => key !== row.key)];
      onChange();
    },
    /** For another database or other tags, where the earlier steps mean nothing. */
    restart() {
      history = [];
      return release();
    },
  };
}
