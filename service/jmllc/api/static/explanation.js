// Why a row got one label's score.

import { latestOnly, post } from "./api.js";
import { signedBar } from "./bars.js";
import { element, fill, quiet } from "./dom.js";

const NO_EFFECTS = "Nothing moved this score from a typical row’s. Change the input and predict again.";

function effectBars(effects) {
  if (!effects.length) return quiet(NO_EFFECTS);
  const limit = Math.max(...effects.map(({ effect }) => Math.abs(effect)));
  const severalFeatures = new Set(effects.map(({ feature }) => feature)).size > 1;
  const nameOf = ({ feature, word }) => (word ? `“${word}”${severalFeatures ? ` in ${feature}` : ""}` : feature);
  return [
    element("div.bars", {}, effects.map((one) => element("div.bar", {}, signedBar(nameOf(one), one.effect, limit)))),
    quiet("Bars to the right push towards the label, and bars to the left away from it."),
  ];
}

function similarRows(similar) {
  const chip = ({ id, row, similarity }) =>
    element("span.chip.plain", {}, String(id ?? `row ${row}`), element("span.quiet", {}, ` ${similarity.toFixed(2)}`));
  return [element("h3", {}, "Most similar training rows"), element("div.chips", {}, similar.map(chip))];
}

export function explanationCard() {
  const node = element("section.card", { id: "explanation", hidden: true });
  const latest = latestOnly();

  function render(title, ...children) {
    fill(node, element("h2", {}, title), ...children).hidden = false;
  }

  function explained({ meaning, explanations: [{ labels, similar }] }) {
    const [{ label, predicted, effects }] = labels;
    render(
      `Why ${predicted ? "" : "not "}“${label}”`,
      effectBars(effects),
      similar && similarRows(similar),
      element("details", {}, element("summary", {}, "What these numbers mean"), quiet(meaning)),
    );
  }

  const failed = (error) => render("No explanation", element("p.error", {}, error.message));
  const show = (row, label) => latest(post("explain", { instances: [row], labels: [label] }), explained, failed);
  return { node, show };
}
