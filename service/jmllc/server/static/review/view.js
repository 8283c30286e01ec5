// The "Review" view: a way to start, the queue's rows to check, and those that are checked already.

import { deliveryStatus } from "../loop/delivery.js";
import { gated } from "../loop/gate.js";
import { loop } from "../loop/state.js";
import { trainerStatus } from "../loop/trainer.js";
import { element } from "../shared/dom.js";
import { startCard } from "../start/card.js";
import { checkedCard } from "./checked.js";
import { desk } from "./desk.js";
import { disputes } from "./disputes.js";
import { earlierWork } from "./earlier.js";
import { follow } from "./store.js";

function content() {
  const rows = desk();
  const checked = checkedCard(rows.history);
  const start = startCard({ onReplaced: rows.restart, onChange: render });
  const work = element(
    "div.stack",
    { hidden: true },
    rows.node,
    disputes(),
    trainerStatus({ onlyTrouble: true }),
    checked.node,
  );
  const node = element("div.stack", { onopen: open }, work, deliveryStatus(), start.node);

  function open() {
    rows.open();
    checked.refresh();
  }

  function render() {
    const [{ progress }, wasHidden] = [loop, work.hidden];
    work.hidden = start.isBusy() ? wasHidden : !(progress.checked + progress.waiting + progress.skipped);
    if (wasHidden && !work.hidden) queueMicrotask(open);
  }

  follow(node, render, [loop]);
  return node;
}

export function reviewView() {
  const main = gated(content);
  return element("div.stack", { onopen: () => main.dispatchEvent(new Event("open")) }, main, earlierWork());
}
