// The loop's progress in words, for someone who knows the tags and not the statistics.

import { element } from "../shared/dom.js";
import { count, counted, portion } from "../shared/format.js";

const FEWEST_ROWS = 100; // before the service expects any figure
const FEWEST_CHECKED_TAGS = 20;

const strong = (text) => element("strong", {}, text);

function noFigure({ checked, learned }, card) {
  const basis = card?.weak?.learned_rows && !card.data.rows ? "So far the model goes by the weak labels alone. " : "";
  if (learned >= FEWEST_ROWS) return "There is no figure yet for how much the model can apply by itself.";
  const soFar = learned < checked && checked >= FEWEST_ROWS ? `It has learned ${learned}.` : `So far: ${checked}.`;
  return `${basis}After about ${FEWEST_ROWS} checked rows, this says how much the model can apply by itself. ${soFar}`;
}

export function applied(progress, card) {
  const { expected, precision } = progress;
  if (expected?.tags == null) return noFigure(progress, card);
  const right = `right at least ${portion(precision)} of the time`;
  const after = expected.checked ? `After ${counted(expected.checked, "checked row")}, the model` : "The model";
  if (!expected.tags) return `${after} cannot yet apply tags by itself that are ${right}.`;
  const tags = strong(`${portion(expected.tags)} of the tags`);
  return [`${after} is expected to apply `, tags, ` of the unchecked rows by itself, and to be ${right}.`];
}

/** Tags that are applied do not finish a row, which a reader of the share above could easily miss. */
export function leftToPeople({ expected, waiting, skipped, random_checks: checks }) {
  if (!waiting && !skipped) return null;
  if (expected?.rows && !checks.falls_short) {
    const rest = expected.rows < 1 && ` The other ${portion(1 - expected.rows)} still need a person.`;
    return [strong(`${portion(expected.rows)} of the unchecked rows need no check.`), rest];
  }
  return [
    strong("Every unchecked row still needs a person"),
    ", since any of them may have a tag that is wrong or missing.",
  ];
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

const ADVICE = {
  too_early: "It is too early to say whether more tagging helps. Go on.",
  go_on: "More tagging may still help. Go on.",
  levelled: "The model has hardly improved over the later half of its rows, so more tagging now helps only slowly.",
  stuck: "The model has hardly improved over the later half of its rows. They may say too little about these tags.",
};

export const outlook = ({ advice, waiting }) => (waiting ? ADVICE[advice] : "No row is waiting.");

export function lowerTarget({ lower_target: lower }) {
  return (
    lower &&
    `If ${portion(lower.precision)} right is enough, it is expected to apply ${portion(lower.tags)} of the tags now.`
  );
}
