// How much can be tagged unaided, at each promised precision.

import { card, element, fill, folded, named, quiet, segments, withCode } from "../shared/dom.js";
import { count, counted, portion } from "../shared/format.js";
import { remembered } from "../shared/memory.js";
import { table } from "../shared/tables.js";

const TITLE = "Which tags can be applied unchecked";
const HEADINGS = ["Target", "Right in fact", "True tags applied", "Rows with no review", "Of those, all right"];

const strong = (text) => element("strong", {}, text);

function tagsApplied({ precision, accepted, reached, recall }) {
  if (!accepted) return `No tag can be promised to be right ${portion(precision)} of the time, so none is applied unchecked.`;
  const shortfall = reached < precision && `, which is short of the target (measured on ${counted(accepted, "tag")})`;
  const share = strong(portion(recall));
  return ["The model applies ", share, ` of the true tags by itself, and ${portion(reached)} of what it applies is right`, shortfall, "."];
}

function rowsPassed({ unreviewed, unreviewed_right: right }) {
  if (!unreviewed) return "Every row needs a review.";
  return [strong(portion(unreviewed)), ` of rows pass without a review, and ${portion(right)} of those are entirely right.`];
}

function labelList(labels, reason) {
  const chips = labels.map(([label, more]) => element("span.chip.plain", {}, named(label), more && element("span.quiet", {}, ` about ${count(more)} more`)));
  return labels.length > 0 && folded(`${counted(labels.length, "label")} ${reason}`, element("div.chips", {}, chips));
}

function neverApplied({ too_little_evidence: lacking, not_precise_enough: imprecise = [] }) {
  const fewestFirst = Object.entries(lacking).sort(([, one], [, other]) => one - other);
  return [
    labelList(fewestFirst, "left to a person for want of examples"),
    labelList(imprecise.map((label) => [label]), "left to a person for being wrong too often"),
  ];
}

export function promiseCard({ promise }) {
  if (!promise) return card(TITLE, quiet("This model was saved without the evidence for that. Train it again to see it."));
  const { targets, assumes, rows } = promise;
  const chosen = remembered("precision", { target: 0.9 });
  const [sentence, lacking] = [element("p", { id: "promise", role: "status" }), element("div.stack.tight", { id: "never-applied" })];
  const figures = (one) => [one.precision, one.reached, one.recall, one.unreviewed, one.unreviewed_right].map(portion);
  const overview = table("Precision", HEADINGS, targets.map(figures));

  function choose(target) {
    chosen.target = target;
    const at = Math.max(0, targets.findIndex(({ precision }) => precision === target));
    overview.querySelectorAll("tbody tr").forEach((line, place) => line.setAttribute("aria-current", place === at));
    fill(sentence, tagsApplied(targets[at]), " ", rowsPassed(targets[at]));
    fill(lacking, neverApplied(targets[at]));
  }

  const control = segments("Target precision", targets.map(({ precision }) => [precision, portion(precision)]), chosen.target, choose);
  choose(chosen.target);
  const question = element("div.actions", {}, element("span", {}, "How often must a tag be right?"), control);
  return card(TITLE, question, sentence, overview, lacking, quiet(`From ${counted(rows, "held-out row")}. `, withCode(assumes)));
}
