// The choice of how often an applied tag must be right. Every view of the loop follows it.

import { follow } from "../review/store.js";
import { element, fill, segments } from "../shared/dom.js";
import { portion } from "../shared/format.js";
import { loop, refresh, savedPrecision, TARGETS, update } from "./state.js";

const QUESTION = "How often must an applied tag be right?";
const CHOICES = TARGETS.map((target) => [target, portion(target)]);

export function choosePrecision(precision) {
  savedPrecision.save(precision);
  update({ precision });
  refresh();
}

export function precisionChoice() {
  const node = element("div.actions.unprinted");
  let shown = null;

  function render() {
    if (shown === loop.precision) return;
    shown = loop.precision;
    fill(node, element("span", {}, QUESTION), segments(QUESTION, CHOICES, shown, choosePrecision));
  }

  follow(node, render, [loop]);
  return node;
}
