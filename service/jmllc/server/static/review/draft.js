// One row's tags while they are being decided. Their order is settled here, once, so that nothing moves afterwards.

import { liveTags } from "../loop/names.js";
import { loop } from "../loop/state.js";

const LINES = 6;
const UNLEARNED = 0.2; // as a chance, so that a new tag is in sight until the model knows it
const FEWEST_ROWS = 50; // before its probabilities are worth showing

function showsChances(model) {
  const { unmeasured_labels: unmeasured = [], data } = model?.card ?? {};
  return data?.rows >= FEWEST_ROWS && unmeasured.length < data.labels;
}

/** `probabilities` are of the labels in `names`. Without them, the labels are a person's. */
export function newDraft({ labels, probabilities = [], names = [] }, chosen = null) {
  const chances = new Map(probabilities.map((chance, at) => [names[at], chance]));
  const isEarly = !showsChances(loop.model);
  // The thresholds of a few rows can lie near zero, so until then only a likely tag is ticked.
  const ticked = chosen ?? labels.filter((tag) => !isEarly || (chances.get(tag) ?? 1) >= 0.5);
  const weight = (tag) => chances.get(tag) ?? UNLEARNED;
  const first = new Set([...ticked, ...labels.slice(0, isEarly ? LINES : undefined)]);
  const others = liveTags()
    .filter((tag) => !first.has(tag))
    .sort((one, other) => weight(other) - weight(one));
  return {
    listed: [...first, ...others.slice(0, Math.max(0, LINES - first.size))],
    ticked: new Set(ticked),
    chances: isEarly ? new Map() : chances,
  };
}
