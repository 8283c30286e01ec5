// What a printed report is about, for a reader who has not seen the page.

import { liveEntries, loop } from "../loop/state.js";
import { count, counted, listed } from "../shared/format.js";

const [MOST_FILES, MOST_TAGS, LONGEST_NAME] = [3, 20, 40];

function some(names, most) {
  const shown = names
    .slice(0, most)
    .map((name) => (name.length > LONGEST_NAME ? `${name.slice(0, LONGEST_NAME)}…` : name));
  return listed(names.length > most ? [...shown, `${count(names.length - most)} more`] : shown);
}

export const today = () => new Date().toLocaleDateString(undefined, { dateStyle: "long" });

/** Words to follow "rows". Rows that an application sent have no file. */
export const source = () => (loop.queue.files?.length ? ` from ${some(loop.queue.files, MOST_FILES)}` : "");

export function subject() {
  const { checked, waiting, skipped } = loop.progress;
  const rows = `Rows${source()}: ${count(checked)} checked, ${count(waiting)} waiting, ${count(skipped)} skipped.`;
  const tags = liveEntries().map(({ label }) => label);
  return `${today()}. ${rows} ${counted(tags.length, "tag")}${tags.length ? `: ${some(tags, MOST_TAGS)}` : ""}.`;
}
