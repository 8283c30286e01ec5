// A box for finding any tag by name, or making a new one.

import { LONGEST_NAME, liveTags, meantName, tidied } from "../loop/names.js";
import { element, fill, named } from "../shared/dom.js";
import { labelled, loose, searchText } from "../shared/labels.js";

const MOST_MATCHES = 6;

let made = 0;

/** The closest first. A new tag is offered unless it is only another spelling of one that exists. */
function matches(typed, tags) {
  const wanted = loose(typed);
  const rank = (tag) => [tag === typed, loose(tag) === wanted, loose(tag).startsWith(wanted), true].indexOf(true);
  const found = tags.filter((tag) => loose(searchText(tag)).includes(wanted)).sort((one, other) => rank(one) - rank(other));
  const isNew = !found.some((tag) => loose(tag) === wanted);
  return [...found.slice(0, MOST_MATCHES).map((tag) => ({ tag })), ...(isNew ? [{ tag: typed, isNew }] : [])];
}

export function tagFinder({ onPick, onLeave }) {
  const id = `found-${made++}`;
  const list = element("ul.found", { id, role: "listbox", "aria-label": "Matching tags", hidden: true });
  const input = element("input", {
    role: "combobox",
    "aria-label": "Add a tag",
    "aria-controls": id,
    "aria-autocomplete": "list",
    placeholder: "Add another tag, or a new one",
    autocomplete: "off",
    autocapitalize: "none",
    maxlength: LONGEST_NAME,
    dir: "auto",
    oninput: search,
    onkeydown,
  });
  let [found, active] = [[], 0];

  function option({ tag, isNew }, at) {
    const attributes = { id: `${id}-${at}`, role: "option", "aria-selected": String(at === active), onclick: () => pick(tag) };
    return element("li", attributes, isNew ? ["Make a new tag “", named(tag), "”"] : labelled(tag));
  }

  function render() {
    fill(list, found.map(option)).hidden = !found.length;
    input.setAttribute("aria-expanded", found.length > 0);
    input.setAttribute("aria-activedescendant", found.length ? `${id}-${active}` : "");
    if (found.length) list.children[active].scrollIntoView({ block: "nearest" });
  }

  function search() {
    const typed = tidied(input.value);
    [found, active] = [typed ? matches(typed, liveTags()) : [], 0];
    render();
  }

  function clear() {
    input.value = "";
    search();
  }

  async function pick(tag) {
    const meant = await meantName(tag);
    if (meant === null) return;
    clear();
    onPick(meant);
    onLeave();
  }

  function onkeydown(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.isComposing || !(step || ["Enter", "Escape"].includes(event.key))) return;
    event.preventDefault();
    if (!found.length || event.key === "Escape") {
      clear();
      onLeave();
    } else if (step) {
      active = (active + step + found.length) % found.length;
      render();
    } else pick(found[active].tag);
  }

  clear();
  return { node: element("div.finder", {}, input, list), input, clear };
}
