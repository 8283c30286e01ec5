// How often people have overruled the model, from the service's feedback.

import { outbox } from "../loop/outbox.js";
import { follow } from "../review/store.js";
import { get } from "../shared/api.js";
import { card, element, errorText, fill, folded, named, quiet, withCode } from "../shared/dom.js";
import { count, counted, portion } from "../shared/format.js";
import { sortableTable, table } from "../shared/tables.js";
import { latestOnly, wording } from "../shared/tasks.js";

const TITLE = "How often people overrule it";
const OFF = "This service does not collect feedback. It does when started with `jmllc serve --feedback`.";
const BIAS = "People tend to check the hard rows, so the model may do better on the rest.";
const COLUMNS = [
  { key: "label", title: "Label", format: named },
  { key: "removed", title: "Removed", format: count },
  { key: "added", title: "Added", format: count },
  { key: "confirmed", title: "Confirmed", format: count },
];

function livePrecision(accepted) {
  const line = ({ precision, confirmed, removed }) => [portion(precision), count(confirmed + removed), portion(confirmed / (confirmed + removed))];
  const lines = accepted.filter(({ confirmed, removed }) => confirmed + removed).map(line);
  return lines.length > 0 && table("Live precision", ["Promised", "Applied tags checked", "Right"], lines);
}

function figures({ rows, overruled, labels, accepted, trained_on: learned }) {
  const share = element("strong", {}, `${count(overruled)} of ${counted(rows, "row")} (${portion(overruled / rows)})`);
  return [
    element("p", {}, "People changed the tags of ", share, " that they checked."),
    quiet(BIAS, learned > 0 && ` Left out: ${counted(learned, "row")} that it was trained on.`),
    livePrecision(accepted),
    labels.length > 0 && sortableTable("Overruled labels", "tag", COLUMNS, labels),
  ];
}

function report(model, { versions }) {
  const checked = versions.filter(({ rows }) => rows);
  const own = checked.find(({ model_id }) => model_id === model.model_id);
  const line = ({ model_version, rows, overruled }) => [model_version, count(rows), portion(overruled / rows)];
  const earlier = checked.filter((version) => version !== own).map(line);
  const review = element("a", { href: "#review" }, "Review");
  return [
    own ? figures(own) : element("p", {}, "Nobody has checked this model’s tags yet. You can, in ", review, "."),
    earlier.length > 0 && folded("Other versions", table("Other versions", ["Version", "Rows checked", "Overruled"], earlier)),
  ];
}

export function overrulingCard(model) {
  if (!model.feedback) return { node: card(TITLE, quiet(withCode(OFF))) };
  const body = element("div.stack.tight", { id: "overruling" }, quiet("Loading…"));
  const task = latestOnly(body);
  const failed = (error) => fill(body, errorText(wording(error)));
  const refresh = () => task.start((signal) => get("feedback", { signal }), (stats) => fill(body, report(model, stats)), failed);
  follow(body, () => body.closest("[hidden]") || refresh(), [outbox]);
  return { node: card(TITLE, body), refresh };
}
