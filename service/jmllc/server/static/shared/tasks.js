// Requests on behalf of one part of the page: only the newest counts, and it is tried until the service answers.

const USUAL_PATIENCE = 6000;
const LONGEST_PAUSE = 3000;

const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

export const wording = (error) => (error.temporary ? `${error.message} Trying again…` : error.message);

/**
 * `start(work, succeed, fail)` cancels the task before it, and calls `work` with a signal to pass to its requests.
 * `fail` hears of every failure. `node` is marked busy meanwhile, and the retries end when it leaves the page, unless it is `kept`.
 */
export function latestOnly(node, patience = USUAL_PATIENCE, kept = false) {
  let running = null;

  function cancel() {
    running?.abort();
    running = null;
    node.removeAttribute("aria-busy");
  }

  async function start(work, succeed, fail) {
    cancel();
    const { signal } = (running = new AbortController());
    node.setAttribute("aria-busy", true);
    for (let limit = patience, pause = 500; !signal.aborted; pause = Math.min(2 * pause, LONGEST_PAUSE)) {
      const timeout = AbortSignal.timeout(limit);
      const [{ status, value, reason }] = await Promise.allSettled([work(AbortSignal.any([signal, timeout]))]);
      if (signal.aborted) return;
      if (status === "fulfilled" || !reason.temporary) {
        cancel();
        return status === "fulfilled" ? succeed(value) : fail(reason);
      }
      fail(reason);
      if (timeout.aborted) limit *= 2; // it may be slow rather than stuck
      await sleep(pause);
      if (!kept && !node.isConnected && !signal.aborted) cancel();
    }
  }

  return { start, cancel, isRunning: () => Boolean(running) };
}
