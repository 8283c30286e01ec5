// The choices of how a file is read, and the service's problems with a file in the page's own terms.

import { element, folded, options } from "../shared/dom.js";

export const CSV = "text/csv";
export const XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet";
export const SPLIT_IT = "Split it, or use the jmllc command, which takes any size.";

export const NEW_WORKBOOK =
  "It is a new workbook, with the table’s values alone: title rows, other sheets, formulas and number formats are not " +
  "copied, and error cells such as #N/A are blank.";

const AUTOMATIC = ["", "Automatic"];
// Cures that ask for another media type.
const OTHER_FORMATS = {
  [CSV]: "save the file as CSV",
  [XLSX]: "tag a workbook instead",
};

const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** A cure in the page's words, and the choice that it asks for. Null if the page cannot do it. */
function worded({ options, text }, offered, ownCures) {
  const [[name, value] = [], ...others] = Object.entries(options);
  if (!name) return { words: text };
  const choice = offered.find((one) => one.name === name);
  if (!choice) {
    const action = name === "Accept" ? OTHER_FORMATS[value] : ownCures[name]?.(value);
    // Half of a cure, or one without its condition, could do harm.
    if (!action || others.length) return null;
    return { words: text.startsWith("if ") ? `${text}, ${action}` : `${action} ${text}`.trim() };
  }
  const what = choice.choices[value] ? `“${choice.choices[value]}”` : `the ${choice.title.toLowerCase()}`;
  return { choice: name, what, text };
}

function advice(cures) {
  let sentence = "";
  cures.forEach(({ words, choice, what, text }, at) => {
    const [before, next] = [cures[at - 1], cures[at + 1]];
    const continues = before?.choice && choice;
    if (before) sentence += continues && !before.text ? " or " : ", or ";
    const where = text || !next?.choice ? "below" : "";
    sentence += words ?? [continues ? "" : "choose", what, where, text].filter(Boolean).join(" ");
  });
  return sentence && ` ${capitalised(sentence)}.`;
}

/**
 * One of the service's problems for someone at the page, and the name of the choice that it asks for, if any.
 * `ownCures` has a function for each other option that the view can set. It says how to set a value, if it can.
 */
export function explained({ place = {}, cause, cures = [], notes = [] }, offered, ownCures) {
  const parts = Object.entries(place).map(([kind, at]) => (typeof at === "string" ? `${kind} '${at}'` : `${kind} ${at}`));
  const possible = cures.map((cure) => worded(cure, offered, ownCures)).filter(Boolean);
  const own = capitalised(parts.length ? `${parts.join(", ")}: ${cause}` : cause) + advice(possible);
  const more = notes.map((note) => explained(note, offered, ownCures));
  const choice = [...possible, ...more].find((one) => one.choice)?.choice;
  return { text: [own, ...more.map((note) => note.text)].join(" "), choice };
}

/** `offered` is the model's `reading_options`. */
export function readingChoices(offered, onChange) {
  const controls = new Map();
  const grid = element("form.fields", { onchange: onChange, onsubmit: (event) => event.preventDefault() });
  for (const { name, title, choices, input } of offered) {
    const values = Object.entries(choices);
    const control = values.length
      ? element("select", { "aria-label": title }, options([AUTOMATIC, ...values]))
      : element("input", { ...input, "aria-label": title, placeholder: AUTOMATIC[1] });
    controls.set(name, control);
    grid.append(element("label.field", {}, title, control));
  }
  const node = Object.assign(folded("How the file is read", grid), { hidden: true });

  return {
    node,
    chosen: () => Object.fromEntries([...controls].map(([name, { value }]) => [name, value]).filter(([, value]) => value)),
    /** Each file starts from "Automatic": a choice made for another could misread it without a word. */
    reset(isWorkbook) {
      grid.reset();
      Object.assign(node, { hidden: false, open: false });
      const other = isWorkbook ? "text" : "workbook";
      for (const { name, only_for: kind } of offered) controls.get(name).parentNode.hidden = kind === other;
    },
    offers: (name) => !controls.get(name).parentNode.hidden,
    askFor(wanted) {
      for (const [name, control] of controls) control.setAttribute("aria-invalid", name === wanted);
      if (!wanted) return;
      node.open = true;
      if (!grid.contains(document.activeElement)) controls.get(wanted).focus();
    },
  };
}
