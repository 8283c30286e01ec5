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

/** `probabilities` are of the labels in `names`. */
export function newDraft({ labels, probabilities = [], names = [] }, ticked = labels) {
  const chances = new Map(probabilities.map((chance, at) => [names[at], chance]));
  const weight = (tag) => chances.get(tag) ?? UNLEARNED;
  const first = new Set([...ticked, ...labels]);
  const others = liveTags()
    .filter((tag) => !first.has(tag))
    .sort((one, other) => weight(other) - weight(one));
  return {
    listed: [...first, ...others.slice(0, Math.max(0, LINES - first.size))],
    ticked: new Set(ticked),
    chances: showsChances(loop.model) ? chances : new Map(),
  };
}
