// A search box and page buttons, which keep a list of thousands as light as a list of ten.

import { button, element, fill } from "./dom.js";
import { count } from "./format.js";
import { loose } from "./labels.js";
import { remembered } from "./memory.js";

/**
 * Calls `render` with the items to show. The controls stay hidden while everything fits one page.
 * The search and the page are remembered under `name`.
 */
export function pager({ name, noun, size, nameOf, render }) {
  let items = [];
  const place = remembered(`pager ${name}`, { query: "", page: 0 });
  const prompt = `Find a ${noun}`;
  const search = element("input.search", {
    type: "search",
    value: place.query,
    dir: "auto",
    "data-key": name,
    placeholder: prompt,
    "aria-label": prompt,
    oninput: () => turnTo(0),
  });
  const position = element("span.quiet", { role: "status" });
  const previous = button("Previous", () => turnTo(place.page - 1), { "data-key": `${name} previous` });
  const next = button("Next", () => turnTo(place.page + 1), { "data-key": `${name} next` });
  const controls = element("div.pager", {}, position, previous, next);
  search.hidden = controls.hidden = true;

  function turnTo(wanted) {
    if (items.length <= size) search.value = ""; // a hidden box must not filter
    const query = loose(search.value);
    const found = items.filter((item) => loose(nameOf(item)).includes(query));
    const last = Math.max(0, Math.ceil(found.length / size) - 1);
    const page = Math.max(0, Math.min(wanted, last));
    Object.assign(place, { query: search.value, page });
    const [start, stop] = [page * size, Math.min(found.length, (page + 1) * size)];
    fill(position, stop ? `${count(start + 1)}–${count(stop)} of ${count(found.length)}` : `No such ${noun}`);
    // Not `disabled`, which would throw the keyboard's focus away at either end.
    previous.setAttribute("aria-disabled", page === 0);
    next.setAttribute("aria-disabled", page === last);
    search.hidden = controls.hidden = items.length <= size;
    render(found.slice(start, stop));
  }

  return {
    search,
    controls,
    show(newItems, page = place.page) {
      items = newItems;
      turnTo(page);
    },
    /** For a list that is about something else, to which the search and the page do not apply. */
    showAfresh(newItems) {
      [items, search.value] = [newItems, ""];
      turnTo(0);
    },
    reveal(item) {
      search.value = "";
      turnTo(Math.floor(items.indexOf(item) / size));
    },
  };
}
