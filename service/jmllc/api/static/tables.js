// Tables, plain and sortable. The first cell of a row names it.

import { button, element, fill } from "./dom.js";
import { pager } from "./pager.js";

const tableRow = ([name, ...cells]) =>
  element("tr", {}, element("th", { scope: "row" }, name), cells.map((cell) => element("td", {}, cell)));

function framed(name, headings, body) {
  const table = element("table", { "aria-label": name }, element("thead", {}, element("tr", {}, headings)), body);
  return element("div.scroller", {}, table);
}

export function table(name, titles, rows) {
  const headings = titles.map((title) => element("th", { scope: "col" }, title));
  return framed(name, headings, element("tbody", {}, rows.map(tableRow)));
}

/** Each column is {key, title, format}. The first holds names, and the rest numbers. */
export function sortableTable(name, noun, columns, rows) {
  const body = element("tbody");
  const render = (shown) => fill(body, shown.map((row) => tableRow(columns.map(({ key, format }) => format(row[key])))));
  const pages = pager({ noun, size: 15, nameOf: (row) => row[columns[0].key], render });
  const collator = new Intl.Collator(undefined, { numeric: true });

  function sortBy(at) {
    const [{ key }, before] = [columns[at], headings[at].getAttribute("aria-sort")];
    const ascending = before ? before === "descending" : at === 0;
    const compare = at === 0 ? collator.compare : (one, other) => one - other;
    for (const heading of headings) heading.removeAttribute("aria-sort");
    headings[at].setAttribute("aria-sort", ascending ? "ascending" : "descending");
    pages.show([...rows].sort((one, other) => (ascending ? 1 : -1) * compare(one[key], other[key])));
  }

  const headings = columns.map(({ title }, at) => element("th", { scope: "col" }, button(title, () => sortBy(at))));
  sortBy(1);
  return [pages.search, framed(name, headings, body), pages.controls];
}
