// The "Progress" view: how much the model does by itself, and whether to go on. It prints on one page.

import { ENCODER_OFFER, encoderCost } from "../loop/encoder.js";
import { gated } from "../loop/gate.js";
import { choosePrecision, precisionChoice } from "../loop/precision.js";
import { loop, refresh } from "../loop/state.js";
import { trainerStatus, wantEncoder } from "../loop/trainer.js";
import { follow } from "../review/store.js";
import { button, card, element, fill, quiet, withCode } from "../shared/dom.js";
import { portion } from "../shared/format.js";
import { chart } from "./chart.js";
import { applied, leftToPeople, lowerTarget, outlook, randomChecks } from "./sentences.js";
import { subject } from "./subject.js";
import { weakCard } from "./weak.js";

function lowerOffer(progress) {
  const { precision } = progress.lower_target;
  return [
    element("p", {}, lowerTarget(progress)),
    button(`Aim for ${portion(precision)}`, () => choosePrecision(precision)),
  ];
}

function content() {
  const paragraphs = ["subject", "applied", "left", "outlook", "random-checks"].map((id) => element("p", { id }));
  const [about, summary, left, advice, checks] = paragraphs;
  about.className = "quiet";
  const [lower, picture] = [element("div.actions", { id: "lower" }), element("div.chart")];
  const weak = element("div.stack", { id: "weak" });
  const printing = button("Print this page", () => print(), { class: "unprinted" });
  const encoding = button(ENCODER_OFFER, () => wantEncoder(true).catch(refresh));
  const offer = element("section.card.unprinted", {}, encoding, quiet(withCode(encoderCost(loop.queue.encoder))));
  const report = card(
    "How the tagging is going",
    summary,
    left,
    advice,
    lower,
    picture,
    checks,
    trainerStatus(),
    about,
  );
  const node = element("div.stack.report", { onopen: render }, report, precisionChoice(), weak, printing, offer);
  let [shown, shownModel] = [null, null];

  function render() {
    const { progress, queue, model } = loop;
    if (shownModel !== model) fill(weak, model?.card.weak && weakCard(model.card));
    shownModel = model;
    const now = JSON.stringify([progress, queue.encoder, model?.model_id, subject(), picture.clientWidth]);
    if (shown === now || !picture.clientWidth) return;
    shown = now;
    fill(about, subject());
    fill(summary, applied(progress, model?.card));
    fill(left, leftToPeople(progress));
    fill(advice, outlook(progress));
    fill(lower, progress.lower_target && lowerOffer(progress));
    fill(checks, randomChecks(progress)).className = progress.random_checks.falls_short ? "note warning" : "";
    fill(picture, chart(progress, picture.clientWidth));
    offer.hidden = !queue.texts?.length || queue.encoder.wanted || queue.encoder.used;
    encoding.disabled = !queue.encoder.installed;
  }

  addEventListener("resize", render);
  follow(node, render, [loop]);
  return node;
}

export const progressView = () => gated(content);
