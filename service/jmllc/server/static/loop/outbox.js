// What a person has decided, kept in the browser until the service has it, and sent in order.

import { store } from "../review/store.js";
import { feedbackKey } from "../shared/api.js";
import { wording } from "../shared/tasks.js";
import { call, isReady, loop, refresh } from "./state.js";

const PREFIX = "unsent ";
const RETRY_MILLISECONDS = 2000;
const ABOUT_THE_ROW = [400, 413, 422];

// Each may be sent twice, by two tabs, with no harm.
const REQUESTS = {
  answer: ({ id, database, instance, labels, known, seen }) =>
    call("POST", `feedback?database=${database}`, {
      json: {
        instances: [instance],
        ...(known ? { known: [known] } : { labels: [labels] }),
        seen,
        ...(!feedbackKey.value && { source: "page" }),
      },
      headers: { "Idempotency-Key": id },
    }),
  undo: ({ answerId }) => call("DELETE", "feedback", { headers: { "Idempotency-Key": answerId } }),
  skip: ({ key }) => call("POST", "queue/skip", { json: { keys: [key] } }),
  hold: ({ key }) => call("POST", "queue/renew", { json: { keys: [key] } }),
  release: ({ key }) => call("POST", "queue/release", { json: { keys: [key] } }),
};

const randomId = () => crypto.getRandomValues(new BigUint64Array(2)).join("-");
const everything = () => store.startingWith(PREFIX).map(([, step]) => step);
const isDeliverable = ({ database, refusal }) => database === loop.queue?.database && !refusal;
const isDisputed = ({ database, isLate }) => database === loop.queue?.database && isLate;

/** Emits "change". `problem` says why steps are waiting. */
export const outbox = Object.assign(new EventTarget(), { problem: null });

/** The oldest first. */
export const unsent = () =>
  everything()
    .filter(isDeliverable)
    .sort((one, other) => one.time - other.time);

/** The answers that were refused, or made for another database than is served here now. */
export const stranded = () =>
  everything().filter((step) => step.kind === "answer" && !isDeliverable(step) && !isDisputed(step));

/** The answers for rows to which someone else had given other tags first. Their `refusal` says which. */
export const disputed = () => everything().filter(isDisputed);

export const discard = (steps) => store.update(steps.map(({ id }) => [PREFIX + id, undefined]));

function send(kind, details) {
  const time = Math.max(Date.now(), ...everything().map((step) => step.time + 1));
  const step = { kind, id: randomId(), time, database: loop.queue.database, ...details };
  store.update([[PREFIX + step.id, step]]);
  flush();
  return step;
}

/**
 * `said` has `labels` or `known`, and `seen`: the number of the row's last answer that the person saw, or 0.
 * Returns the function that undoes it, whether or not it has arrived by then.
 */
export function answer({ key, instance }, said) {
  const step = send("answer", { key, instance, ...said });
  return () => {
    discard([step]);
    send("undo", { answerId: step.id });
  };
}

/** Likewise. */
export function skip({ key }) {
  send("skip", { key });
  return () => release({ key });
}

/** Sends a disputed answer again, in place of the other person's. Its id stays, so Undo still finds it. */
export function insist({ refusal, isLate, seen, ...step }) {
  store.update([[PREFIX + step.id, step]]);
  flush();
}

export const hold = ({ key }) => send("hold", { key });
export const release = ({ key }) => send("release", { key });

let isSending = false;

async function flush() {
  const [step] = isSending || !isReady() ? [] : unsent();
  if (!step) return;
  isSending = true;
  const error = await REQUESTS[step.kind](step).then(
    () => null,
    (failure) => failure,
  );
  const isLate = error?.type === "already_checked";
  const isRefused = isLate || ABOUT_THE_ROW.includes(error?.status);
  if (!error) discard([step]);
  else if (isRefused && store.get(PREFIX + step.id)) {
    store.update([[PREFIX + step.id, { ...step, refusal: error.message, isLate }]]);
  }
  outbox.problem = error && !isRefused ? wording(error) : null;
  outbox.dispatchEvent(new Event("change"));
  isSending = false;
  if (outbox.problem) return;
  refresh();
  flush();
}

setInterval(flush, RETRY_MILLISECONDS);
