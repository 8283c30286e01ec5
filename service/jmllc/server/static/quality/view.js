// The "Quality" view: the model's card, and what people have made of its answers.

import { card, element, quiet, withCode } from "../shared/dom.js";
import { labelsCard, weakestCard } from "./labels.js";
import { headlines, measuresCard, verdict } from "./measures.js";
import { originCard, settingsCard } from "./origin.js";
import { overrulingCard } from "./overruling.js";
import { promiseCard } from "./promise.js";

export function qualityView(model) {
  // A model saved from Python may have no estimate.
  const isMeasured = model.card.unmeasured_labels?.length !== model.label_names.length;
  const estimate = isMeasured && model.card.estimate;
  const { settings, problems } = model.card;
  const warnings = problems?.map(({ cause }) => cause) ?? model.card.warnings; // the cures are the trainer's options
  const overruling = overrulingCard(model);
  const figures = estimate ? measuresCard(model.card) : card("Measures", quiet("This model has no held-out estimate."));
  const left = [promiseCard(model.card, isMeasured), estimate && labelsCard(estimate), originCard(model.model_version, model.card)];
  const right = [estimate && weakestCard(estimate), overruling.node, figures, settings && settingsCard(model.card)];
  return element(
    "div.stack",
    { onopen: () => overruling.refresh?.() },
    estimate && verdict(model.card),
    warnings?.map((warning) => element("p.note.warning", {}, withCode(warning))),
    estimate && headlines(estimate),
    element("div.halves", {}, element("div.stack", {}, left), element("div.stack", {}, right)),
  );
}
