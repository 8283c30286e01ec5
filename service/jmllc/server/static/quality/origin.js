// Where a model came from: its settings, what tuning tried, and its data.

import { card, element } from "../shared/dom.js";
import { counted, fixed, significant } from "../shared/format.js";
import { table } from "../shared/tables.js";

function facts(pairs) {
  const known = pairs.filter(([, value]) => value || value === 0);
  return element("dl", {}, known.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));
}

function searchSummary({ trials, rows, finished }) {
  const bestOfKind = new Map();
  for (const trial of [...trials].sort((one, other) => other.won - one.won || one.error - other.error)) {
    const kind = `${trial.kernel}, ${trial.scale} scaling${trial.column_weights || trial.relevance_rounds ? ", weighted columns" : ""}`;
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

export function settingsCard({ settings, search }) {
  const numbers = Object.entries({ σ: "sigma", "λ₁": "lambda1", "λ₂": "lambda2", "λ₃": "lambda3" })
    .filter(([, key]) => settings[key] != null)
    .map(([symbol, key]) => `${symbol} = ${significant(settings[key])}`);
  const landmarks = settings.landmarks && counted(settings.landmarks, "landmark");
  const solver = [settings.solver, landmarks, settings.exact ? "exact" : "approximate", settings.streamed && "streamed"];
  const chosen = facts([
    ["Preset", settings.preset],
    ["Model", `${settings.kernel} kernel, ${settings.loss} loss`],
    ["Text encoder", settings.encoder],
    ["Scaling", `${settings.scale}${settings.relevance_weights ? ", weighted columns" : ""}`],
    ["Parameters", numbers.join(", ")],
    ["Thresholds", settings.optimize ? `tuned for ${settings.optimize}` : "at a score of 0"],
    ["Solver", solver.filter(Boolean).join(", ")],
  ]);
  return card(search ? "What tuning chose" : "Settings (not tuned)", chosen, search && searchSummary(search));
}

export function originCard(version, { created, data, weak, libraries }) {
  const sizes = ["row", "feature", "label"].filter((noun) => data?.[`${noun}s`] != null);
  const origin = facts([
    ["Version", version],
    ["Trained", created && new Date(created).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" })],
    ["Data", data?.rows !== 0 && data?.name],
    ["Weak labels", weak && [counted(weak.rows + weak.compared_rows, "row"), ...weak.files].join(", ")],
    ["Size", sizes.map((noun) => counted(data[`${noun}s`], weak && noun === "row" ? "checked row" : noun)).join(", ")],
    ["Data digest", data?.digest && element("code", {}, data.digest)],
    ["Made by", libraries && `jmllc ${libraries.jmllc}`],
  ]);
  return card("Version and data", origin);
}
