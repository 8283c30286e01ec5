// A heat map that can be read by pointer or keyboard, dragged, and zoomed until its labels have names.

import { button, element, fill } from "../shared/dom.js";
import { labelled } from "../shared/labels.js";
import { count, share, signed } from "../shared/format.js";
import { remembered } from "../shared/memory.js";
import { axes } from "./axes.js";
import { divergingScale } from "./colours.js";
import { pointerGestures } from "./dragging.js";
import { bitmap, paint } from "./painting.js";

const FEWEST_CELLS = 6;
const MOVES = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
const KEYS = "Heat map. Arrow keys move between cells, Enter lists a label’s partners, plus and minus zoom.";
const HINT = "Point at a cell for its value. Click for its row’s partners. Grey is the diagonal, or undefined.";
const DARK = matchMedia("(prefers-color-scheme: dark)");

const within = (value, most) => Math.max(0, Math.min(most, value));

/** Calls `onChoose` with the labels of the row and the column that are chosen, and whether a pointer chose them. */
export function heatMap(onChoose) {
  const canvas = element("canvas", { tabindex: 0, role: "application", "aria-label": KEYS });
  const [marker, band] = [element("div.marker", { hidden: true }), element("div.band")];
  const frame = element("div.heat-map");
  const sides = axes(frame, (name) => onChoose(name, null, true));
  fill(frame, sides.rows, element("div.plot", {}, canvas, band, marker), sides.columns);
  const readout = element("p.readout", { id: "readout", role: "status" });
  const [legend, extent] = [element("div.legend"), element("span.quiet", { id: "extent" })];
  const zoomButton = (text, factor) => button(text, () => zoom(factor, chosen));
  const zooming = element("div.pager", {}, extent, zoomButton("Zoom in", 1 / 3), zoomButton("Zoom out", 3));
  const view = remembered("heat map", { top: 0, left: 0, span: 0, size: 0 });
  let [data, picture] = [null, null];
  let chosen = [0, 0]; // the cell whose row's partners are listed
  let cursor = [0, 0]; // the cell that is read out, and that Enter chooses

  const offset = (cells) => share(cells / view.span);
  const inView = (at, start) => at >= start && at < start + view.span;

  function draw() {
    if (!data || !frame.clientWidth) return;
    const { names, valueAt, limit } = data;
    if (!picture) {
      const scale = divergingScale(canvas, limit);
      picture = { valueAt, scale, image: bitmap(names.length, valueAt, scale) };
    }
    const [isNamed, isZoomed] = [sides.show(names, view), view.span < names.length];
    const advice = isNamed ? (isZoomed ? ". Drag to see others." : "") : ". Zoom in for names.";
    fill(extent, `${count(view.span)} of ${count(names.length)} labels${advice}`);
    frame.classList.toggle("zoomed", isZoomed);
    Object.assign(band.style, { top: offset(chosen[0] - view.top), height: offset(1) });
    band.hidden = !inView(chosen[0], view.top);
    paint(canvas, picture, view);
  }

  function point(cell) {
    const [row, column] = (cursor = cell);
    Object.assign(marker.style, { top: offset(row - view.top), left: offset(column - view.left), width: offset(1), height: offset(1) });
    marker.hidden = !inView(row, view.top) || !inView(column, view.left);
    const value = data.valueAt(row, column);
    const reading = element("strong", {}, value == null ? "undefined" : signed(value, 3));
    fill(readout, data.describe(labelled(data.names[row]), labelled(data.names[column])), ": ", reading);
  }

  function place(top, left) {
    const furthest = data.names.length - view.span;
    Object.assign(view, { top: within(top, furthest), left: within(left, furthest) });
    draw();
  }

  function zoom(factor, centre) {
    view.span = Math.min(data.names.length, Math.max(FEWEST_CELLS, Math.round(view.span * factor)));
    place(...centre.map((at) => at - Math.floor(view.span / 2)));
    point(centre);
  }

  function cellUnder({ clientX, clientY }) {
    const box = canvas.getBoundingClientRect();
    const cell = (pixels) => within(Math.floor((pixels / box.width) * view.span), view.span - 1);
    return [view.top + cell(clientY - box.top), view.left + cell(clientX - box.left)];
  }

  function move(steps, stride) {
    const cell = cursor.map((at, axis) => within(at + stride * steps[axis], data.names.length - 1));
    const following = (start, at) => Math.min(at, Math.max(start, at - view.span + 1));
    place(following(view.top, cell[0]), following(view.left, cell[1]));
    point(cell);
    marker.scrollIntoView({ block: "nearest" });
  }

  function grab() {
    const { top, left, span } = view;
    const cells = (pixels) => Math.round((pixels / canvas.clientWidth) * span);
    function drag(right, down) {
      place(top - cells(down), left - cells(right));
      point(cursor);
    }
    return span < data.names.length && drag;
  }

  function choose(cell, byPointer = false) {
    point(cell);
    onChoose(...cell.map((at) => data.names[at]), byPointer);
  }

  pointerGestures(canvas, { onHover: (event) => point(cellUnder(event)), onClick: (event) => choose(cellUnder(event), true), onGrab: grab });
  canvas.addEventListener("focus", () => point(cursor));
  canvas.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key in MOVES) move(MOVES[event.key], event.shiftKey ? 10 : 1);
    else if (["Enter", " "].includes(event.key)) choose(cursor);
    else if (["+", "=", "-"].includes(event.key)) zoom(event.key === "-" ? 3 : 1 / 3, cursor);
    else return;
    event.preventDefault();
  });

  function repaint() {
    picture = null;
    draw();
  }

  // Drawing can change the frame's size, so it waits for the next frame.
  new ResizeObserver(() => requestAnimationFrame(draw)).observe(frame);
  // Assigned, not added, so that an earlier model's map is let go.
  [DARK.onchange, window.onresize] = [repaint, draw];

  return {
    node: element("div.stack.map", { hidden: true }, zooming, readout, frame, legend),
    show(matrix) {
      data = matrix;
      const size = data.names.length;
      if (view.span === view.size || view.span > size) view.span = size;
      view.size = size;
      zooming.hidden = size <= FEWEST_CELLS;
      [marker.hidden, this.node.hidden, picture] = [true, false, null];
      fill(readout, element("span.quiet", {}, HINT));
      const end = (text) => element("span", {}, text);
      const [low, high] = [`${data.ends[0]} ≤ ${signed(-data.limit)}`, `≥ ${signed(data.limit)} ${data.ends[1]}`];
      fill(legend, end(low), element("span.ramp"), end(high));
    },
    /** Marks a cell as the chosen one, and brings it into view. */
    select(...labels) {
      const isFirst = !picture && labels[0] === labels[1]; // nothing has been pointed at, so the hint stays
      cursor = chosen = labels.map((label) => data.names.indexOf(label));
      const start = (now, at) => (inView(at, now) ? now : at - Math.floor(view.span / 2));
      place(start(view.top, chosen[0]), start(view.left, chosen[1]));
      if (!isFirst) point(chosen);
    },
  };
}
