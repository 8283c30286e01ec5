// How right the weak labels are, on the checked rows that have them too.

import { card, element, quiet } from "../shared/dom.js";
import { count, counted, portion } from "../shared/format.js";
import { labelled } from "../shared/labels.js";
import { sortableTable } from "../shared/tables.js";

const LEAST_CHOSEN_SHARE = 0.01; // of the training rows, as in the card's `non_random_rows`
const NOT_RANDOM =
  "Those rows were not all drawn at random, and may be harder than most. The weak labels may do better on the rest.";

const range = (bounds) => bounds.map(portion).join(" to ");
const withInterval = (name) => (value, figures) => [
  portion(value),
  value !== null && element("small", {}, range(figures[`${name}_interval`])),
];
const COLUMNS = [
  { key: "label", title: "Tag", format: labelled },
  { key: "mistakes", title: "Mistakes", format: count },
  { key: "precision", title: "Right", format: withInterval("precision") },
  { key: "recall", title: "Found", format: withInterval("recall") },
];
const MEANING =
  "“Right” is the share of a tag’s weak labels that people agreed with, and “Found” the share of people’s tags that " +
  "the weak labels had. “Mistakes” counts the wrong and the missing ones. The ranges are 95% intervals.";

const wasRandom = ({ rows, chosen_rows: chosen = 0, feedback }) =>
  chosen + (feedback?.added_rows ?? 0) < LEAST_CHOSEN_SHARE * rows;

function use({ rows, learned_rows: learned }) {
  if (!rows) return null;
  const those = `the ${counted(rows, "row")} that ${rows === 1 ? "has" : "have"} only weak labels`;
  if (!learned) return `The model did better without ${those}.`;
  return `The model learned from ${learned < rows ? `${count(learned)} of ` : ""}${those}.`;
}

function overall({ compared_rows: rows, overall: figures }) {
  if (!rows) return "Check some rows that have weak labels, and this says how right those are.";
  const figure = (name) => [element("strong", {}, portion(figures[name])), ` (${range(figures[`${name}_interval`])})`];
  return [
    `On ${counted(rows, "checked row")}, `,
    figures.given ? [figure("precision"), " of the weak labels are right."] : "the weak labels give no tag.",
    figures.true > 0 && [" They find ", figure("recall"), " of the tags that people gave."],
  ];
}

function byTag({ per_label: figures }) {
  const mistakes = ({ given, true: checked, recall }) => given + checked - 2 * Math.round(recall * checked);
  const rows = figures.map((one) => ({ ...one, mistakes: mistakes(one) }));
  return element("div.stack.tight.unprinted", {}, sortableTable("Weak labels", "tag", COLUMNS, rows), quiet(MEANING));
}

export function weakCard({ weak, data }) {
  return card(
    "How right the weak labels are",
    element("p", {}, use(weak), " ", overall(weak)),
    weak.compared_rows > 0 && [!wasRandom(data) && element("p.note", {}, NOT_RANDOM), byTag(weak)],
  );
}
