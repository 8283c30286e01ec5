// Answers that came after another person's, and differ from them. Neither wins until this person says so.

import { discard, disputed, insist } from "../loop/outbox.js";
import { loop } from "../loop/state.js";
import { button, element, fill, quiet } from "../shared/dom.js";
import { listed } from "../shared/format.js";
import { rowSummary } from "./row.js";
import { follow, store } from "./store.js";

function ownAnswer({ labels, known }) {
  if (labels) return labels.length ? listed(labels.map((tag) => `“${tag}”`)) : "no tags";
  return listed(Object.entries(known).map(([tag, isRight]) => `${isRight ? "yes" : "no"} to “${tag}”`));
}

function dispute(step) {
  const actions = [button("Keep theirs", () => discard([step])), button("Use mine", () => insist(step))];
  const said = element("p", {}, `${step.refusal} You said ${ownAnswer(step)}, which is not saved yet.`);
  return element(
    "div.note.warning.stack.tight",
    {},
    said,
    quiet(rowSummary(step)),
    element("div.actions", {}, actions),
  );
}

export function disputes() {
  const node = element("div.stack.tight", { role: "alert", hidden: true });
  let shown = "";

  function render() {
    const steps = loop.queue.texts ? disputed() : [];
    const ids = steps.map(({ id }) => id).join();
    if (ids !== shown) fill(node, steps.map(dispute)).hidden = !ids;
    shown = ids;
  }

  follow(node, render, [store, loop]);
  return node;
}
