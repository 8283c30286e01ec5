// A search box and page buttons, which keep a list of thousands as light as a list of ten.

import { button, element, fill } from "./dom.js";
import { count } from "./format.js";

/** Calls `render` with the items to show. The controls stay hidden while everything fits one page. */
export function pager({ noun, size, nameOf, render }) {
  let items = [];
  let page = 0;
  const prompt = `Find a ${noun}`;
  const search = element("input.search", {
    type: "search",
    placeholder: prompt,
    "aria-label": prompt,
    oninput: () => turnTo(0),
    onchange: (event) => event.stopPropagation(), // searching does not edit the form around it
  });
  const position = element("span.quiet", { role: "status" });
  const previous = button("Previous", () => turnTo(page - 1));
  const next = button("Next", () => turnTo(page + 1));
  const controls = element("div.pager", {}, position, previous, next);

  function turnTo(wanted) {
    const query = search.value.trim().toLowerCase();
    const found = items.filter((item) => nameOf(item).toLowerCase().includes(query));
    const last = Math.max(0, Math.ceil(found.length / size) - 1);
    page = Math.max(0, Math.min(wanted, last));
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
    show(newItems) {
      items = newItems;
      turnTo(0);
    },
    reveal(item) {
      search.value = "";
      turnTo(Math.floor(items.indexOf(item) / size));
    },
  };
}
