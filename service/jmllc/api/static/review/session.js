// Going through a file row by row. Every step can be undone.

import { newDraft, tagsOf } from "./draft.js";

const MOST_UNDOS = 500;

export const START = { at: 0, draft: null, history: [] };

export function session(work) {
  const rows = () => work.file?.rows ?? [];

  /** The first row from here on that has no answer, or the file's length. */
  function place() {
    const found = rows().findIndex((row, at) => at >= work.progress.at && !work.answerTo(row));
    return found < 0 ? rows().length : found;
  }

  function current() {
    const at = place();
    const row = rows()[at];
    return { at, row, draft: row && ((at === work.progress.at && work.progress.draft) || newDraft(row.suggested)) };
  }

  /** The progress after a step. `left` adds to what Undo will find. */
  function step(at, draft, left) {
    const before = { at: place(), draft: current().draft, ...left };
    return { at, draft, history: [...work.progress.history, before].slice(-MOST_UNDOS) };
  }

  return {
    current,
    canUndo: () => work.progress?.history.length > 0,
    counts() {
      const open = rows().flatMap((row, at) => (work.answerTo(row) ? [] : [at]));
      const here = place();
      return { all: rows().length, done: rows().length - open.length, skipped: open.filter((at) => at < here).length };
    },
    choose: (draft) => work.move(step(place(), draft)),
    skip: () => work.move(step(place() + 1, null)),
    returnToSkipped: () => work.move(step(0, null)),
    confirm: (draft) => work.answer(current().row, tagsOf(draft), step(place() + 1, null, { draft, answered: true })),
    /** Returns the answer that was taken back, if the step had given one. */
    undo() {
      const { history } = work.progress;
      const { at, draft, answered } = history.at(-1);
      const [progress, answer] = [{ at, draft, history: history.slice(0, -1) }, answered && work.answerTo(rows()[at])];
      if (answer) work.withdraw(answer, progress);
      else work.move(progress);
      return answer;
    },
  };
}
