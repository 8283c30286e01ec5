// How each label does on held-out rows.

import { card, element, quiet } from "../shared/dom.js";
import { labelled } from "../shared/labels.js";
import { count, counted, fixed, portion } from "../shared/format.js";
import { sortableTable, table } from "../shared/tables.js";

const COLUMNS = [
  { key: "label", title: "Label", format: (label, { positives }) => [labelled(label), !positives && element("small", {}, "unmeasured")] },
  { key: "positives", title: "Rows", format: count },
  { key: "precision", title: "Precision", format: fixed },
  { key: "recall", title: "Recall", format: fixed },
  { key: "f1", title: "F1", format: fixed },
];
const [MOST_WEAKEST, STRONG_F1] = [5, 0.9];
const MEANING = "Precision is how often a label is right when given, recall how often it is given when right, and F1 blends the two.";

export function labelsCard({ per_label: figures, zero_rule: zeroRule }) {
  const rows = figures.map((row) => (row.positives ? row : { label: row.label, positives: 0 }));
  const [zeros, unmeasured] = [rows.filter(({ f1 }) => f1 === 0).length, rows.filter(({ positives }) => !positives).length];
  const counts = [
    zeros && `${count(zeros)} of ${counted(rows.length, "label")} ${zeros === 1 ? "has" : "have"} an F1 of 0: never given to a row that has the label.`,
    unmeasured && `${counted(unmeasured, "label")} ${unmeasured === 1 ? "is" : "are"} unmeasured, with no held-out rows.`,
  ];
  const summary = element("p", { id: "zeros" }, counts.filter(Boolean).join(" "));
  return card("Held out, by label", summary, sortableTable("Labels", "label", COLUMNS, rows), quiet(MEANING, " ", zeroRule));
}

/** Among labels that do equally badly, the commonest matters most. */
export function weakestCard({ per_label: figures }) {
  const weak = figures.filter(({ positives, f1 }) => positives && f1 < STRONG_F1);
  const weakest = weak.sort((one, other) => one.f1 - other.f1 || other.positives - one.positives).slice(0, MOST_WEAKEST);
  const line = ({ label, positives, recall, precision, f1 }) => [labelled(label), count(positives), portion(recall), portion(f1 ? precision : null)];
  const advice = quiet("More checked rows of these, or a clearer line between them and the others, may help.");
  return weakest.length > 0 && card("The weakest labels", table("Weakest", ["Label", "Rows", "Found", "Right when given"], weakest.map(line)), advice);
}
