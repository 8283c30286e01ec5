// A file's columns, with what each is taken for.

import { element, fill, named, options, quiet } from "../shared/dom.js";
import { listed } from "../shared/format.js";
import { pager } from "../shared/pager.js";

// For each role, its title and the upload's option that asks for it.
const ROLES = {
  text: ["Text to read", "text"],
  number: ["Number", "numeric"],
  category: ["Category", "categorical"],
  id: ["Names the row", "id"],
  labels: ["Checked tags", "labels"],
  weak_labels: ["Unchecked tags", "weak_labels"],
  ignored: ["Not read", "ignore"],
};
const GUESSED = { boolean: "Yes or no", date: "Date", set: "Several categories", vector: "List of numbers" };
const MAKERS = {
  labels: "People checked them. Those rows count as checked, and the model is judged by them.",
  weak_labels: "A machine made them, or someone in haste. The model learns from them, and the rows wait for a check.",
};
const MOST_NAMED = 3;

const inSpec = (name) => (/^"|,/.test(name) ? `"${name.replaceAll('"', '""')}"` : name);

/** It has no default, since unchecked tags that pass for checked ones would make every figure wrong. */
function makerQuestion(onAnswer) {
  const radios = Object.keys(MAKERS).map((value) =>
    element("input", { type: "radio", name: "maker", value, onchange: () => onAnswer(value) }),
  );
  const title = element("h3", { id: "maker-question" });
  const answers = radios.map((radio) => element("label.check", {}, radio, MAKERS[radio.value]));
  const node = element("div.note.stack.tight", { role: "radiogroup", "aria-labelledby": title.id }, title, answers);
  return {
    node,
    focus: () => radios[0].focus(),
    show(names, answer) {
      const rest = names.length > MOST_NAMED ? [`${names.length - MOST_NAMED} more`] : [];
      const columns = listed([...names.slice(0, MOST_NAMED).map((name) => `“${name}”`), ...rest]);
      fill(title, `Who made the tags in ${columns}?`);
      for (const radio of radios) radio.checked = radio.value === answer;
      node.hidden = !names.length;
    },
  };
}

export function columnChoices(onChange) {
  const [chosen, list] = [new Map(), element("ul.rows.columns")];
  const render = (columns) => fill(list, columns.map(line));
  const pages = pager({ name: "columns", noun: "column", size: 12, nameOf: ({ name }) => name, render });
  const question = makerQuestion(answer);
  let [isSettled, asked] = [false, []];

  const isUnanswered = (name) => asked.includes(name) && !chosen.has(name);

  function answer(role) {
    for (const name of asked) chosen.set(name, role);
    onChange();
  }

  function choose(name, role) {
    if (role === "id") for (const [other, its] of chosen) if (its === "id") chosen.set(other, "ignored");
    if (role in ROLES) chosen.set(name, role);
    else chosen.delete(name);
    onChange();
  }

  function line({ name, role, examples }) {
    const titles = { ...Object.fromEntries(Object.entries(ROLES).map(([key, [title]]) => [key, title])), ...GUESSED };
    const spare = ["labels", "weak_labels", "ignored"];
    const free = isSettled ? (spare.includes(role) ? spare : []) : Object.keys(ROLES);
    const offered = [...new Set([...free, role])].map((key) => [key, titles[key]]);
    if (isUnanswered(name)) offered.unshift(["", "Whose tags?"]);
    const onchange = () => choose(name, control.value);
    const control = element("select", { "aria-label": name, disabled: offered.length < 2, onchange }, options(offered));
    control.value = isUnanswered(name) ? "" : role;
    const about = element("div", {}, element("strong", {}, named(name)), quiet(examples.join(" · ") || "Empty"));
    return element("li", {}, about, control);
  }

  return {
    node: element("div.stack.tight", {}, pages.search, list, pages.controls, question.node),
    reset() {
      chosen.clear();
      asked = [];
    },
    has: (role) => [...chosen.values()].includes(role),
    awaitsAnswer: () => asked.some(isUnanswered),
    focusQuestion: question.focus,
    /** The upload's options for what has been chosen. */
    query() {
      const having = (role) => [...chosen].filter(([, its]) => its === role).map(([name]) => inSpec(name));
      const pairs = Object.entries(ROLES).map(([role, [, option]]) => [option, having(role).join(",")]);
      return Object.fromEntries(pairs.filter(([, spec]) => spec));
    },
    /**
     * Once there are rows or a model, what is read is `settled`.
     * The service reads tags only from columns that are named, and `hasUnreadTags` if it has found some in others.
     */
    show(columns, settled, hasUnreadTags) {
      isSettled = settled;
      const unread = columns.filter(({ name, role }) => hasUnreadTags && role === "labels" && !chosen.has(name));
      asked = unread.length ? unread.map(({ name }) => name) : asked.filter((name) => chosen.get(name) in MAKERS);
      const answers = new Set(asked.map((name) => chosen.get(name)));
      question.show(asked, answers.size === 1 && chosen.get(asked[0]));
      pages.show(columns);
    },
  };
}
