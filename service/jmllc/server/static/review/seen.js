// A guard against a double press, which would answer a row that nobody has seen.

const SEEN_MILLISECONDS = 400;

/** It goes by when a press was made, since a busy page may handle one long afterwards. */
export function pressGuard() {
  let shownAt = 0;
  return {
    restart() {
      shownAt = performance.now();
    },
    allows: (event) => event.timeStamp - shownAt > SEEN_MILLISECONDS,
  };
}
