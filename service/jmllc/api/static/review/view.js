// The "Review" view: a file's rows one at a time, each with its suggested tags to confirm or put right.

import { button, card, element, fill, named, quiet } from "../shared/dom.js";
import { count, counted, listed } from "../shared/format.js";
import { deliveryReminder } from "./delivery.js";
import { tagsOf } from "./draft.js";
import { tagEditor } from "./editor.js";
import { keyHandler } from "./keys.js";
import { openingCard } from "./opening.js";
import { rowContent } from "./row.js";
import { earlierWork, workCard } from "./saved.js";
import { session } from "./session.js";
import { follow } from "./store.js";
import { workFor } from "./work.js";

const SHORTCUTS = [["1–9", "tick or untick"], ["↑ ↓", "move"], ["Y", "right"], ["N", "wrong"], ["A", "add a tag"]];
const ALREADY_SENT = "The service may already have your earlier answer. Confirm this row again to replace it.";

const keyCap = (key) => element("kbd", { "aria-hidden": "true" }, key);
const action = (text, key, onclick, attributes) =>
  button([element("span", {}, text), keyCap(key)], onclick, { "aria-keyshortcuts": key, ...attributes });

export function reviewView(model) {
  const work = workFor(model);
  const steps = session(work);
  const editor = tagEditor(model, work, { onChange: steps.choose, onConfirm: confirm });
  const [position, tally, bar] = [element("h2", { id: "position" }), quiet(), element("progress", { "aria-label": "Rows checked" })];
  const [content, ending] = [element("div.stack.tight", { id: "row" }), element("section.card.ending", { tabindex: -1 })];
  const news = element("p.quiet.news", { id: "news", role: "status" });
  const undoing = action("Undo", "U", undo);
  const actions = element("div.actions.steps", {}, action("Confirm row", "Enter", editor.confirm, { class: "primary" }), action("Skip", "S", skip), undoing);
  const legend = element("p.quiet.shortcuts", {}, SHORTCUTS.map(([key, effect]) => element("span", {}, element("kbd", {}, key), effect)));
  const desk = element("div.desk", {}, element("section.card", {}, position, content), card("Tags", editor.node, actions, legend));
  const [opening, saved] = [openingCard(model, work, () => arrive("")), workCard(model, work)];
  const heading = element("div.progress", {}, tally, deliveryReminder(model, work, saved), news);
  const sheet = element("div.stack.tight", {}, heading, bar, desk, ending);
  const cards = element("div.halves", {}, opening, element("div.stack", {}, saved, earlierWork(work)));
  const view = element("div.stack.review", {}, sheet, cards);
  let shown = null;

  function showEnding({ all, skipped }) {
    const returning = skipped > 0 && button(`Go back to the ${counted(skipped, "skipped row")}`, returnToSkipped, { class: "primary" });
    const title = skipped ? "That was the last row" : `All done: ${counted(all, "row")} checked`;
    const next = quiet("You can download your work below, or open another file.");
    fill(ending, element("h2", {}, title), next, element("div.actions", {}, returning, steps.canUndo() && action("Undo", "U", undo)));
  }

  function render() {
    sheet.hidden = !work.file;
    if (!work.file) return;
    const [{ at, row, draft }, counts] = [steps.current(), steps.counts()];
    const skipped = counts.skipped > 0 && `, ${count(counts.skipped)} skipped`;
    fill(tally, element("strong", {}, named(work.file.name)), ` · ${count(counts.done)} of ${count(counts.all)} checked`, skipped);
    Object.assign(bar, { max: counts.all, value: counts.done });
    undoing.setAttribute("aria-disabled", !steps.canUndo());
    [desk.hidden, ending.hidden] = [!row, Boolean(row)];
    if (!row) return showEnding(counts);
    fill(position, `Row ${count(at + 1)} of ${count(counts.all)}`);
    if (row.key !== shown) fill(content, rowContent(model, row));
    shown = row.key;
    editor.show(row, draft);
  }

  /** After a step to another row: says what happened, and puts the row in sight and under the keyboard. */
  function arrive(happened) {
    fill(news, happened);
    if (desk.hidden) ending.focus({ preventScroll: true });
    else editor.focus();
    if (sheet.getBoundingClientRect().top < 0) sheet.scrollIntoView();
  }

  function confirm(draft) {
    const [{ at }, tags] = [steps.current(), tagsOf(draft)];
    steps.confirm(draft);
    arrive(`Row ${count(at + 1)}: ${tags.length ? listed(tags) : "no tags"}.`);
  }

  function skip() {
    const { at } = steps.current();
    steps.skip();
    arrive(`Row ${count(at + 1)} skipped.`);
  }

  function undo() {
    if (steps.canUndo()) arrive(["tried", "sent"].includes(steps.undo()?.state) ? ALREADY_SENT : "Undone.");
  }

  function returnToSkipped() {
    steps.returnToSkipped();
    arrive("");
  }

  const [onRowKey, onEndKey] = [keyHandler({ ...editor.keys, s: skip, u: undo }), keyHandler({ u: undo })];
  function onKey(event) {
    if (!view.isConnected) document.removeEventListener("keydown", onKey);
    else if (sheet.offsetParent) (desk.hidden ? onEndKey : onRowKey)(event);
  }

  saved.addEventListener("submit", () => work.file && arrive("")); // the key's form, which then goes
  document.addEventListener("keydown", onKey);
  follow(view, render);
  return view;
}
