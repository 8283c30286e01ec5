// A yes-or-no pass over the checked rows that have no answer for one tag, the likeliest first.

import { deliveryStatus } from "../loop/delivery.js";
import { answer, unsent } from "../loop/outbox.js";
import { call } from "../loop/state.js";
import { disputes } from "../review/disputes.js";
import { keyHandler } from "../review/keys.js";
import { rowContent } from "../review/row.js";
import { pressGuard } from "../review/seen.js";
import { modal } from "../shared/dialog.js";
import { button, element, fill, quiet, say } from "../shared/dom.js";
import { count } from "../shared/format.js";
import { descriptionOf } from "../shared/labels.js";
import { latestOnly, wording } from "../shared/tasks.js";

const AT_A_TIME = 5; // so that what the model has just learned soon orders the rows
const ENOUGH_MISSES = 30; // in a row, among those that the model finds likeliest
const FEWEST_FOUND = 3; // before the model's order says much

/** `total` is how many rows lack an answer. */
export function checkEarlierRows(tag, total) {
  const [content, tally] = [element("div.stack.tight", { id: "earlier-row", tabindex: -1 }), quiet()];
  const [advice, failure] = [element("p.note", { role: "status" }), element("p.error", { role: "alert" })];
  const action = (text, key, onclick) =>
    button([text, element("kbd", { "aria-hidden": "true" }, key)], onclick, { "aria-keyshortcuts": key });
  const keys = { y: (event) => decide(true, event), n: (event) => decide(false, event), u: undo };
  const buttons = [action("Yes", "Y", keys.y), action("No", "N", keys.n), action("Undo", "U", undo)];
  const closing = button("Close", () => node.close());
  const actions = element("div.actions.steps", {}, buttons, closing);
  const about = descriptionOf(tag) && quiet(descriptionOf(tag));
  const parts = [about, content, tally, advice, failure, disputes(), deliveryStatus(), actions];
  const node = modal(`Does this row have “${tag}”?`, parts);
  const [task, guard, done] = [latestOnly(content), pressGuard(), []];
  let [rows, shown, hasEnded] = [[], undefined, false];

  function take() {
    const passed = () => new Set([...done.map(({ row }) => row.key), rows[0]?.key]);
    const json = { label: tag, rows: Math.min(500, AT_A_TIME + 1 + unsent().length) };
    task.start(
      (signal) => call("POST", "queue/next", { json, signal }),
      ({ body }) => {
        const [isRanked, seen] = [body.label_names.includes(tag), passed()];
        const fresh = body.rows.filter(({ key }) => !seen.has(key)).map((row) => ({ ...row, isRanked }));
        [rows, hasEnded] = [[...rows.slice(0, 1), ...fresh], !fresh.length];
        fill(failure);
        render();
      },
      (error) => fill(failure, wording(error)),
    );
  }

  function verdict() {
    if (!shown && hasEnded) return "Every checked row now has an answer for this tag.";
    const found = done.filter(({ isRight }) => isRight).length;
    const latest = done.slice(-ENOUGH_MISSES);
    const isDry = latest.length === ENOUGH_MISSES && latest.every(({ row, isRight }) => row.isRanked && !isRight);
    if (!isDry) return null;
    const run = `None of the last ${ENOUGH_MISSES} likeliest rows had it`;
    if (found >= FEWEST_FOUND)
      return `${run}, so you can leave the rest to the model. A few of its rows may still be among them.`;
    return `${run}, but the model has too few examples to go by. Describe the tag, or search for rows in Review.`;
  }

  function render() {
    if (rows[0] !== shown) {
      [shown] = rows;
      fill(content, shown && rowContent(shown));
      guard.restart();
    }
    const found = done.filter(({ isRight }) => isRight).length;
    say(tally, `${count(done.length)} of ${count(Math.max(total, done.length))} answered · ${count(found)} have it`);
    say(advice, verdict());
    for (const [at, one] of buttons.entries()) one.setAttribute("aria-disabled", at < 2 ? !shown : !done.length);
  }

  function decide(isRight, event) {
    if (!shown || !guard.allows(event)) return;
    done.push({ row: rows.shift(), isRight, undo: answer(shown, { known: { [tag]: isRight }, seen: 0 }) });
    if (rows.length < 3 && !task.isRunning()) take();
    render();
  }

  function undo() {
    const last = done.pop();
    last?.undo();
    if (last) rows.unshift(last.row);
    render();
  }

  node.addEventListener("keydown", keyHandler(keys));
  content.focus();
  render();
  take();
}
