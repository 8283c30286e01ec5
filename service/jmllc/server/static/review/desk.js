// The queue's rows one at a time, each with its suggested tags to confirm or put right.

import { stuckAnswers } from "../loop/delivery.js";
import { outbox, unsent } from "../loop/outbox.js";
import { loop, update } from "../loop/state.js";
import { button, card, element, fill, quiet, say } from "../shared/dom.js";
import { count, counted, listed } from "../shared/format.js";
import { tagEditor } from "./editor.js";
import { hand } from "./hand.js";
import { keyHandler } from "./keys.js";
import { rowContent } from "./row.js";
import { pressGuard } from "./seen.js";
import { follow, store } from "./store.js";

const ANSWERED = "Someone else has just checked this row. Skip it to leave their tags as they are.";
const UNFAMILIAR = "This row is unlike those that the model has learned from, so trust its suggestions less.";
const SHORTCUTS = [
  ["1–9", "tick or untick"],
  ["0", "untick all"],
  ["↑ ↓", "move"],
  ["Y", "right"],
  ["N", "wrong"],
  ["A", "add a tag"],
];

const keyCap = (key) => element("kbd", { "aria-hidden": "true" }, key);
const action = (text, key, onclick, attributes) =>
  button([element("span", {}, text), keyCap(key)], onclick, { "aria-keyshortcuts": key, ...attributes });

function noRow(isTaking) {
  const { waiting, skipped } = loop.progress;
  if (loop.problem || outbox.problem) return ["Waiting for the service", "The next row comes when it is back."];
  if (isTaking || unsent().length) return ["Getting the next row…", ""];
  if (waiting && loop.pass) return ["No random row is free", "Go back to the most useful rows to check the rest."];
  if (waiting) return ["No row is free", "The last rows are open elsewhere. Any that are left there come back here."];
  return ["No row is waiting", skipped ? `You can bring back the ${counted(skipped, "skipped row")} below.` : ""];
}

export function desk() {
  const rows = hand(render);
  const editor = tagEditor("review tags", confirm);
  const [tally, news] = [element("p", { id: "tally" }), element("p.quiet", { id: "news", role: "status" })];
  const [bar, content] = [
    element("progress", { "aria-label": "Rows checked" }),
    element("div.stack.tight", { id: "row" }),
  ];
  const answered = element("p.note.warning", { role: "alert" });
  const leaving = button("Go back to the most useful rows", () => update({ pass: null }));
  const random = element("div.actions", {}, "These rows are drawn at random, which narrows the counts.", leaving);
  const [undoing, lateUndoing] = [action("Undo", "U", undo), action("Undo", "U", undo)];
  const confirming = action("Confirm row", "Enter", editor.confirm, { class: "primary" });
  const actions = element("div.actions.steps", {}, confirming, action("Skip", "S", skip), undoing);
  const shortcuts = SHORTCUTS.map(([key, effect]) => element("span", {}, keyCap(key), effect));
  const tags = card("Tags", editor.node, actions, element("p.quiet.shortcuts", {}, shortcuts));
  const table = element("div.desk", {}, card("Which tags does this row have?", content, answered), tags);
  const [title, advice] = [element("h2"), quiet()];
  const lastSteps = element("div.actions", {}, element("a.button", { href: "#finish" }, "Get your file"), lateUndoing);
  const ending = element("section.card.ending", { tabindex: -1 }, title, advice, lastSteps);
  const node = element("div.stack.tight", {}, element("div.progress", {}, tally, news), bar, random, table, ending);
  const guard = pressGuard();
  let [shown, pass, database, revision] = [null, loop.pass, loop.queue.database, loop.catalogue.revision];

  const focus = () => (shown ? editor.focus() : ending.focus({ preventScroll: true }));

  function show(row) {
    const hasFocus = node.contains(document.activeElement) || document.activeElement === document.body;
    shown = row;
    guard.restart();
    [table.hidden, ending.hidden] = [!row, Boolean(row)];
    if (row) {
      fill(content, rowContent(row), row.unfamiliar && row.draft.chances.size > 0 && quiet(UNFAMILIAR));
      editor.show(row.draft);
    }
    if (hasFocus) focus();
  }

  function render() {
    const [{ checked, waiting, skipped }, stuck] = [loop.progress, stuckAnswers().length];
    const counts = [`${count(checked)} checked`, stuck && `${count(stuck)} not sent yet`, `${count(waiting)} waiting`];
    say(tally, [...counts, skipped && `${count(skipped)} skipped`].filter(Boolean).join(" · "));
    Object.assign(bar, { max: checked + waiting + skipped || 1, value: checked });
    undoing.setAttribute("aria-disabled", !rows.canUndo());
    lateUndoing.hidden = !rows.canUndo();
    const [heading, text] = noRow(rows.isTaking());
    say(title, heading);
    say(advice, text);
    if (loop.queue.texts && rows.current() !== shown) show(rows.current());
    say(answered, shown?.isAnswered && ANSWERED);
    random.hidden = !loop.pass;
  }

  function arrive(happened) {
    fill(news, happened);
    focus();
    if (node.getBoundingClientRect().top < 0) node.scrollIntoView();
  }

  function confirm(labels, event) {
    if (!guard.allows(event)) return;
    rows.confirm(labels);
    arrive(`Last row: ${labels.length ? listed(labels) : "no tags"}.`);
  }

  function skip(event) {
    if (!guard.allows(event)) return;
    rows.skip();
    arrive("Last row: skipped.");
  }

  function undo() {
    if (!rows.canUndo()) return;
    arrive(rows.undo() ? "Undone." : "Undone: the row that you changed has its earlier tags again.");
  }

  function noteChange(row, takeBack) {
    rows.history.add(row, takeBack);
    fill(news, "Last step: an earlier row was changed.");
  }

  function keepUp() {
    if (database !== loop.queue.database || (!loop.queue.texts && rows.size())) {
      database = loop.queue.database;
      rows.restart();
    }
    if (pass !== loop.pass) {
      pass = loop.pass;
      rows.release();
    }
    if (node.offsetParent && !document.hidden && loop.queue.texts) {
      rows.renew();
      if (loop.progress.waiting > rows.size()) rows.take();
    }
    render();
  }

  async function restart() {
    revision = loop.catalogue.revision;
    await rows.restart();
    keepUp();
  }

  function ignoreSecondTap(event) {
    if (!event.detail || guard.allows(event)) return;
    event.preventDefault();
    event.stopPropagation();
  }

  const [onRowKey, onEndKey] = [keyHandler({ ...editor.keys, s: skip, u: undo }), keyHandler({ u: undo })];
  document.addEventListener("keydown", (event) => {
    const isOurs = node.contains(event.target) || event.target.matches("body, [role=tab]");
    if (node.offsetParent && isOurs && !document.querySelector("dialog")) (shown ? onRowKey : onEndKey)(event);
  });
  node.addEventListener("click", ignoreSecondTap, { capture: true });
  addEventListener("pagehide", rows.release);
  follow(node, keepUp, [loop, outbox, store]);
  return {
    node,
    restart,
    history: { ...rows.history, add: noteChange, undo },
    open: () => (revision === loop.catalogue.revision ? keepUp() : restart()),
  };
}
