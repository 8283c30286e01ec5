// The "Progress" view: how much the model does by itself, and whether to go on. It prints on one page.

import { ENCODER_OFFER, encoderCost } from "../loop/encoder.js";
import { gated } from "../loop/gate.js";
import { precisionChoice } from "../loop/precision.js";
import { loop, refresh } from "../loop/state.js";
import { trainerStatus, wantEncoder } from "../loop/trainer.js";
import { follow } from "../review/store.js";
import { button, card, element, fill, quiet, withCode } from "../shared/dom.js";
import { count } from "../shared/format.js";
import { chart } from "./chart.js";
import { applied, outlook, randomChecks } from "./sentences.js";

function content() {
  const [summary, checks, advice] = ["applied", "random-checks", "outlook"].map((id) => element("p", { id }));
  const [picture, counts] = [element("div.chart"), quiet()];
  const printing = button("Print this page", () => print(), { class: "unprinted" });
  const encoding = button(ENCODER_OFFER, () => wantEncoder(true).catch(refresh));
  const offer = element("section.card.unprinted", {}, encoding, quiet(withCode(encoderCost(loop.queue.encoder))));
  const report = card("How the tagging is going", summary, advice, picture, checks, trainerStatus(), counts);
  const node = element("div.stack.report", { onopen: render }, report, precisionChoice(), printing, offer);
  let shown = null;

  function render() {
    const { progress, queue } = loop;
    const now = JSON.stringify([progress, queue.encoder, picture.clientWidth]);
    if (shown === now || !picture.clientWidth) return;
    shown = now;
    fill(summary, applied(progress));
    fill(advice, outlook(progress));
    fill(checks, randomChecks(progress)).className = progress.random_checks.falls_short ? "note warning" : "";
    fill(picture, chart(progress, picture.clientWidth));
    const day = new Date().toLocaleDateString(undefined, { dateStyle: "long" });
    const rows = ["checked", "waiting", "skipped"].map((state) => `${count(progress[state])} ${state}`);
    fill(counts, `${day}. Rows: ${rows.join(", ")}.`);
    offer.hidden = !queue.texts?.length || queue.encoder.wanted || queue.encoder.used;
    encoding.disabled = !queue.encoder.installed;
  }

  addEventListener("resize", render);
  follow(node, render, [loop]);
  return node;
}

export const progressView = () => gated(content);
