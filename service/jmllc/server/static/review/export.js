// The answers that release 0.2.0 kept, as a training file.

import { shellQuoted } from "../shared/format.js";

const SUGGESTED_COLUMN = "jmllc_suggested";
const FORMULA = /^\s*[=+\-@]|^[\t\r\n]/;
const NUMBER = /^[+-]?[\d.,]+(e[+-]?\d+)?%?$/i;
const PLAIN_NAME = /^[\p{L}\p{N}_][^;|,\n]*$/u;

/** What stays of a header when letter case and spacing are set aside, as the service matches them. */
const looseHeader = (name) => name.normalize("NFC").toLowerCase().replace(/[\s_]+/g, " ").trim();

const inQuotes = (text) => `"${text.replaceAll('"', '""')}"`;
const runsAsFormula = (cell) => typeof cell === "string" && FORMULA.test(cell) && !NUMBER.test(cell);

/** Pairs of a header and the function that gives an answer's cell. */
function labelColumns({ task, newTags }, answers) {
  const { column, separator, flags } = task.label_layout;
  const flagColumn = (tag) => [tag, ({ labels }) => Number(labels.includes(tag))];
  if (!column) return [...task.label_names, ...newTags].map(flagColumn);
  const canJoin = answers.every(({ labels }) => labels.every((tag) => PLAIN_NAME.test(tag) && !tag.includes(separator)));
  function list({ labels }) {
    const tags = labels.filter((tag) => !flags.includes(tag));
    return canJoin && tags.length ? tags.join(separator) : tags; // a blank could be a row that nobody has checked
  }
  return [[column, list], ...flags.map(flagColumn)];
}

function columnsOf(work, answers) {
  const { features, id_column: id } = work.task;
  const own = (record, name) => (Object.hasOwn(record, name) ? record[name] : undefined);
  const hasIds = id && answers.some(({ instance }) => own(instance, id) != null);
  const inputs = [...(hasIds ? [{ name: id, required: true }] : []), ...features].map(({ name, required }) => [
    name,
    ({ instance }) => (Object.hasOwn(instance, name) || required ? own(instance, name) : 0),
  ]);
  const labels = labelColumns(work, answers);
  // Tags that the file came with must not outlive their correction.
  const replaced = [SUGGESTED_COLUMN, ...work.task.label_layout.columns, ...labels.map(([name]) => name)].map(looseHeader);
  const given = [...new Set(answers.flatMap(({ cells }) => Object.keys(cells)))];
  // As in a sheet from `jmllc next`, the labels follow the suggestions. Training finds them there, wherever it got others.
  // But that column also says that `next` chose the rows, so it is left out where it is neither true nor needed.
  const { label_layout: layout, passed_over: besideFeatures } = work.task;
  const isFound = layout.columns.every((name) => besideFeatures.includes(name) && labels.some(([own]) => own === name));
  const marker = given.includes(SUGGESTED_COLUMN) || !isFound ? [SUGGESTED_COLUMN] : [];
  const copied = [...given.filter((name) => !replaced.includes(looseHeader(name))), ...marker];
  return [...inputs, ...copied.map((name) => [name, ({ cells }) => own(cells, name)]), ...labels];
}

function csvCell(value) {
  const spelt = typeof value === "object" && value ? JSON.stringify(value) : String(value ?? "");
  const text = runsAsFormula(value) ? `'${spelt}` : spelt;
  return /[",;|\t\r\n]/.test(text) ? inQuotes(text) : text;
}

/**
 * CSV, in which an apostrophe stops a spreadsheet from running a cell as a formula. That does a text no harm, but
 * would make another id, category or column, so work that has such names comes as JSON Lines.
 */
export function trainingFile(work) {
  const { answers, task } = work;
  const columns = columnsOf(work, answers);
  const header = columns.map(([name]) => name);
  const rows = answers.map((answer) => columns.map(([, cellOf]) => cellOf(answer) ?? null));
  const texts = new Set(task.features.filter(({ type }) => type === "text").map(({ name }) => name));
  const names = answers.flatMap(({ instance }) => Object.entries(instance).map(([name, cell]) => !texts.has(name) && cell));
  if ([...header, ...names].some(runsAsFormula)) {
    const lines = rows.map((row) => `${JSON.stringify(Object.fromEntries(row.map((cell, at) => [header[at], cell])))}\n`);
    return { name: "reviewed.jsonl", blob: new Blob(lines, { type: "application/jsonl" }) };
  }
  const lines = [header, ...rows].map((row) => `${row.map(csvCell).join(",")}\r\n`);
  return { name: "reviewed.csv", blob: new Blob(["\ufeff", ...lines], { type: "text/csv" }) };
}

/** Training remembers a model's label columns, so they need naming only where a new tag has added one. */
export function trainingCommand(work, fileName) {
  const columns = labelColumns(work, []).map(([name]) => (/^"|,/.test(name) ? inQuotes(name) : name));
  const { label_layout: layout, passed_over: besideFeatures } = work.task;
  const hasNewColumn = !layout.column && besideFeatures.includes(layout.columns[0]) && work.newTags.length > 0;
  return `jmllc train EARLIER_DATA ${fileName}${hasNewColumn ? ` --labels ${shellQuoted(columns.join(","))}` : ""}`;
}
