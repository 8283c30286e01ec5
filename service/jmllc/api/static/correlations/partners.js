// One label's row of a matrix, as a list.

import { signedBar } from "../shared/bars.js";
import { card, element, fill, options, quiet } from "../shared/dom.js";
import { labelled, searchText } from "../shared/labels.js";
import { pager } from "../shared/pager.js";
import { KINDS } from "./kinds.js";

export function partnersCard(names, onChoose) {
  const choices = options(names.map((name) => [name, name]));
  const picker = element("select", { "aria-label": "Partners of", onchange: () => onChoose(picker.value) }, choices);
  const [meaning, list] = [quiet(), element("div.bars", { id: "partners" })];
  let [scale, marked] = [1, null];
  const bar = ({ name, value }) =>
    element("div.bar", { "aria-current": name === marked && "true" }, signedBar(labelled(name), value, scale, 3));
  const render = (rows) => fill(list, rows.map(bar));
  const pages = pager({ name: "partners", noun: "partner", size: 15, nameOf: ({ name }) => searchText(name), render });
  return {
    node: card("Partners of", picker, meaning, pages.search, list, pages.controls),
    /** `partner`, if there is one, is marked and turned to. */
    show({ label, partner }, { kind, matrix, limit }) {
      const own = names.indexOf(label);
      const partners = names
        .map((name, at) => ({ name, value: matrix[own][at] }))
        .filter(({ value }, at) => at !== own && value != null)
        .sort((one, other) => Math.abs(other.value) - Math.abs(one.value));
      [picker.value, marked, scale] = [label, partner, Math.max(limit, Math.abs(partners[0]?.value ?? 0))];
      fill(meaning, partners.length ? KINDS[kind].partners : "No value is defined for this label.");
      pages.show(partners, 0);
      const wanted = partners.find(({ name }) => name === partner);
      if (wanted) pages.reveal(wanted);
    },
  };
}
