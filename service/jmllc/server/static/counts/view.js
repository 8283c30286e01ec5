// The "Counts" view: how many of the queue's rows have each tag. It prints on one page.

import { gated } from "../loop/gate.js";
import { call, loop, stampOf, update } from "../loop/state.js";
import { source, today } from "../progress/subject.js";
import { follow } from "../review/store.js";
import { button, card, element, errorText, fill, named, options, quiet, save, say } from "../shared/dom.js";
import { count, counted } from "../shared/format.js";
import { latestOnly, wording } from "../shared/tasks.js";
import { charts } from "./charts.js";
import { countsFile } from "./file.js";

const PATIENCE = 600_000; // a language model may have many rows to read
const PERIODS = ["week", "month", "quarter", "year"].map((period) => [period, `Each ${period}`]);
const OUT_OF_DATE = "The rows or the model have changed since this count. Press Count to bring it up to date.";

/** It differs whenever the counts may have changed. */
const stamp = () => `${stampOf(loop)} ${loop.progress.waiting + loop.progress.skipped}`;
const reviewLink = (text) => element("a", { href: "#review" }, text);

/** An id or a text would make a group of every row. */
function splittableColumns({ columns = [], texts, id_column: id }) {
  return columns.filter((name) => name !== id && !texts?.includes(name));
}

function summary({ rows, checked_rows: checked }, { column, period }) {
  const split = column && [", by ", period && `the ${period} of `, element("strong", {}, named(column))];
  const rest =
    checked < rows ? `People checked ${count(checked)}, and the rest are estimated.` : "People checked them all.";
  const keys = `The ${period ? "band" : "thin line"} shows the 95% interval.${column ? " Each tag has its own scale." : ""}`;
  return element(
    "p",
    { id: "counted" },
    `Each tag’s share of ${counted(rows, "row")}`,
    source(),
    split,
    `. ${rest} ${keys}`,
  );
}

function narrowing({ random_rows: random, random_rows_to_halve: more }) {
  if (!more) return null;
  const sentence = random
    ? `The estimates rest on ${counted(random, "random row")}. About ${count(more)} more would halve the intervals.`
    : `About ${counted(more, "random row")} would give useful intervals.`;
  const onclick = () => update({ pass: { random: true } });
  const link = element("a.button.unprinted", { href: "#review", onclick }, "Check random rows");
  return element("div.actions", {}, element("p", { id: "halving" }, sentence), loop.progress.waiting > 0 && link);
}

function report(answer, split) {
  if (!answer.rows) return element("p", {}, "There are no rows to count. Add some in ", reviewLink("Review"), ".");
  const saving = button("Download the table", () => save(countsFile(answer.counts), "counts.csv"));
  return [
    summary(answer, split),
    answer.warnings.map((warning) => element("p.note.warning", {}, warning)),
    charts(answer.counts, split),
    narrowing(answer),
    quiet(`${answer.assumes} ${today()}, model ${answer.model_version}.`),
    element(
      "div.actions.unprinted",
      {},
      saving,
      button("Print this page", () => print()),
    ),
  ];
}

function content() {
  const column = element("select", { onchange: chooseColumn });
  const period = element("select", {}, options([["", "Each value"], ...PERIODS]));
  const field = (title, select) => element("label.field", {}, title, select);
  const [columnField, periodField] = [field("Split by", column), field("Groups", period)];
  const form = element(
    "form.splitting.unprinted",
    { onsubmit },
    columnField,
    periodField,
    element("button", {}, "Count"),
  );
  const [status, result] = [element("p.quiet.unprinted", { role: "status" }), element("div.stack", { id: "counts" })];
  const early = element(
    "p",
    {},
    "There is no model yet to count with. It comes once you have started in ",
    reviewLink("Review"),
    ".",
  );
  const node = element(
    "div.stack.report.counts",
    { onopen },
    card("How many rows have each tag", early, form, status, result),
  );
  const task = latestOnly(result, PATIENCE);
  let [asked, listed, hasFailed] = [null, null, false];

  // Counting takes seconds on a large queue, so it waits for the view to be opened or for the button.
  function recount() {
    const split = { column: column.value, period: column.value && period.value };
    const query = new URLSearchParams(
      split.column && { by: split.period ? `${split.column}:${split.period}` : split.column },
    );
    function show(answer) {
      hasFailed = false;
      fill(result, report(answer.body, split)).classList.remove("stale");
      render();
    }
    function fail(error) {
      hasFailed = true;
      fill(result).classList.remove("stale");
      fill(status, errorText(wording(error)));
    }
    asked = stamp();
    say(status, "Counting…");
    result.classList.add("stale");
    task.start((signal) => call("GET", `queue/counts?${query}`, { signal }), show, fail);
  }

  function chooseColumn() {
    period.value = ""; // which was for the last column's dates
    render();
  }

  function onsubmit(event) {
    event.preventDefault();
    recount();
  }

  function onopen() {
    if (loop.model && asked !== stamp()) recount();
  }

  function render() {
    const names = splittableColumns(loop.queue);
    if (listed !== JSON.stringify(names)) {
      listed = JSON.stringify(names);
      const chosen = names.includes(column.value) ? column.value : "";
      fill(column, options([["", "Nothing"], ...names.map((name) => [name, name])])).value = chosen;
    }
    [early.hidden, form.hidden] = [Boolean(loop.model), !loop.model];
    [columnField.hidden, periodField.hidden] = [!names.length, !column.value];
    if (!asked && node.offsetParent) onopen(); // the first model has come
    if (asked && !task.isRunning() && !hasFailed) say(status, asked !== stamp() && OUT_OF_DATE);
  }

  follow(node, render, [loop]);
  return node;
}

export const countsView = () => gated(content);
