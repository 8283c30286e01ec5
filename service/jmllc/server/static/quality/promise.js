// How much can be tagged unaided, at each promised precision.

import { savedChoice } from "../loop/state.js";
import { card, element, fill, folded, quiet, segments, withCode } from "../shared/dom.js";
import { labelled, searchText } from "../shared/labels.js";
import { count, counted, portion } from "../shared/format.js";
import { remembered } from "../shared/memory.js";
import { pager } from "../shared/pager.js";
import { sortableTable, table } from "../shared/tables.js";

const TITLE = "Which tags can be applied unchecked";
const HEADINGS = ["Target", "Right in fact", "True tags applied", "Rows with no review", "Of those, all right"];

const SCOPES = [["overall", "All tags together"], ["targets", "Each tag"]];
const RARE_TAGS = "The target holds for all applied tags together, so a rare tag may be right less often.";

// The card counts each label's tags only in the folds that test the promise, and not by the cuts that are served.
const TESTED = [
  { key: "label", title: "Tag", format: labelled },
  { key: "accepted", title: "Times tested", format: (times) => (times ? count(times) : "not yet") },
  { key: "reached", title: "Right in the test", format: portion },
];
const TEST = "The test sets the thresholds without the rows that it judges, so it may try far fewer tags than the model applies.";

const saved = savedChoice("promise");
const strong = (text) => element("strong", {}, text);

function tagsApplied({ precision, accepted, reached, recall }) {
  if (!accepted) return `No tag can be promised to be right ${portion(precision)} of the time, so none is applied unchecked.`;
  const right = reached === null ? "There are too few rows to test how often those are right" : `In a test, ${portion(reached)} of such tags were right`;
  const shortfall = reached !== null && reached < precision && ", which is short of the target";
  return ["The model applies ", strong(portion(recall)), " of the true tags by itself. ", right, shortfall, "."];
}

function rowsPassed({ unreviewed, unreviewed_right: right }) {
  if (!unreviewed) return "Every row needs a review.";
  return [strong(portion(unreviewed)), " of rows pass without a review", right !== null && `, and ${portion(right)} of those are entirely right`, "."];
}

function labelList(labels, reason) {
  if (!labels.length) return null;
  const chips = element("div.chips");
  const chip = ([label, more]) => element("span.chip.plain", {}, labelled(label), more && element("span.quiet", {}, ` about ${count(more)} more`));
  const pages = pager({ name: reason, noun: "tag", size: 15, nameOf: ([label]) => searchText(label), render: (shown) => fill(chips, shown.map(chip)) });
  pages.show(labels);
  return folded(`${counted(labels.length, "label")} ${reason}`, element("div.stack.tight", {}, pages.search, chips, pages.controls));
}

function applied({ accepted_labels: labels = [] }) {
  const heading = element("h3", {}, `${counted(labels.length, "label")} that it may apply`);
  return labels.length > 0 && [heading, sortableTable("Applied tags", "tag", TESTED, labels), quiet(TEST)];
}

function neverApplied({ too_little_evidence: lacking = {}, not_precise_enough: imprecise = [] }) {
  const fewestFirst = Object.entries(lacking).sort(([, one], [, other]) => one - other);
  return [
    labelList(fewestFirst, "left to a person for want of examples"),
    labelList(imprecise.map((label) => [label]), "left to a person for being wrong too often"),
  ];
}

export function promiseCard({ promise }, isMeasured) {
  if (!isMeasured) return card(TITLE, element("p", {}, "None yet. That takes rows which people have checked."));
  if (!promise) return card(TITLE, quiet("This model was saved without the evidence for that. Train it again to see it."));
  const { assumes, rows } = promise;
  const chosen = remembered("precision", { target: 0.9, scope: "overall", ...saved.read() });
  const [sentence, overview] = [element("p", { id: "promise", role: "status" }), element("div")];
  const labels = element("div.stack.tight", { id: "never-applied" });
  const figures = (one) => [one.precision, one.reached, one.recall, one.unreviewed, one.unreviewed_right].map(portion);

  function choose(change) {
    saved.save(Object.assign(chosen, change));
    const targets = promise[chosen.scope] ?? promise.targets;
    const at = Math.max(0, targets.findIndex(({ precision }) => precision === chosen.target));
    fill(overview, table("Precision", HEADINGS, targets.map(figures)));
    overview.querySelectorAll("tbody tr").forEach((line, place) => line.setAttribute("aria-current", place === at));
    fill(sentence, tagsApplied(targets[at]), " ", rowsPassed(targets[at]));
    const isOverall = targets === promise.overall;
    fill(labels, isOverall && targets[at].accepted > 0 && quiet(RARE_TAGS), applied(targets[at]), neverApplied(targets[at]));
  }

  const precisions = promise.targets.map(({ precision }) => [precision, portion(precision)]);
  const target = segments("Target precision", precisions, chosen.target, (value) => choose({ target: value }));
  const scope = promise.overall && segments("The target holds for", SCOPES, chosen.scope, (value) => choose({ scope: value }));
  choose({});
  const question = element("div.actions", {}, element("span", {}, "How often must a tag be right?"), target, scope);
  return card(TITLE, question, sentence, overview, labels, quiet(`From ${counted(rows, "held-out row")}. `, withCode(assumes)));
}
