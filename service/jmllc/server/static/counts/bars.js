// Shares as bars with their intervals. They are rows of a table, so that a screen reader finds the figures.

import { element } from "../shared/dom.js";
import { count, portion, share } from "../shared/format.js";

const SCALES = [0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1];

/** The least round share that no interval of these lines goes beyond. */
export const scaleOf = (lines) => SCALES.find((scale) => lines.every(({ high, rows }) => high / rows <= scale)) ?? 1;

export const interval = ({ low, high, rows }) => `${portion(low / rows)} to ${portion(high / rows)}`;

function track(line, scale) {
  const along = (rows) => share(rows / line.rows / scale);
  return element(
    "div.track",
    {},
    element("span.level", { style: { width: along(line.count) } }),
    element("span.interval", { style: { left: along(line.low), width: along(line.high - line.low) } }),
  );
}

/** `nameOf` gives what a line is called, under the heading `noun`. */
export function bars(title, noun, lines, nameOf, scale) {
  const axis = element("div.axis", { "aria-hidden": "true" }, element("span", {}, "0%"), portion(scale));
  const headings = [noun, axis, "Share", "95% interval", "Rows"].map((text) => element("th", { scope: "col" }, text));
  function row(line) {
    const rows = [count(line.count), line.group !== null && element("span.quiet", {}, ` of ${count(line.rows)}`)];
    const cells = [track(line, scale), portion(line.count / line.rows), interval(line), rows];
    const name = element("th", { scope: "row" }, element("div.name", {}, nameOf(line)));
    return element("tr", {}, name, ...cells.map((cell) => element("td", {}, cell)));
  }
  const head = element("thead", {}, element("tr", {}, headings));
  return element("table.shares", { "aria-label": title }, head, element("tbody", {}, lines.map(row)));
}
