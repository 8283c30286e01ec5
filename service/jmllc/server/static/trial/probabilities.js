// One prediction: its labels, and a bar for every label with that label's threshold marked.

import { button, card, element, fill, quiet } from "../shared/dom.js";
import { labelled, searchText, someChips } from "../shared/labels.js";
import { share, toldApart } from "../shared/format.js";
import { remembered } from "../shared/memory.js";
import { pager } from "../shared/pager.js";

const UNFAMILIAR = "This row is unfamiliar: it is unlike the training data, so treat these probabilities with care.";

const chips = (labels) => (labels.length ? someChips(labels) : element("span.quiet", {}, "No label reaches its threshold."));

/** Calls `onChoose` with the label to explain: the likeliest, until another is picked. */
export function probabilitiesCard(model, onChoose, action) {
  const warning = element("p.note.warning", { id: "unfamiliar", role: "status" });
  const verdict = element("div.chips", { id: "verdict", role: "status" });
  const list = element("div.bars", { id: "probabilities" });
  const picked = remembered("explained label", { label: null });
  const listed = remembered("predicted row", { row: null });
  let chosen = null;

  function bar({ label, probability, threshold, given }) {
    const [chance, limit] = toldApart(probability, threshold);
    const reading = `${chance}, threshold ${limit}, ${given ? "given" : "not given"}`;
    const track = element(
      "span.track",
      {},
      element(given ? "span.level.positive" : "span.level", { style: { width: share(probability) } }),
      element("span.threshold", { style: { left: share(threshold) } }),
    );
    const parts = [element("span.name", {}, labelled(label)), track, element("span.value", {}, chance)];
    function choose({ currentTarget }) {
      for (const row of list.children) row.setAttribute("aria-pressed", row === currentTarget);
      chosen = picked.label = label;
      onChoose(label);
    }
    const description = `${label}: ${reading}`;
    const state = { "aria-pressed": String(label === chosen), "aria-label": description, title: description };
    return button(parts, choose, { class: "bar", "data-key": label, ...state });
  }

  const render = (rows) => fill(list, rows.map(bar));
  const pages = pager({ name: "probabilities", noun: "label", size: 10, nameOf: (row) => searchText(row.label), render });
  const legend = quiet("The tick marks each label’s threshold. Choose a label to see why.");

  return {
    node: card("Prediction", warning, verdict, pages.search, list, pages.controls, legend, action),
    show({ labels, vector, probabilities, unfamiliar }, row) {
      const rows = model.label_names.map((label, at) => {
        return { label, probability: probabilities[at], threshold: model.thresholds[at], given: vector[at] > 0 };
      });
      rows.sort((one, other) => other.probability - one.probability);
      chosen = model.label_names.includes(picked.label) ? picked.label : (labels[0] ?? rows[0].label);
      fill(warning, unfamiliar && UNFAMILIAR);
      fill(verdict, chips(labels));
      // Another row starts from its likeliest labels. A new model's answer for the same row keeps the place.
      if (JSON.stringify(row) === listed.row) pages.show(rows);
      else pages.showAfresh(rows);
      listed.row = JSON.stringify(row);
      onChoose(chosen);
    },
  };
}
