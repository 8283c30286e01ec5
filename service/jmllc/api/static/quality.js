// The "Quality" view: the model's card.

import { card, element, quiet } from "./dom.js";
import { count, counted, fixed, significant } from "./format.js";
import { sortableTable, table } from "./tables.js";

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
const LABEL_COLUMNS = [
  { key: "label", title: "Label", format: String },
  { key: "positives", title: "Rows", format: count },
  { key: "precision", title: "Precision", format: fixed },
  { key: "recall", title: "Recall", format: fixed },
  { key: "f1", title: "F1", format: fixed },
];
const BASELINE =
  "The baseline ignores the features. Its F1 figures are the best achievable by giving every row the same labels. " +
  "“S = I” is the model without its learned label weights.";

function facts(pairs) {
  const known = pairs.filter(([, value]) => value || value === 0);
  return element("dl", {}, known.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));
}

function headlines({ measures, baseline }) {
  const tile = (key) =>
    card(MEASURES[key][0], element("p.figure", {}, fixed(measures[key])), quiet(`baseline ${fixed(baseline?.[key])}`));
  return element("div.tiles", {}, Object.keys(MEASURES).slice(0, 4).map(tile));
}

function measuresCard({ estimate, test }) {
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

function searchSummary({ trials, rows, finished }) {
  const bestOfKind = new Map();
  for (const trial of [...trials].sort((one, other) => other.won - one.won || one.error - other.error)) {
    const kind = `${trial.kernel}, ${trial.scale} scaling${trial.relevance_rounds ? ", weighted columns" : ""}`;
    if (!bestOfKind.has(kind)) bestOfKind.set(kind, trial);
  }
  const lines = [...bestOfKind].map(([kind, { won, error }]) => [
    [`${kind} `, won && element("span.chip", {}, "chosen")],
    fixed(error),
  ]);
  const tried = `Tuning tried ${counted(trials.length, "setting")} on ${counted(rows, "row")}`;
  return element(
    "details",
    {},
    element("summary", {}, tried, !finished && ", until its time ran out"),
    table("Tuning", ["Best of each kind", "Error (baseline 1)"], lines),
  );
}

function settingsCard({ settings, search }) {
  const numbers = Object.entries({ σ: "sigma", "λ₁": "lambda1", "λ₂": "lambda2", "λ₃": "lambda3" })
    .filter(([, key]) => settings[key] != null)
    .map(([symbol, key]) => `${symbol} = ${significant(settings[key])}`);
  const landmarks = settings.landmarks && counted(settings.landmarks, "landmark");
  const solver = [settings.solver, landmarks, settings.exact ? "exact" : "approximate", settings.streamed && "streamed"];
  const chosen = facts([
    ["Preset", settings.preset],
    ["Model", `${settings.kernel} kernel, ${settings.loss} loss`],
    ["Scaling", `${settings.scale}${settings.relevance_weights ? ", columns weighted by relevance" : ""}`],
    ["Parameters", numbers.join(", ")],
    ["Thresholds", settings.optimize ? `tuned for ${settings.optimize}` : "at a score of 0"],
    ["Solver", solver.filter(Boolean).join(", ")],
  ]);
  return card(search ? "What tuning chose" : "Settings (not tuned)", chosen, search && searchSummary(search));
}

function originCard(version, { created, data, libraries }) {
  const sizes = ["row", "feature", "label"].filter((noun) => data?.[`${noun}s`] != null);
  const origin = facts([
    ["Version", version],
    ["Trained", created && new Date(created).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" })],
    ["Data", data?.name],
    ["Size", sizes.map((noun) => counted(data[`${noun}s`], noun)).join(", ")],
    ["Data digest", data?.digest && element("code", {}, data.digest)],
    ["Made by", libraries && `jmllc ${libraries.jmllc}`],
  ]);
  return card("Version and data", origin);
}

export function qualityView({ model_version, card: modelCard }) {
  // A model saved from Python may have no estimate.
  const { estimate, settings, warnings } = modelCard;
  const cautions = [...(warnings ?? [])];
  if (estimate?.beats_baseline === false && !cautions.length) cautions.push("This model does not beat the baseline.");
  const labels = estimate && sortableTable("Labels", "label", LABEL_COLUMNS, estimate.per_label);
  const figures = estimate ? measuresCard(modelCard) : card("Measures", quiet("This model has no held-out estimate."));
  const details = [
    estimate && card("Held out, by label", labels, quiet(estimate.zero_rule)),
    settings && settingsCard(modelCard),
  ];
  return element(
    "div.stack",
    {},
    cautions.map((caution) => element("p.note.warning", {}, caution)),
    estimate && headlines(estimate),
    element(
      "div.halves",
      {},
      element("div.stack", {}, figures),
      element("div.stack", {}, details, originCard(model_version, modelCard)),
    ),
  );
}
