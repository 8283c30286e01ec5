// A label on the page. One whose name is a code or a URI has its description beside it.

import { element, named } from "./dom.js";

const CODE = /:\/\/|^urn:|^\S*\d\S*$|^[^\p{Ll}\p{Lo}\s]+$/u;

let descriptions = new Map();

export function describeLabels({ catalogue = [] }) {
  descriptions = new Map(catalogue.map(({ label, description }) => [label, description]));
}

export const descriptionOf = (label) => descriptions.get(label) ?? "";

/** What a search for the label looks in. */
export const searchText = (label) => `${label} ${descriptionOf(label)}`.trim();

export function labelled(label) {
  const description = descriptionOf(label);
  if (!description) return named(label);
  const beside = CODE.test(label) && [" ", element("bdi.quiet", {}, description)];
  return element("span", { title: description }, named(label), beside);
}

export const chip = (label) => element("span.chip", {}, labelled(label));
