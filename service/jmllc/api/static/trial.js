// The "Try it" view: a row goes in, and its labels, their reasons and the request come out.

import { addressOf, hasKey, latestOnly, post } from "./api.js";
import { button, card, element, fill, quiet } from "./dom.js";
import { explanationCard } from "./explanation.js";
import { rowFields } from "./form.js";
import { probabilitiesCard } from "./probabilities.js";
import { taggingCard } from "./tagging.js";

const shellQuoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

function curlLine(body) {
  return [
    `curl ${shellQuoted(addressOf("predict"))}`,
    "-H 'Content-Type: application/json'",
    ...(hasKey() ? ['-H "X-API-Key: $JMLLC_API_KEY"'] : []),
    `-d ${shellQuoted(JSON.stringify(body))}`,
  ].join(" \\\n  ");
}

function requestCard(line) {
  const outcome = element("span.quiet", { role: "status" });
  async function copy() {
    try {
      await navigator.clipboard.writeText(line.textContent);
      fill(outcome, "Copied.");
    } catch {
      // Browsers withhold the clipboard from pages served over plain HTTP.
      getSelection().selectAllChildren(line);
      fill(outcome, "Selected, ready to copy.");
    }
  }
  return card("The same request", line, element("div.actions", {}, button("Copy", copy), outcome));
}

export function trialView(model) {
  const fields = rowFields(model);
  const failure = element("p.error", { role: "alert" });
  const line = element("pre", { id: "curl", tabindex: 0 });
  const explanation = explanationCard();
  const probabilities = probabilitiesCard(model, (label) => explanation.show(answeredRow, label));
  const answers = element("div.stack", { id: "answers" }, probabilities.node, explanation.node);
  const latest = latestOnly();
  let answeredRow = null;

  function settle(error) {
    fields.clearError();
    fill(failure, error && !fields.showError(error) && error.message);
    answers.classList.toggle("stale", Boolean(error));
  }

  function predict(event) {
    event?.preventDefault();
    const body = { instances: [fields.row()] };
    fill(line, curlLine(body));
    function answered({ model_version, predictions }) {
      if (model_version !== model.model_version) return; // this view is about to be replaced
      settle(null);
      answeredRow = body.instances[0];
      probabilities.show(predictions[0]);
    }
    latest(post("predict", body), answered, settle);
  }

  function reset() {
    fields.reset();
    predict();
  }

  const actions = element("div.actions", {}, element("button.primary", {}, "Predict"), button("Reset", reset));
  const form = element("form", { onsubmit: predict }, ...fields.nodes, failure, actions);
  form.addEventListener("change", (event) => event.target.matches("select") && predict());
  predict();
  const keyHint = hasKey() && quiet("Set JMLLC_API_KEY in your shell to your key.");
  const extras = element("div.stack", {}, requestCard(line), taggingCard(model));
  if (keyHint) line.after(keyHint);
  return element("div.trial", {}, card("Input", form), answers, extras);
}
