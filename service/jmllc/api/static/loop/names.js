// Tags' names as people type or paste them.

import { ask } from "../shared/dialog.js";
import { loose } from "../shared/labels.js";
import { unsent } from "./outbox.js";
import { liveEntries } from "./state.js";

export const LONGEST_NAME = 200;
const BEFORE_DESCRIPTION = [/\t/, /: |：/, / [-–—] /, /;/, /,/];
const HEADER = /^(label|tag|name)s?$/i;

export const tidied = (text) =>
  text
    .normalize("NFC")
    .replace(/[\s\p{Cc}]+/gu, " ")
    .trim();

/** With those that are new, and still on their way to the service. */
export const liveTags = () => [
  ...new Set([...liveEntries().map(({ label }) => label), ...unsent().flatMap(({ labels = [] }) => labels)]),
];

const unquoted = (text) => tidied(text).replace(/^"(.*)"$/, (_, inner) => inner.replaceAll('""', '"'));

/** A tag to a line, with any description after it. A single line with no description may list several. */
export function parsedTags(text) {
  let lines = text.split(/[\r\n]+/).filter((line) => line.trim());
  if (lines.length === 1 && !BEFORE_DESCRIPTION.slice(0, 3).some((mark) => mark.test(lines[0]))) {
    lines = lines[0].split(/[,;，、]/);
  }
  const entries = lines.map((written) => {
    const line = written.replace(/^\s*([-*•]|\d+[.)])\s+/, "");
    const found = BEFORE_DESCRIPTION.map((mark) => mark.exec(line)).find(Boolean);
    const description = found && unquoted(line.slice(found.index + found[0].length));
    return { label: unquoted(line.slice(0, found?.index)), ...(description && { description }) };
  });
  if (HEADER.test(entries[0]?.label) && /^description/i.test(entries[0].description)) entries.shift();
  return [...new Map(entries.map((entry) => [loose(entry.label), entry])).values()].filter(({ label }) => label);
}

/** Whether one slip of the keyboard, or a plural, is all that lies between them. */
function areClose(one, other) {
  const [short, long] = [one, other].map((name) => loose(name).replaceAll(" ", "")).sort((a, b) => a.length - b.length);
  if ([short, `${short}s`, `${short}es`, short.replace(/y$/, "ies")].includes(long)) return true;
  let [start, end] = [0, 0];
  while (start < short.length && short[start] === long[start]) start++;
  while (start + end < short.length && short.at(-1 - end) === long.at(-1 - end)) end++;
  const [own, theirs] = [short, long].map((name) => name.slice(start, name.length - end));
  const isSlip = theirs.length === 1 || (theirs.length === 2 && own === theirs[1] + theirs[0]);
  return isSlip && long.length >= 4 && !/\d/.test(own + theirs);
}

/** The name, or the existing one that the person turns out to mean, or null if they cancel. */
export async function meantName(name, existing = liveTags()) {
  const twin = existing.find((tag) => tag === name) ?? existing.find((tag) => loose(tag) === loose(name));
  const close = existing.find((tag) => areClose(tag, name));
  if (twin || !close) return twin ?? name;
  return await ask(`Do you mean “${close}”?`, `“${name}” is very like that tag, which you have already.`, [
    [close, `Use “${close}”`],
    [name, `Make “${name}” a tag of its own`],
  ]);
}
