// The loop's progress in words, for someone who knows the tags and not the statistics.

import { element } from "../shared/dom.js";
import { count, counted, portion } from "../shared/format.js";

const FEWEST_ROWS = 100; // before the service expects any figure
const FEWEST_TO_LEVEL = 150;
const FEWEST_CHECKED_TAGS = 20;
const LEAST_GAIN = 0.03;

const strong = (text) => element("strong", {}, text);

export function applied({ checked, expected, precision }) {
  const right = `right at least ${portion(precision)} of the time`;
  if (expected?.tags == null) {
    if (checked >= FEWEST_ROWS) return "There is no figure yet for how much the model can apply by itself.";
    return `After about ${FEWEST_ROWS} checked rows, this says how much the model can apply by itself. So far: ${checked}.`;
  }
  const after = expected.checked ? `After ${counted(expected.checked, "checked row")}, the model` : "The model";
  if (!expected.tags) return `${after} cannot yet apply tags by itself that are ${right}.`;
  const rows = expected.rows
    ? `${portion(expected.rows)} of those rows need no check.`
    : "It may miss others, in any row.";
  const tags = strong(`${portion(expected.tags)} of the tags`);
  return [`${after} is expected to apply `, tags, ` of the unchecked rows by itself, and to be ${right}. ${rows}`];
}

export function randomChecks({ random_checks: checks, precision }) {
  const { rows, accepted, right, interval, falls_short: fallsShort } = checks;
  const method = "One row in ten is drawn at random, to check the model.";
  if (!accepted) return `${method} So far it has applied no tag by itself to such a row.`;
  const result = strong(`${count(right)} of the ${counted(accepted, "tag")}`);
  const range = `The true share is likely between ${portion(interval[0])} and ${portion(interval[1])}`;
  let verdict = `which ${interval[0] >= precision ? "confirms" : "does not contradict"} the target`;
  if (accepted < FEWEST_CHECKED_TAGS) verdict = "so it is too early to tell";
  if (fallsShort) verdict = `which is short of the target. Do not apply its tags unchecked for now`;
  return [`${method} In ${counted(rows, "such row")}, `, result, ` that it applied were right. ${range}, ${verdict}.`];
}

/** The figure moves from one model to the next, so stretches of it are compared, and not single points. */
export function outlook({ history, waiting }) {
  if (!waiting) return "No row is waiting.";
  const points = history.filter(({ tags }) => tags != null);
  const now = points.at(-1)?.checked;
  const between = (low, high) => points.filter(({ checked }) => checked > low * now && checked <= high * now);
  const mean = (some) => some.reduce((sum, { tags }) => sum + tags, 0) / some.length;
  const [earlier, later] = [between(0.5, 0.8), between(0.8, 1)];
  if (earlier.length && mean(later) - mean(earlier) >= LEAST_GAIN) {
    return `More tagging still helps: at ${counted(earlier[0].checked, "row")}, that share was ${portion(earlier[0].tags)}.`;
  }
  if (!earlier.length || now < FEWEST_TO_LEVEL) return "It is too early to say whether more tagging helps. Go on.";
  const since = `since ${counted(earlier[0].checked, "row")}`;
  if (mean(later) < LEAST_GAIN) return `It has not got going ${since}. The rows may say too little about these tags.`;
  return `That share has hardly risen ${since}, so more tagging now helps only slowly.`;
}
