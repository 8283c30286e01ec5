// The tab list. The open tab is named in the address's fragment, so that links, Back and Forward reach it.

import { byId } from "./dom.js";

/** Calls `onOpen` with each tab's name as it opens, and returns a function giving the open one. */
export function tabs(list, onOpen) {
  const buttons = [...list.children];
  const names = buttons.map((tab) => tab.id.replace("tab-", ""));
  const current = () => names.find((name) => location.hash === `#${name}`) ?? names[0];

  function render() {
    buttons.forEach((tab, at) => {
      const open = names[at] === current();
      tab.setAttribute("aria-selected", open);
      tab.tabIndex = open ? 0 : -1;
      byId(tab.getAttribute("aria-controls")).hidden = !open;
    });
    onOpen(current());
  }

  function open(at) {
    if (names.at(at) !== current()) history.pushState(null, "", `#${names.at(at)}`);
    render();
    buttons.at(at).focus();
  }

  buttons.forEach((tab, at) => {
    tab.addEventListener("click", () => open(at));
    tab.addEventListener("keydown", (event) => {
      const target = { ArrowRight: (at + 1) % names.length, ArrowLeft: at - 1, Home: 0, End: -1 }[event.key];
      if (target === undefined || event.altKey) return;
      event.preventDefault();
      open(target);
    });
  });
  addEventListener("hashchange", render);
  render();
  return current;
}
