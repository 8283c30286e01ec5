// Correcting the answer for the row in the form.

import { deliveryStatus } from "../loop/delivery.js";
import { gated } from "../loop/gate.js";
import { isReady } from "../loop/state.js";
import { changeTags } from "../review/changing.js";
import { newDraft } from "../review/draft.js";
import { follow } from "../review/store.js";
import { button, element, fill } from "../shared/dom.js";
import { listed } from "../shared/format.js";

// By row. They outlive the view, since a correction soon brings a new model.
const saved = new Map();
const corrections = new EventTarget();

function remember(key, correction) {
  saved.set(key, correction);
  corrections.dispatchEvent(new Event("change"));
}

export function correctionActions(model) {
  const opener = button("Correct this answer", begin);
  const [status, gate] = [element("div.actions", { id: "corrected", role: "status" }), gated(deliveryStatus)];
  const node = element("div.stack.tight", {}, element("div.actions", {}, opener), status, gate);
  let [row, prediction, wasAsked] = [null, null, false];

  function takeBack() {
    for (const undo of saved.get(row.key).undos) undo();
    remember(row.key, null);
    opener.focus();
  }

  function render() {
    const { labels } = saved.get(row?.key) ?? {};
    const tags = labels?.length ? listed(labels) : "no tags";
    fill(status, labels && [`Saved with ${tags}.`, button("Take it back", takeBack)]);
    opener.setAttribute("aria-disabled", !row);
    gate.hidden = !wasAsked && !labels;
  }

  function begin() {
    wasAsked = true;
    render();
    if (!row || !isReady()) return gate.querySelector("input").focus();
    const { key } = row;
    const draft = newDraft({ ...prediction, names: model.label_names }, saved.get(key)?.labels);
    changeTags(row, draft, (labels, undo) => {
      remember(key, { labels, undos: [undo, ...(saved.get(key)?.undos ?? [])] });
    });
  }

  follow(node, render, [corrections]);
  return {
    node,
    /** `instance` is null while the answer that is shown is not for the row in the form. */
    offer(instance, answer) {
      [row, prediction] = [instance && { instance, key: JSON.stringify(instance) }, answer];
      render();
    },
  };
}
