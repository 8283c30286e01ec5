// Tags' names as people type or paste them.

import { ask } from "../shared/dialog.js";
import { loose } from "../shared/labels.js";
import { unsent } from "./outbox.js";
import { call, liveEntries, loop, refresh } from "./state.js";

export const LONGEST_NAME = 200;
const BEFORE_DESCRIPTION = [/\t/, /: |：/, / [-–—] /, /;/, /,/];
const BETWEEN_NAMES = /[\t,;，、]/;
const MOST_WORDS_IN_NAME = 3;
const TITLE = "(?:(?:label|tag|topic)s?|categor(?:y|ies))(?: names?)?";
const TITLE_LINE = new RegExp(`^[\\s\\p{P}]*${TITLE}[\\s\\p{P}]*$`, "iu");
const TITLE_BEFORE_LIST = /^\s*(labels|tags|topics|categories): (?=.*[,;])/i;
// "Name" alone is no header, since it may well be a tag.
const HEADER_WITH_DESCRIPTION = new RegExp(`^\\W*(${TITLE}|names?)\\W+(description|definition|meaning)s?\\b`, "i");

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

function entryOf(line, marks) {
  const found = marks.map((mark) => mark.exec(line)).find(Boolean);
  const description = found && unquoted(line.slice(found.index + found[0].length));
  return { label: unquoted(line.slice(0, found?.index)), ...(description && { description }) };
}

/** In "type: bug" and "type: feature", the colon is part of the names. */
function leavesNamesDistinct(lines, mark) {
  const starts = [...new Set(lines)].filter((line) => mark.test(line)).map((line) => loose(line.split(mark)[0]));
  return new Set(starts).size === starts.length;
}

/** Names side by side, with no description. */
function isPlainList(lines) {
  const pieces = lines.map((line) => line.trim().split(BETWEEN_NAMES));
  const words = (piece) => tidied(piece).split(" ").length;
  if (BEFORE_DESCRIPTION.slice(1, 3).some((mark) => lines.some((line) => mark.test(line)))) return false;
  if (lines.length === 1) return !lines[0].includes("\t") || pieces[0].length > 2;
  if (pieces.flat().some((piece) => words(piece) > MOST_WORDS_IN_NAME || piece.split('"').length === 2)) return false;
  if (lines.some((line) => line.includes("\t"))) return lines.some((line) => line.trim().split("\t").length > 2);
  // In pairs, a description is longer than its name.
  return pieces.some(([name, next, ...rest]) => next !== undefined && (rest.length > 0 || words(next) <= words(name)));
}

/** A tag to a line, with any description after it, or else a plain list. */
export function parsedTags(text) {
  const lines = text
    .split(/[\r\n]+/)
    .filter((line) => line.trim())
    .map((line) => line.replace(/^\s*([-*•]|\d+[.)])\s+/, ""));
  const hasDescriptions = HEADER_WITH_DESCRIPTION.test(lines[0] ?? "");
  if (hasDescriptions || (lines.length > 1 && TITLE_LINE.test(lines[0]))) lines.shift();
  else if (lines.length && !lines.slice(1).some((line) => line.includes(": "))) {
    lines[0] = lines[0].replace(TITLE_BEFORE_LIST, "");
  }
  const marks = BEFORE_DESCRIPTION.filter((mark) => leavesNamesDistinct(lines, mark));
  const entries =
    !hasDescriptions && isPlainList(lines)
      ? lines.flatMap((line) => line.split(BETWEEN_NAMES)).map((name) => ({ label: unquoted(name) }))
      : lines.map((line) => entryOf(line, marks));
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

export const bringBack = (label) =>
  call("PUT", "catalogue", { json: { catalogue: [{ label, retired: false }] } }).then(refresh);

async function broughtBack(label) {
  const effect = "It is retired. If it comes back, so do the rows that had it.";
  if (!(await ask(`Bring back “${label}”?`, effect, [[true, "Bring it back"]]))) return null;
  return await bringBack(label).then(
    () => label,
    () => null,
  );
}

/** The name, or the existing one that the person turns out to mean, or null if they cancel. */
export async function meantName(name, existing = liveTags()) {
  const twin = existing.find((tag) => tag === name) ?? existing.find((tag) => loose(tag) === loose(name));
  if (twin) return twin;
  const entry = loop.catalogue.catalogue.find(({ label, was }) => [label, ...was].map(loose).includes(loose(name)));
  if (entry?.retired) return await broughtBack(entry.label);
  if (existing.includes(entry?.label)) return entry.label;
  const close = existing.find((tag) => areClose(tag, name));
  if (!close) return name;
  return await ask(`Do you mean “${close}”?`, `“${name}” is very like that tag, which you have already.`, [
    [close, `Use “${close}”`],
    [name, `Make “${name}” a tag of its own`],
  ]);
}
