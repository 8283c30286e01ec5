// Two lines against the rows checked: the share of tags that is applied, and how many of those were right.

import { element, fill } from "../shared/dom.js";
import { count, portion } from "../shared/format.js";

const [HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [260, 46, 20, 12, 44];
const FEWEST_TAGS = 10; // before their share is drawn

export function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return fill(node, ...children);
}

/** Round numbers from 0, the last of which is at least `most`. */
function ticksTo(most) {
  const unit = 10 ** Math.floor(Math.log10(most / 5));
  const step = [1, 2, 5, 10].map((factor) => factor * unit).find((size) => most / size <= 5);
  return Array.from({ length: Math.ceil(most / step) + 1 }, (_, at) => at * step);
}

export function chart({ checked, history, random_checks: checks, precision }, width) {
  const applied = history.filter(({ tags }) => tags != null).map((point) => [point.checked, point.tags]);
  const judged = checks.history.filter(({ accepted }) => accepted >= FEWEST_TAGS);
  const right = judged.map((point) => [point.checked, point.right / point.accepted]);
  const ticks = ticksTo(Math.max(100, checked, ...applied.map(([rows]) => rows)));
  const x = (rows) => LEFT + ((width - LEFT - RIGHT) * rows) / ticks.at(-1);
  const y = (fraction) => TOP + (HEIGHT - TOP - BOTTOM) * (1 - fraction);
  const rule = (at, kind) => shape("line", { class: kind, x1: LEFT, x2: width - RIGHT, y1: y(at), y2: y(at) });
  const text = (left, top, anchor, words) => shape("text", { x: left, y: top, "text-anchor": anchor }, words);
  const line = (kind, points) => [
    shape("polyline", { class: kind, points: points.map(([rows, at]) => `${x(rows)},${y(at)}`).join(" ") }),
    points.slice(-1).map(([rows, at]) => shape("circle", { class: kind, cx: x(rows), cy: y(at), r: 4 })),
  ];
  const described = applied.map(([rows, at]) => `${portion(at)} at ${rows} rows`).join(", ");
  const picture = shape(
    "svg",
    { viewBox: `0 0 ${width} ${HEIGHT}`, role: "img", "aria-label": `Tags applied by itself: ${described || "none"}` },
    [0, 0.25, 0.5, 0.75, 1].map((at) => [rule(at, "grid"), text(LEFT - 8, y(at) + 4, "end", portion(at))]),
    ticks.map((rows) => text(x(rows), y(0) + 18, "middle", count(rows))),
    text(x(ticks.at(-1) / 2), HEIGHT - 6, "middle", "Rows checked"),
    rule(precision, "target"),
    line("right", right),
    line("applied", applied),
  );
  const names = {
    applied: "Tags applied by itself (expected)",
    right: "Of those, right in the random checks so far",
    target: `Target: ${portion(precision)} right`,
  };
  const keys = Object.entries(names).map(([kind, name]) => element(`span.key.${kind}`, {}, name));
  return [picture, element("p.quiet.keys", {}, keys)];
}
