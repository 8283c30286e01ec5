// A row as a person reads it: its texts at full size, and its other cells in a list.

import { loop } from "../loop/state.js";
import { element, folded, named, quiet } from "../shared/dom.js";
import { counted } from "../shared/format.js";
import { loose } from "../shared/labels.js";

const FIRST_CELLS = 16;
const LONGEST_SUMMARY = 160;

function cellText(value) {
  if (value == null || value === "") return "–";
  if (!Array.isArray(value)) return typeof value === "object" ? JSON.stringify(value) : String(value);
  return typeof value[0] === "number" ? counted(value.length, "number") : value.map(cellText).join(", ");
}

function cellList(cells) {
  const pair = ([name, value]) => [
    element("dt", {}, named(name)),
    element("dd", {}, element("bdi", {}, cellText(value))),
  ];
  return element("dl.cells", {}, cells.map(pair));
}

/** The row's own columns but for its texts, with the id first. Weak labels are hidden, or people would copy them. */
function otherCells({ instance, row = instance }) {
  const [hidden, isId] = [
    [...loop.queue.texts, ...loop.queue.weak_columns].map(loose),
    (name) => name === loop.queue.id_column,
  ];
  const cells = Object.entries(row).filter(
    ([name, cell]) => !hidden.includes(loose(name)) && (cell != null || !isId(name)),
  );
  const asRead = ([name, cell]) => [name, Array.isArray(instance[name]) ? instance[name] : cell];
  return cells.map(asRead).sort(([one], [other]) => isId(other) - isId(one));
}

export function rowContent(row) {
  const [{ texts }, cells] = [loop.queue, otherCells(row)];
  const passage = (name) => [
    texts.length > 1 && element("h3", {}, named(name)),
    row.instance[name] ? element("p.passage", { dir: "auto" }, cellText(row.instance[name])) : quiet("No text."),
  ];
  const rest = cells.slice(FIRST_CELLS);
  return [
    texts.map(passage),
    cells.length > 0 && cellList(cells.slice(0, FIRST_CELLS)),
    rest.length > 0 && folded(counted(rest.length, "more column"), cellList(rest)),
  ];
}

/** In one line. */
export function rowSummary(row) {
  const { texts, id_column: id } = loop.queue;
  const cells = texts.length
    ? [id, ...texts].map((name) => row.instance[name])
    : otherCells(row).map(([, cell]) => cell);
  const filled = cells.filter((cell) => cell != null && cell !== "");
  const letters = [...filled.slice(0, FIRST_CELLS).map(cellText).join(" · ")];
  return letters.slice(0, LONGEST_SUMMARY).join("") + (letters.length > LONGEST_SUMMARY ? "…" : "");
}
