// One label's row of a matrix, as a list.

import { signedBar } from "../shared/bars.js";
import { button, card, element, fill, options, quiet } from "../shared/dom.js";
import { labelled, searchText } from "../shared/labels.js";
import { remembered } from "../shared/memory.js";
import { pager } from "../shared/pager.js";
import { KINDS } from "./kinds.js";

export function partnersCard(names, onChoose) {
  const choices = options(names.map((name) => [name, name]));
  const picker = element("select", { "aria-label": "Partners of", onchange: () => onChoose(picker.value) }, choices);
  const [meaning, pinned, list] = [quiet(), element("div.bars", { id: "pinned" }), element("div.bars", { id: "partners" })];
  const listed = remembered("listed partners", { label: null });
  let [scale, marked] = [1, null];
  const bar = ({ name, value }) =>
    button(signedBar(labelled(name), value, scale, 3), () => onChoose(name, picker.value), { class: "bar", "aria-current": name === marked && "true" });
  const render = (rows) => fill(list, rows.map(bar));
  const pages = pager({ name: "partners", noun: "partner", size: 15, nameOf: ({ name }) => searchText(name), render });
  return {
    node: card("Partners of", picker, pinned, meaning, pages.search, list, pages.controls),
    /** `partner`, if there is one, is marked, and pinned above the list. */
    show({ label, partner }, { kind, matrix, limit }) {
      const own = names.indexOf(label);
      const partners = names
        .map((name, at) => ({ name, value: matrix[own][at] }))
        .filter(({ value }, at) => at !== own && value != null)
        .sort((one, other) => Math.abs(other.value) - Math.abs(one.value));
      [picker.value, marked, scale] = [label, partner, Math.max(limit, Math.abs(partners[0]?.value ?? 0))];
      fill(meaning, partners.length ? KINDS[kind].partners : "No value is defined for this label.");
      if (label === listed.label) pages.show(partners, 0);
      else pages.showAfresh(partners);
      listed.label = label;
      fill(pinned, partners.filter(({ name }) => name === partner).map(bar));
    },
  };
}
