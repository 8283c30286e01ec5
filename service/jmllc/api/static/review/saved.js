// The cards that hold a person's answers: downloading them, and clearing them away.

import { button, card, download, element, fill, quiet } from "../shared/dom.js";
import { chip } from "../shared/labels.js";
import { counted, listed } from "../shared/format.js";
import { deliveryStatus } from "./delivery.js";
import { trainingCommand, trainingFile } from "./export.js";
import { follow } from "./store.js";
import { workBesides } from "./work.js";

const LINK_LIFETIME = 60_000;
const NAMED_LABELS = 3;

function workActions(work) {
  const [node, advice] = [element("div.actions"), element("div.stack.tight")];

  function save() {
    if (!work.answers.length) return;
    const { blob, name } = trainingFile(work);
    const { href } = download(blob, name);
    setTimeout(() => URL.revokeObjectURL(href), LINK_LIFETIME);
    fill(advice, quiet("Whoever trains the model can add it to the earlier data:"), element("pre", {}, trainingCommand(work, name)));
  }

  function askToClear() {
    const unsent = work.answers.filter(({ state }) => state !== "sent").length;
    const loss = unsent ? ` ${counted(unsent, "checked row")} will be lost, unless downloaded.` : "";
    const keep = button("Keep it", offer);
    fill(node, element("p", { role: "alert" }, `Clear this work from the browser?${loss}`), button("Clear it", clear), keep);
    keep.focus();
  }

  function clear() {
    work.clear();
    fill(advice);
    offer();
  }

  const saving = button("Download training file", save);
  const offer = () => fill(node, saving, button("Clear…", askToClear));
  offer();
  return { nodes: [node, advice], saving };
}

export function workCard(model, work) {
  const [total, invented, actions] = [element("p", { id: "checked" }), element("div.chips.small"), workActions(work)];
  const node = card("Your work", total, invented, deliveryStatus(model, work), actions.nodes);
  follow(node, () => {
    const { answers, newTags } = work;
    fill(total, answers.length ? `${counted(answers.length, "row")} checked, and kept in this browser.` : "No row is checked yet.");
    fill(invented, element("span.quiet", {}, "New tags:"), newTags.map(chip)).hidden = !newTags.length;
    actions.saving.setAttribute("aria-disabled", !answers.length);
    actions.nodes[0].hidden = !answers.length && !work.file;
  });
  return node;
}

/** Work done at this address for a model with other columns or other labels. It is never sent to this one. */
export function earlierWork(own) {
  function earlierCard(work) {
    const tags = listed(work.task.label_names.slice(0, NAMED_LABELS).map((tag) => `“${tag}”`));
    const about = `${counted(work.answers.length, "row")} checked for a different model, with tags such as ${tags}.`;
    const node = card("Earlier work", element("p", {}, about), workActions(work).nodes);
    follow(node, () => (node.hidden = !work.answers.length));
    return node;
  }
  return workBesides(own).map(earlierCard);
}
