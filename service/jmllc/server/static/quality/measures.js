// The model beside its baseline: in a sentence, in four figures, and in full.

import { card, element, quiet } from "../shared/dom.js";
import { count, counted, fixed, listed } from "../shared/format.js";
import { table } from "../shared/tables.js";

const MEASURES = {
  micro_f1: ["Micro-F1", "F1 over all decisions; higher is better"],
  macro_f1: ["Macro-F1", "Mean of the labels’ F1; higher is better"],
  average_precision: ["Average precision", "True labels ranked first; higher is better"],
  subset_accuracy: ["Subset accuracy", "Rows entirely right; higher is better"],
  hamming_loss: ["Hamming loss", "Decisions that are wrong; lower is better"],
  one_error: ["One-error", "Rows whose top label is wrong; lower is better"],
  ranking_loss: ["Ranking loss", "Label pairs out of order; lower is better"],
  coverage: ["Coverage", "Steps down to the last true label; lower is better"],
  brier: ["Brier score", "Squared error of probabilities; lower is better"],
};
const HEADLINES = Object.keys(MEASURES).slice(0, 4);
const [MOST_ZEROS, LEAST_F1, GOOD_F1, FEWEST_ROWS] = [0.1, 0.5, 0.7, 100];
const BASELINE =
  "The baseline ignores the features. Its F1 figures are the best achievable by giving every row the same labels. " +
  "“S = I” is the model without its learned label weights.";

/** The headline measures on which the model is no better, to the three decimals that are shown. */
function shortfalls({ measures, baseline }) {
  const isCompared = (key) => measures[key] != null && baseline?.[key] != null;
  return HEADLINES.filter((key) => isCompared(key) && Number(fixed(measures[key])) <= Number(fixed(baseline[key])));
}

/** Why a model that beats the baseline may still not be good. */
function gaps({ estimate: { per_label: figures = [], measures, rows }, promise }) {
  const measured = figures.filter(({ positives }) => positives);
  const zeros = measured.filter(({ f1 }) => f1 === 0).length;
  const mistakes = measures.micro_f1 < LEAST_F1 ? "more tags than it gets right" : "many tags";
  const reasons = [
    zeros > MOST_ZEROS * measured.length && `It never finds ${count(zeros)} of its ${counted(measured.length, "label")}.`,
    measures.micro_f1 < GOOD_F1 && `It misses or mistakes ${mistakes}, so check them.`,
    promise?.overall?.every(({ accepted }) => !accepted) && "It cannot yet apply any tag unchecked.",
    rows < FEWEST_ROWS && `It was measured on only ${counted(rows, "row")}, so these figures are rough.`,
  ];
  return reasons.filter(Boolean).join(" ");
}

export function verdict({ estimate, promise }) {
  const behind = shortfalls(estimate);
  const where = `${behind.length} of the ${HEADLINES.length} main measures (${listed(behind.map((key) => MEASURES[key][0]))})`;
  const baseline = "the baseline, which gives every row the same tags";
  let sentence = `On rows that it had not seen, and on every main measure, this model beats ${baseline}.`;
  if (behind.length) {
    const advice = 2 * behind.length >= HEADLINES.length ? "Do not rely on its tags" : "Check its tags";
    sentence = `${advice}: on ${where}, this model does no better than ${baseline}.`;
  } else if (estimate.beats_baseline === false) {
    sentence = `Do not rely on its tags yet: this model is not clearly better than ${baseline}.`;
  }
  const beats = !behind.length && estimate.beats_baseline !== false;
  const reservation = gaps({ estimate, promise });
  return element(`p.note.judgement.${beats && !reservation ? "good" : "warning"}`, { id: "judgement" }, sentence, reservation && ` ${reservation}`);
}

export function headlines(estimate) {
  const [{ measures, baseline }, behind] = [estimate, shortfalls(estimate)];
  const tile = (key) =>
    card(
      MEASURES[key][0],
      element("p.figure", {}, fixed(measures[key])),
      quiet(`baseline ${fixed(baseline?.[key])}`, behind.includes(key) && element("span.error", {}, " · not beaten")),
    );
  return element("div.tiles", {}, HEADLINES.map(tile));
}

export function measuresCard({ estimate, test }) {
  const columns = [
    ["Held out", estimate.measures],
    ["Baseline", estimate.baseline],
    ["S = I", estimate.without_S],
    [test && `Test (${counted(test.rows, "row")})`, test],
  ].filter(([, figures]) => figures);
  const rows = Object.entries(MEASURES).map(([key, [name, meaning]]) => [
    [name, element("small", {}, meaning)],
    ...columns.map(([, figures]) => fixed(figures[key])),
  ]);
  return card(
    "Measures",
    quiet(`Estimated on ${counted(estimate.rows, "training row")} by ${estimate.method}.`),
    table("Measures", ["Measure", ...columns.map(([title]) => title)], rows),
    quiet(BASELINE),
  );
}
