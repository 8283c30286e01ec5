// A row as a person reads it: its texts at full size, and its other cells in a list.

import { element, folded, named, quiet } from "../shared/dom.js";
import { counted } from "../shared/format.js";
import { ownCells } from "./work.js";

const FIRST_CELLS = 16;

function cellText(value) {
  if (value == null || value === "") return "–";
  if (!Array.isArray(value)) return String(value);
  return typeof value[0] !== "string" ? counted(value.length, "number") : value.join(", ");
}

const cellList = (cells) =>
  element("dl.cells", {}, cells.map(([name, value]) => [element("dt", {}, named(name)), element("dd", {}, element("bdi", {}, cellText(value)))]));

export function rowContent({ features, id_column: idColumn }, { instance, cells }) {
  const texts = features.filter(({ type }) => type === "text").map(({ name }) => name);
  const passage = (name) => [
    texts.length > 1 && element("h3", {}, named(name)),
    instance[name] ? element("p.passage", { dir: "auto" }, cellText(instance[name])) : quiet("No text."),
  ];
  const own = Object.entries(instance).filter(([name]) => !texts.includes(name));
  const listed = [...own.sort(([one], [other]) => (other === idColumn) - (one === idColumn)), ...ownCells(cells)];
  const rest = listed.slice(FIRST_CELLS);
  return [
    texts.map(passage),
    listed.length > 0 && cellList(listed.slice(0, FIRST_CELLS)),
    rest.length > 0 && folded(counted(rest.length, "more column"), cellList(rest)),
  ];
}
