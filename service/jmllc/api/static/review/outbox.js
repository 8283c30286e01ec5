// Sending answers to /feedback, in order, until each is stored or refused.

import { apiKey, feedbackKey, get, post } from "../shared/api.js";
import { wording } from "../shared/tasks.js";
import { looseHeader } from "./export.js";
import { isUnsent, ownCells, workFor } from "./work.js";

const UNDO_GRACE = 4000; // the service cannot take an answer back, so a slip gets this long to be undone
const PATIENCE = 10_000;
const [USUAL_PAUSE, PAUSE_AFTER_FAILURE] = [500, 2500];
const ABOUT_THE_ROW = [400, 413, 422];

let model = null;
let sending = false;
let pausedUntil = 0;

/** Emits "change". `problem` says why answers are waiting. */
export const outbox = Object.assign(new EventTarget(), {
  problem: null,
  keyWasRefused: false,
  wantsKey: () => !feedbackKey.value && Boolean(model.feedback?.needs_key || outbox.keyWasRefused),
  useKey(key) {
    feedbackKey.set(key);
    report({ keyWasRefused: false });
    flush();
  },
});

const canSend = () => model?.feedback && !outbox.wantsKey();
const isInGrace = ({ time }) => Math.abs(Date.now() - time) < UNDO_GRACE;

function report(state) {
  Object.assign(outbox, state).dispatchEvent(new Event("change"));
}

/** The row with the cells of its group and its time, by which training holds rows out. */
function recordOf({ instance, cells }) {
  const { group_column: group, time_column: time } = model.card.data ?? {};
  const given = ownCells(cells);
  const splitting = [group, time].filter(Boolean).flatMap((column) => {
    return given.filter(([name]) => looseHeader(name) === looseHeader(column)).map(([, cell]) => [column, cell]);
  });
  return { ...Object.fromEntries(splitting), ...instance };
}

async function hand(work, answer, options) {
  const request = { key: feedbackKey.value ?? apiKey.value, headers: { "Idempotency-Key": answer.id }, ...options };
  work.mark(answer, "tried");
  await post("feedback", { instances: [recordOf(answer)], labels: [answer.labels] }, request);
  work.mark(answer, "sent");
}

async function send(work, answer) {
  const signal = AbortSignal.timeout(PATIENCE);
  try {
    await get("readyz", { model, signal }); // another store may be served here by now
    if (work.answerTo(answer)?.id === answer.id) await hand(work, answer, { signal });
  } catch (error) {
    if (!ABOUT_THE_ROW.includes(error.status)) throw error;
    work.mark(answer, "refused", error.message);
  }
}

/** The last rows are still in their grace when a tab is closed. One that does not arrive goes on the next visit. */
function sendOnLeaving() {
  if (!canSend() || outbox.problem) return;
  const work = workFor(model);
  const recent = work.answers.filter((answer) => isUnsent(answer) && isInGrace(answer));
  for (const answer of recent) hand(work, answer, { keepalive: true }).catch(() => {});
}

function failed(error) {
  const keyWasRefused = error.status === 401 || error.type === "forbidden";
  if (keyWasRefused) feedbackKey.set(null);
  else pausedUntil = Date.now() + PAUSE_AFTER_FAILURE;
  report({ keyWasRefused, problem: keyWasRefused ? null : wording(error) });
}

async function flush() {
  if (sending || !canSend() || Date.now() < pausedUntil) return;
  const work = workFor(model);
  const answer = work.answers.find((one) => isUnsent(one) && (document.hidden || !isInGrace(one)));
  if (!answer) return;
  sending = true;
  await send(work, answer).then(() => report({ problem: null }), failed);
  sending = false;
  flush();
}

export function deliverTo(description) {
  model = description;
}

setInterval(flush, USUAL_PAUSE);
document.addEventListener("visibilitychange", flush);
addEventListener("pagehide", sendOnLeaving);
