// Tables, plain and sortable. The first cell of a row names it.

import { button, element, fill } from "./dom.js";
import { remembered } from "./memory.js";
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

/**
 * Each column is {key, title, format}. The first holds names, the second counts, and the rest numbers.
 * Ties go to the larger count, and rows with no value come last. The order is remembered under `name`.
 */
export function sortableTable(name, noun, columns, rows) {
  const order = remembered(`order ${name}`, { at: 1, ascending: false });
  const body = element("tbody");
  const cells = (row) => columns.map(({ key, format }) => format(row[key], row));
  const render = (shown) => fill(body, shown.map((row) => tableRow(cells(row))));
  const pages = pager({ name, noun, size: 15, nameOf: (row) => row[columns[0].key], render });
  const collator = new Intl.Collator(undefined, { numeric: true });

  function sorted() {
    const [{ key }, size] = [columns[order.at], columns[1].key];
    const compare = order.at === 0 ? collator.compare : (one, other) => one - other;
    for (const heading of headings) heading.removeAttribute("aria-sort");
    headings[order.at].setAttribute("aria-sort", order.ascending ? "ascending" : "descending");
    return rows.toSorted(
      (one, other) =>
        (one[key] == null) - (other[key] == null) ||
        (order.ascending ? 1 : -1) * compare(one[key], other[key]) ||
        other[size] - one[size],
    );
  }

  function sortBy(at) {
    Object.assign(order, { at, ascending: at === order.at ? !order.ascending : at === 0 });
    pages.show(sorted(), 0);
  }

  const heading = ({ title }, at) => button(title, () => sortBy(at), { "data-key": `${name} by ${title}` });
  const headings = columns.map((column, at) => element("th", { scope: "col" }, heading(column, at)));
  pages.show(sorted());
  return [pages.search, framed(name, headings, body), pages.controls];
}
