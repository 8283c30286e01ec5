// A heat map that can be read by pointer or keyboard, and zoomed until its labels have names.

import { divergingScale } from "./colours.js";
import { button, element, fill } from "./dom.js";
import { count, share, signed } from "./format.js";
import { bitmap, paint } from "./painting.js";

const SMALLEST_NAMED_CELL = 13;
const FEWEST_CELLS = 12;
const MOVES = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
const KEYS = "Heat map. Arrow keys move between cells, Enter lists a label’s partners, plus and minus zoom.";
const HINT = "Point at a cell for its value. Click for its row’s partners. Grey is the diagonal, or undefined.";
const DARK = matchMedia("(prefers-color-scheme: dark)");

const within = (value, most) => Math.max(0, Math.min(most, value));

/** Calls `onChoose` with the label of the row that is clicked. */
export function heatMap(onChoose) {
  const canvas = element("canvas", { tabindex: 0, role: "application", "aria-label": KEYS });
  const marker = element("div.marker", { hidden: true });
  const [rowNames, columnNames] = [element("div.row-names"), element("div.column-names")];
  const frame = element("div.heat-map", {}, rowNames, element("div.plot", {}, canvas, marker), columnNames);
  const readout = element("p.readout", { id: "readout", role: "status" });
  const legend = element("div.legend");
  const extent = element("span.quiet", { id: "extent" });
  const zoomButtons = [button("Zoom in", () => zoom(1 / 3)), button("Zoom out", () => zoom(3))];
  const zooming = element("div.pager", {}, extent, zoomButtons);
  const view = { top: 0, left: 0, span: 0 };
  let cursor = [0, 1];
  let data = null;
  let picture = null;

  const lastCell = () => data.names.length - 1;

  function draw() {
    if (!data || !canvas.clientWidth) return;
    const { names, valueAt, limit } = data;
    if (!picture) {
      const scale = divergingScale(canvas, limit);
      picture = { valueAt, scale, image: bitmap(names.length, valueAt, scale) };
    }
    // Judged by the frame, whose width does not depend on whether the names are shown.
    const named = (0.7 * frame.clientWidth) / view.span >= SMALLEST_NAMED_CELL || view.span <= FEWEST_CELLS;
    const tick = (name) => element("div", { title: name }, element("span", {}, name));
    const ticks = (start) => (named ? names.slice(start, start + view.span).map(tick) : []);
    frame.classList.toggle("named", named);
    frame.classList.toggle("few", view.span <= 6);
    fill(rowNames, ticks(view.top));
    fill(columnNames, ticks(view.left));
    fill(extent, `${count(view.span)} of ${count(names.length)} labels${named ? "" : ". Zoom in for names."}`);
    paint(canvas, picture, view);
  }

  function point([row, column]) {
    const [top, left] = [(row - view.top) / view.span, (column - view.left) / view.span];
    const size = share(1 / view.span);
    Object.assign(marker.style, { top: share(top), left: share(left), width: size, height: size });
    marker.hidden = false;
    const value = data.valueAt(row, column);
    const reading = element("strong", {}, value == null ? "undefined" : signed(value, 3));
    fill(readout, `${data.describe(data.names[row], data.names[column])}: `, reading);
  }

  function place(top, left) {
    const furthest = data.names.length - view.span;
    Object.assign(view, { top: within(top, furthest), left: within(left, furthest) });
    draw();
    point(cursor);
  }

  function zoom(factor) {
    view.span = Math.min(data.names.length, Math.max(FEWEST_CELLS, Math.round(view.span * factor)));
    place(...cursor.map((at) => at - Math.floor(view.span / 2)));
  }

  function cellUnder({ clientX, clientY }) {
    const box = canvas.getBoundingClientRect();
    const cell = (offset) => within(Math.floor((offset / box.width) * view.span), view.span - 1);
    return [view.top + cell(clientY - box.top), view.left + cell(clientX - box.left)];
  }

  function move(steps, stride) {
    cursor = cursor.map((at, axis) => within(at + stride * steps[axis], lastCell()));
    const following = (start, at) => Math.min(at, Math.max(start, at - view.span + 1));
    place(following(view.top, cursor[0]), following(view.left, cursor[1]));
  }

  canvas.addEventListener("pointermove", (event) => point(cellUnder(event)));
  canvas.addEventListener("focus", () => point(cursor));
  canvas.addEventListener("click", (event) => {
    point((cursor = cellUnder(event)));
    onChoose(data.names[cursor[0]]);
  });
  canvas.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key in MOVES) move(MOVES[event.key], event.shiftKey ? 10 : 1);
    else if (["Enter", " "].includes(event.key)) onChoose(data.names[cursor[0]]);
    else if (["+", "=", "-"].includes(event.key)) zoom(event.key === "-" ? 3 : 1 / 3);
    else return;
    event.preventDefault();
  });

  function repaint() {
    picture = null;
    draw();
  }

  // Drawing can change the canvas's size, so it waits for the next frame.
  new ResizeObserver(() => requestAnimationFrame(draw)).observe(canvas);
  DARK.onchange = repaint; // assigned, not added, so that an earlier model's map is let go

  return {
    node: element("div.stack.map", { hidden: true }, zooming, readout, frame, legend),
    show(matrix) {
      data = matrix;
      view.span ||= data.names.length;
      cursor = cursor.map((at) => within(at, lastCell()));
      zooming.hidden = data.names.length <= FEWEST_CELLS;
      marker.hidden = true;
      this.node.hidden = false;
      fill(readout, element("span.quiet", {}, HINT));
      const end = (text) => element("span", {}, text);
      const [low, high] = [`${data.ends[0]} ≤ ${signed(-data.limit)}`, `≥ ${signed(data.limit)} ${data.ends[1]}`];
      fill(legend, end(low), element("span.ramp"), end(high));
      repaint();
    },
    centreOn(name) {
      cursor = Array(2).fill(data.names.indexOf(name));
      zoom(1);
    },
  };
}
