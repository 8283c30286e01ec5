// A label on the page. One whose name is a code or a URI has its description beside it.

import { element, named } from "./dom.js";
import { count } from "./format.js";

const CODE = /:\/\/|^urn:|^\S*\d\S*$|^[^\p{Ll}\p{Lo}\s]+$/u;

const MOST_CHIPS = 12;

let descriptions = new Map();

export function describeLabels({ catalogue = [] }) {
  descriptions = new Map(catalogue.map(({ label, description }) => [label, description]));
}

export const descriptionOf = (label) => descriptions.get(label) ?? "";

/** What stays of a name when letter case, spacing and hyphens are set aside. */
export const loose = (name) =>
  name
    .normalize("NFC")
    .toLowerCase()
    .replace(/[\s_-]+/g, " ")
    .trim();

/** What a search for the label looks in. */
export const searchText = (label) => `${label} ${descriptionOf(label)}`.trim();

export function labelled(label) {
  const description = descriptionOf(label);
  if (!description) return named(label);
  const beside = CODE.test(label) && [" ", element("bdi.quiet", {}, description)];
  return element("span", { title: description }, named(label), beside);
}

export const chip = (label) => element("span.chip", {}, labelled(label));

export function someChips(labels) {
  const rest = labels.length - MOST_CHIPS;
  return [labels.slice(0, MOST_CHIPS).map(chip), rest > 0 && element("span.quiet", {}, `and ${count(rest)} more`)];
}
