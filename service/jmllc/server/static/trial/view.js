// The "Try it" view: a row goes in, and its labels, their reasons and the request come out.

import { post } from "../shared/api.js";
import { button, card, element, fill, quiet } from "../shared/dom.js";
import { latestOnly, wording } from "../shared/tasks.js";
import { correctionActions } from "./correction.js";
import { explanationCard } from "./explanation.js";
import { rowFields } from "./form.js";
import { probabilitiesCard } from "./probabilities.js";
import { requestCard } from "./request.js";
import { taggingCard } from "./tagging.js";

const TYPING_PAUSE = 350;

export function trialView(model) {
  const fields = rowFields(model, edited);
  const failure = element("p.error", { id: "failure", role: "alert" });
  const pending = element("span.quiet", { id: "pending", role: "status" });
  const [request, explanation, correction] = [requestCard("The same request"), explanationCard(model), correctionActions(model)];
  const probabilities = probabilitiesCard(model, (label) => explanation.show(answeredRow, label), correction.node);
  const answers = element("div.stack", { id: "answers", hidden: true }, probabilities.node, explanation.node);
  const invitation = card("Prediction", quiet("Type or paste some text, and its labels will appear here."));
  const task = latestOnly(answers);
  let [answeredRow, timer] = [null, null];

  /** Whatever is shown or on its way is for another row than the form's. */
  function outdate() {
    clearTimeout(timer);
    task.cancel();
    explanation.cancel();
    correction.offer(null);
    answers.classList.add("stale");
    request.show({ instances: [fields.row()] });
    invitation.hidden = !fields.isBlank();
    answers.hidden ||= fields.isBlank();
    fill(pending, !fields.isBlank() && "Predicting…");
  }

  function edited() {
    outdate();
    timer = setTimeout(predict, TYPING_PAUSE);
  }

  function refused(error, submitted) {
    fill(pending);
    fill(failure, !fields.showError(error, submitted) && wording(error));
  }

  function predict(submission) {
    submission?.preventDefault();
    outdate();
    fields.clearError();
    fill(failure);
    if (fields.isBlank()) return;
    const row = fields.row();
    function answered({ predictions: [prediction] }) {
      fill(pending);
      fill(failure);
      answers.classList.remove("stale");
      answers.hidden = false;
      answeredRow = row;
      probabilities.show(prediction, row);
      correction.offer(row, prediction);
    }
    const work = (signal) => post("predict", { instances: [row] }, { signal, model });
    task.start(work, answered, (error) => refused(error, Boolean(submission)));
  }

  function reset() {
    fields.reset();
    predict();
  }

  const actions = element("div.actions", {}, element("button.primary", {}, "Predict"), button("Reset", reset), pending);
  const form = element("form", { onsubmit: predict }, fields.nodes, failure, actions);
  predict();
  const extras = element("div.stack", {}, taggingCard(model), request.node);
  return element("div.trial", {}, card("Input", form), element("div.outcome", {}, invitation, answers), extras);
}
