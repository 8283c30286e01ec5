// The "Tags" view: every tag with its rows, and ways to add and change them.

import { gated } from "../loop/gate.js";
import { bringBack } from "../loop/names.js";
import { loop, read, stampOf } from "../loop/state.js";
import { trainerStatus } from "../loop/trainer.js";
import { follow } from "../review/store.js";
import { button, card, element, fill, named, quiet } from "../shared/dom.js";
import { count, counted, listed } from "../shared/format.js";
import { searchText } from "../shared/labels.js";
import { pager } from "../shared/pager.js";
import { latestOnly, wording } from "../shared/tasks.js";
import { tagList } from "./adding.js";
import { editTag } from "./editing.js";
import { checkEarlierRows } from "./pass.js";

const FEWEST_EXAMPLES = 5; // as training's own warning has it

/** The rows that have it in the model's training files, which the database does not hold. */
function rowsInFiles({ label, was }, checked) {
  const { card: { data, training_rates: rates } = {}, label_names: names = [] } = loop.model ?? {};
  if (!data || data.rows <= (data.feedback?.added_rows ?? 0)) return 0;
  const rate = names.reduce((sum, name, at) => sum + ([label, ...was].includes(name) ? rates[at] : 0), 0);
  return Math.max(0, Math.round(rate * data.rows) - checked);
}

function content() {
  const [list, failure] = [element("ul.rows", { id: "tags" }), element("p.error", { role: "alert" })];
  const render = (entries) => fill(list, entries.length ? entries.map(line) : quiet(nothing()));
  const nothing = () => (loop.catalogue.catalogue.length ? "No tag matches that." : "There are no tags yet.");
  const pages = pager({ name: "tags", noun: "tag", size: 25, nameOf: ({ label }) => searchText(label), render });
  const [adding, refusal] = [
    tagList("New tags", ([label]) => reveal(label, false)),
    element("p.error", { role: "alert" }),
  ];
  const form = element("form", { onsubmit }, adding.node, refusal, element("button.primary", {}, "Add these tags"));
  const cards = [card("Your tags", failure, pages.search, list, pages.controls), card("Add tags", form)];
  const node = element(
    "div.stack",
    { onopen: load },
    trainerStatus({ onlyTrouble: true }),
    element("div.tag-cards", {}, cards),
  );
  const task = latestOnly(list);
  let [counts, lacks, stamp] = [new Map(), new Map(), null];
  let wanted = null; // a tag that has just been added or changed, and is to be shown

  function line(entry) {
    const { label, description, was, retired } = entry;
    const checked = counts.get(label) ?? 0;
    const inFiles = rowsInFiles(entry, checked);
    const rows =
      counted(checked, "checked row") + (inFiles ? ` and about ${count(inFiles)} in its training files` : "");
    const lacking = FEWEST_EXAMPLES - checked - inFiles;
    const oldNames = was.filter((name) => name !== label);
    const facts = [
      retired ? "Retired" : rows,
      !retired && lacking > 0 && `needs at least ${counted(lacking, "more example")}`,
      oldNames.length > 0 && `was ${listed(oldNames)}`,
    ];
    const [verb, act] = retired
      ? ["Bring back", () => bringBack(label).then(() => reveal(label), failed)]
      : ["Edit", () => editTag(entry, rows, reveal)];
    const about = [element("strong", {}, named(label)), element("p", { dir: "auto" }, description)];
    const summary = element("div", {}, about, quiet(facts.filter(Boolean).join(" · ")), !retired && offerOfPass(label));
    return element("li", {}, summary, button(verb, act, { "aria-label": `${verb} ${label}`, "data-tag": label }));
  }

  function offerOfPass(label) {
    const total = lacks.get(label);
    if (!total) return null;
    const checking = button("Check them", () => checkEarlierRows(label, total), {
      "aria-label": `Check earlier rows for ${label}`,
    });
    const lack = `${counted(total, "checked row")} ${total === 1 ? "has" : "have"} no answer for it.`;
    return element("div.actions", {}, quiet(lack), checking);
  }

  function reveal(label, takesFocus = true) {
    [wanted, stamp] = [{ label, takesFocus }, null];
    load();
  }

  const failed = (error) => fill(failure, wording(error));

  function show({ catalogue, rows, unanswered }) {
    const { compare } = new Intl.Collator(undefined, { numeric: true });
    [counts, lacks] = [new Map(Object.entries(rows)), new Map(Object.entries(unanswered))];
    fill(failure);
    pages.show(catalogue.sort((one, other) => one.retired - other.retired || compare(one.label, other.label)));
    const entry = catalogue.find(({ label }) => label === wanted?.label);
    if (entry) {
      pages.reveal(entry);
      const own = [...list.querySelectorAll("[data-tag]")].find(({ dataset }) => dataset.tag === entry.label);
      own.scrollIntoView({ block: "nearest" });
      if (wanted.takesFocus) own.focus();
    }
    wanted = null;
  }

  function load() {
    const now = `${stampOf(loop)} ${loop.model?.model_id}`;
    if (!node.offsetParent || stamp === now) return;
    stamp = now;
    task.start((signal) => read("catalogue?counts=true", { signal }), show, failed);
  }

  function onsubmit(event) {
    event.preventDefault();
    fill(refusal);
    adding.save().catch((error) => fill(refusal, error.problem?.cause ?? error.message));
  }

  follow(node, load, [loop]);
  return node;
}

export const tagsView = () => gated(content);
