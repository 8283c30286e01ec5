// A file's columns, with what each is taken for.

import { element, fill, named, options, quiet } from "../shared/dom.js";
import { pager } from "../shared/pager.js";

// For each role, its title and the upload's option that asks for it.
const ROLES = {
  text: ["Text to read", "text"],
  number: ["Number", "numeric"],
  category: ["Category", "categorical"],
  id: ["Names the row", "id"],
  labels: ["Tags", "labels"],
  ignored: ["Not read", "ignore"],
};
const GUESSED = { boolean: "Yes or no", date: "Date", set: "Several categories", vector: "List of numbers" };

const inSpec = (name) => (/^"|,/.test(name) ? `"${name.replaceAll('"', '""')}"` : name);

export function columnChoices(onChange) {
  const [chosen, list] = [new Map(), element("ul.rows.columns")];
  const render = (columns) => fill(list, columns.map(line));
  const pages = pager({ name: "columns", noun: "column", size: 12, nameOf: ({ name }) => name, render });
  let isSettled = false;

  function choose(name, role) {
    if (role === "id") for (const [other, its] of chosen) if (its === "id") chosen.set(other, "ignored");
    if (role in ROLES) chosen.set(name, role);
    else chosen.delete(name);
    onChange();
  }

  function line({ name, role, examples }) {
    const titles = { ...Object.fromEntries(Object.entries(ROLES).map(([key, [title]]) => [key, title])), ...GUESSED };
    const spare = ["labels", "ignored"];
    const free = isSettled ? (spare.includes(role) ? spare : []) : Object.keys(ROLES);
    const offered = [...new Set([...free, role])].map((key) => [key, titles[key]]);
    const onchange = () => choose(name, control.value);
    const control = element("select", { "aria-label": name, disabled: offered.length < 2, onchange }, options(offered));
    control.value = role;
    const about = element("div", {}, element("strong", {}, named(name)), quiet(examples.join(" · ") || "Empty"));
    return element("li", {}, about, control);
  }

  return {
    node: element("div.stack.tight", {}, pages.search, list, pages.controls),
    reset: () => chosen.clear(),
    /** The upload's options for what has been chosen. */
    query() {
      const having = (role) => [...chosen].filter(([, its]) => its === role).map(([name]) => inSpec(name));
      const pairs = Object.entries(ROLES).map(([role, [, option]]) => [option, having(role).join(",")]);
      return Object.fromEntries(pairs.filter(([, spec]) => spec));
    },
    /** The service reads tags only from columns that are named. Returns whether it has found some that were not. */
    adoptTags(columns) {
      const found = columns.filter(({ name, role }) => role === "labels" && !chosen.has(name));
      for (const { name } of found) chosen.set(name, "labels");
      return found.length > 0;
    },
    /** Once there are rows or a model, what is read is `settled`. */
    show(columns, settled) {
      isSettled = settled;
      pages.show(columns);
    },
  };
}
