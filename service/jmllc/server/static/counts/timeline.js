// One tag's share over time, in the band of its interval.

import { shape } from "../progress/chart.js";
import { element } from "../shared/dom.js";
import { portion } from "../shared/format.js";
import { interval, scaleOf } from "./bars.js";

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [360, 150, 42, 8, 10, 24];
const MOST_DOTS = 40;
const PERIODS_A_YEAR = { year: 1, quarter: 4, month: 12, week: 53 };

/** The place in time of a name such as 2025-Q3, so that a period with no rows still takes up its room. */
function yearsOf(name, period) {
  const [year, part = 0] = name.match(/\d+/g).map(Number);
  return year + part / PERIODS_A_YEAR[period];
}

/** `lines` are in order of time, and each has a date. */
export function timeline(label, lines, period) {
  const [first, last, scale] = [lines[0], lines.at(-1), scaleOf(lines)];
  const [start, end] = [first, last].map(({ group }) => yearsOf(group, period));
  const x = ({ group }) =>
    LEFT + (WIDTH - LEFT - RIGHT) * (end > start ? (yearsOf(group, period) - start) / (end - start) : 0.5);
  const y = (fraction) => TOP + (HEIGHT - TOP - BOTTOM) * (1 - fraction / scale);
  const points = (name) => lines.map((line) => `${x(line)},${y(line[name] / line.rows)}`);
  const text = (left, top, anchor, words) => shape("text", { x: left, y: top, "text-anchor": anchor }, words);
  const rule = (at) => shape("line", { class: "grid", x1: LEFT, x2: WIDTH - RIGHT, y1: y(at), y2: y(at) });
  const told = (line) => `${portion(line.share)} (${interval(line)}) in ${line.group}`;
  const dot = (line) =>
    shape("circle", { class: "applied", cx: x(line), cy: y(line.share), r: 3 }, shape("title", {}, told(line)));
  const names = end > start ? { start: first, end: last } : { middle: first };
  const picture = shape(
    "svg",
    {
      viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
      role: "img",
      "aria-label": `${label}: ${Object.values(names).map(told).join(", and ")}`,
    },
    [0, scale / 2, scale].map(rule),
    [0, scale].map((at) => text(LEFT - 8, y(at) + 4, "end", portion(at))),
    Object.entries(names).map(([anchor, line]) => text(x(line), HEIGHT - 6, anchor, line.group)),
    shape("polygon", { class: "spread", points: [...points("high"), ...points("low").reverse()].join(" ") }),
    shape("polyline", { class: "applied", points: points("count").join(" ") }),
    lines.length <= MOST_DOTS && lines.map(dot),
  );
  return element("div.chart", {}, picture);
}
