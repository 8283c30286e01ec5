// The names along a heat map's sides. They wrap where their cells have room, and otherwise lose their middles.

import { element, fill, named } from "../shared/dom.js";

const LINE_HEIGHT = 13;
const FONT = "12px Inter, system-ui, sans-serif";
const GAP = 8;
const LARGEST_SHARE = 0.38; // of the frame's width
const FEWEST_NAMED = 12; // so few cells are always named

const ruler = Object.assign(document.createElement("canvas").getContext("2d"), { font: FONT });
const widthOf = (text) => ruler.measureText(text).width;

/** Names in a family share their start or their end, so both are kept. */
function shortened(name, room) {
  const letters = [...name];
  let text = name;
  for (let kept = Math.min(letters.length - 1, Math.floor(room / 3)); kept > 2 && widthOf(text) > room; kept--) {
    const start = Math.floor(kept / 3);
    text = `${letters.slice(0, start).join("")}…${letters.slice(start - kept).join("")}`;
  }
  return text;
}

export function axes(frame, onChoose) {
  const [rows, columns] = [element("div.row-names"), element("div.column-names")];

  /** Returns whether the cells are large enough to be named. */
  function show(names, { top, left, span }) {
    // Judged by the frame, whose width does not depend on whether the names are shown.
    const longest = Math.max(...names.map(widthOf));
    const room = Math.ceil(Math.min(longest + 1, LARGEST_SHARE * frame.clientWidth - GAP));
    const cell = Math.min(frame.clientWidth - room - GAP, tallest()) / span;
    const isNamed = cell >= LINE_HEIGHT || span <= FEWEST_NAMED;
    const lines = Math.max(1, Math.floor(cell / LINE_HEIGHT));
    const tick = (name) => {
      const fitting = shortened(name, lines === 1 ? room : lines * (room - 10));
      const wrapsWell = fitting === name && widthOf(name) < 0.6 * lines * room;
      return element("div", { title: name, onclick: () => onChoose(name) }, element("span", {}, wrapsWell ? named(name) : element("bdi", {}, fitting)));
    };
    const ticks = (start) => (isNamed ? names.slice(start, start + span).map(tick) : []);
    frame.style.setProperty("--names", `${isNamed ? room + GAP : 0}px`);
    frame.style.setProperty("--tallest", `${tallest()}px`);
    frame.classList.toggle("flat", longest < cell - GAP);
    fill(rows, ticks(top));
    fill(columns, ticks(left));
    return isNamed;
  }

  return { rows, columns, show };
}

/** The map leaves room in the window for its readout. */
const tallest = () => Math.max(240, Math.min(620, innerHeight - 130));
