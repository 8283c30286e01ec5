// Sending answers to /feedback, in order, until each is stored or refused.

import { apiKey, feedbackKey, get, post } from "../shared/api.js";
import { wording } from "../shared/tasks.js";
import { workFor } from "./work.js";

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

function report(state) {
  Object.assign(outbox, state).dispatchEvent(new Event("change"));
}

async function send(work, answer) {
  const { instance, labels, id } = answer;
  const options = {
    key: feedbackKey.value ?? apiKey.value,
    headers: { "Idempotency-Key": id },
    signal: AbortSignal.timeout(PATIENCE),
    keepalive: document.hidden && answer.key.length < 10_000, // outlives a closing tab, but only for small bodies
  };
  try {
    await get("readyz", { model, signal: options.signal }); // another store may be served here by now
    if (work.answerTo(answer)?.id !== id) return;
    work.mark(answer, "tried");
    await post("feedback", { instances: [instance], labels: [labels] }, options);
    work.mark(answer, "sent");
  } catch (error) {
    if (!ABOUT_THE_ROW.includes(error.status)) throw error;
    work.mark(answer, "refused", error.message);
  }
}

function failed(error) {
  const keyWasRefused = error.status === 401 || error.type === "forbidden";
  if (keyWasRefused) feedbackKey.set(null);
  else pausedUntil = Date.now() + PAUSE_AFTER_FAILURE;
  report({ keyWasRefused, problem: keyWasRefused ? null : wording(error) });
}

function nextDue(work) {
  const isDue = ({ time }) => document.hidden || Math.abs(Date.now() - time) >= UNDO_GRACE;
  return work.answers.find((answer) => ["waiting", "tried"].includes(answer.state) && isDue(answer));
}

async function flush() {
  if (sending || !model?.feedback || outbox.wantsKey() || Date.now() < pausedUntil) return;
  const work = workFor(model);
  const answer = nextDue(work);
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
