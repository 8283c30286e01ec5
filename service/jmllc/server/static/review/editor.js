// Deciding one row's tags. A choice changes ticks alone, and never the place of anything.

import { liveTags } from "../loop/names.js";
import { button, element, fill, named, quiet } from "../shared/dom.js";
import { percent, share } from "../shared/format.js";
import { labelled, searchText } from "../shared/labels.js";
import { pager } from "../shared/pager.js";
import { tagFinder } from "./finder.js";

const NO_TAGS = "There are no tags yet. Type the first one below.";

function likelihood(chance) {
  const level = element("span.level", { style: { width: share(chance) } });
  return [element("span.track", {}, level), element("span.value", {}, percent(chance))];
}

/** It changes the draft that it is shown. `name` tells it from another editor on the page. */
export function tagEditor(name, onConfirm) {
  const list = element("div.tags.listed", { role: "group", "aria-label": "Likeliest tags", tabindex: -1 });
  const [added, all, remark] = [element("div.added"), element("div.tags.all"), element("p.error", { role: "alert" })];
  const finder = tagFinder({ onPick: pick, onLeave: () => moveTo(cursor) });
  const render = (tags) =>
    fill(
      all,
      tags.map((tag) => line(tag)),
    );
  const pages = pager({ name, noun: "tag", size: 60, nameOf: searchText, render });
  const summary = element("summary", {}, "All tags");
  const browser = element("details", { ontoggle: browse }, summary, pages.search, all, pages.controls);
  const unticking = button("Untick all", () => {
    untickAll();
    moveTo(cursor);
  });
  const node = element(
    "div.stack.tight.editor",
    {},
    list,
    element("div.beside", {}, added, unticking),
    finder.node,
    remark,
    browser,
  );
  let [draft, cursor] = [null, 0];

  function line(tag, key) {
    const onchange = () => choose(tag, box.checked);
    const box = element("input", { type: "checkbox", value: tag, checked: draft.ticked.has(tag), onchange });
    box.ariaLabel = tag;
    if (key) box.addEventListener("focus", () => (cursor = key - 1));
    const chance = key && draft.chances.has(tag) && likelihood(draft.chances.get(tag));
    const cap = key && element("kbd", {}, key <= 9 && key);
    return element("label.tag", {}, cap, box, element("span.name", {}, labelled(tag)), chance);
  }

  function browse() {
    if (browser.open) pages.show(liveTags().sort(new Intl.Collator(undefined, { numeric: true }).compare));
  }

  function showTicks() {
    for (const box of node.querySelectorAll(".tag input")) box.checked = draft.ticked.has(box.value);
    const remove = (tag) => () => {
      choose(tag, false);
      moveTo(cursor);
    };
    const chip = (tag) => button([named(tag), " ×"], remove(tag), { class: "chip", "aria-label": `Remove ${tag}` });
    fill(added, [...draft.ticked].filter((tag) => !draft.listed.includes(tag)).map(chip));
    added.scrollLeft = added.scrollWidth;
    fill(remark);
  }

  function choose(tag, isRight) {
    if (tag === undefined) return;
    if (isRight) draft.ticked.add(tag);
    else draft.ticked.delete(tag);
    showTicks();
  }

  function pick(tag) {
    choose(tag, true);
    added.scrollIntoView({ block: "nearest" });
  }

  function moveTo(at) {
    cursor = Math.max(0, Math.min(at, draft.listed.length - 1));
    (list.querySelectorAll("input")[cursor] ?? list).focus({ preventScroll: true });
  }

  function stepTo(at) {
    moveTo(at);
    document.activeElement.scrollIntoView({ block: "nearest" });
  }

  function decide(isRight) {
    choose(draft.listed[cursor], isRight);
    stepTo(cursor + 1);
  }

  function untickAll() {
    draft.ticked.clear();
    showTicks();
  }

  function confirm(event) {
    if (!finder.input.value.trim()) return onConfirm([...draft.ticked], event);
    fill(remark, "Add the tag that you typed, or clear it, before you go on.");
    finder.input.focus();
  }

  const toggle = (tag) => choose(tag, !draft.ticked.has(tag));
  const keys = {
    Enter: confirm,
    0: untickAll,
    ArrowDown: () => stepTo(cursor + 1),
    ArrowUp: () => stepTo(cursor - 1),
    y: () => decide(true),
    n: () => decide(false),
    a: () => finder.input.focus(),
    "/": () => finder.input.focus(),
    ...Object.fromEntries(Array.from({ length: 9 }, (_, at) => [at + 1, () => toggle(draft.listed[at])])),
  };

  return {
    node,
    keys,
    confirm,
    focus: () => moveTo(cursor),
    show(next) {
      [draft, cursor] = [next, 0];
      fill(list, draft.listed.length ? draft.listed.map((tag, at) => line(tag, at + 1)) : quiet(NO_TAGS));
      finder.clear();
      browse();
      showTicks();
    },
  };
}
