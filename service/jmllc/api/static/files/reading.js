// The choices of how a file is read, and the service's messages about them in the page's own terms.

import { element, folded, options } from "../shared/dom.js";

export const SPLIT_IT = "Split it, or use the jmllc command, which takes any size.";

const AUTOMATIC = ["", "Automatic"];
const CHOICES = {
  decimal: { title: "Decimal mark", values: [[".", "Point: 2.5"], [",", "Comma: 2,5"]] },
  date_order: { title: "Dates", values: [["dmy", "Day first: 31/01"], ["mdy", "Month first: 01/31"]] },
  header_row: { title: "Header row", input: { type: "number", min: 1 } },
  sheet: { title: "Sheet", input: { type: "text" }, workbook: true },
  charset: {
    title: "Character set",
    workbook: false,
    values: [
      ["utf-8", "UTF-8"],
      ["cp1252", "Western (Excel’s plain CSV)"],
      ["utf-16", "UTF-16 (Unicode text)"],
      ["cp1250", "Central European"],
      ["cp1251", "Cyrillic"],
      ["cp1253", "Greek"],
      ["cp1254", "Turkish"],
      ["cp1255", "Hebrew"],
      ["cp1256", "Arabic"],
      ["cp932", "Japanese"],
      ["gb18030", "Simplified Chinese"],
      ["cp950", "Traditional Chinese"],
      ["cp949", "Korean"],
    ],
  },
  delimiter: { title: "Delimiter", workbook: false, values: [[",", "Comma"], [";", "Semicolon"], ["\t", "Tab"], ["|", "Bar"]] },
  no_quotes: { title: "Quotes", workbook: false, values: [["true", "Never quoted"]] },
  backslash_quotes: { title: "Quotes in a cell", workbook: false, values: [["true", "After a backslash"]] },
  no_header: { title: "Column names", values: [["true", "The file has none"]] },
};

// A pattern, the page's words for it, and the choice that settles it. Users' text is quoted, so rarely matches.
const REWORDINGS = [
  [/Pass decimal=\. or decimal=, to say which/, "Choose the decimal mark below", "decimal"],
  [/ \(decimal\)\./, ", which you can change below.", "decimal"],
  [/Pass date_order=dmy or mdy to say which/, "Choose the order of dates below", "date_order"],
  [/(?<=\. )[^.]*charset=.*/, "Choose its character set below, or save it as “CSV UTF-8”.", "charset"],
  [/name the delimiter or header_row/, "choose the delimiter or the header row below", "delimiter"],
  [/header_row names another/, "you can choose another below", "header_row"],
  [/(the )?header_row/, "the header row below", "header_row"],
  [/sheet names another of/, "you can choose below from", "sheet"],
  [/([Pp]ass )?no_quotes=true/, "choose “Never quoted” below", "no_quotes"],
  [/([Pp]ass )?backslash_quotes=true/, "choose “After a backslash” below", "backslash_quotes"],
  [/([Pp]ass )?no_header=true/, "choose “The file has none” below", "no_header"],
  [/Name fewer fields, or ask for CSV/, "Tick “Labels only”, or save the file as CSV"],
  [/^keep may copy at most (\S+ cells).*/, `It has over $1. ${SPLIT_IT}`],
  [/use a workbook or JSON/, "tag a workbook instead"],
  [/(, or|;) [^.,;]*(--[a-z]| JSON)[^.]*/g, ""], // cures that only the command line or a program has
  [/(?<=\. )[^.]*--[a-z][^.]*\.?/g, ""],
  [/^the file\b/, "It"],
];

/** The message for someone at the page, and the name of the choice that it asks for, if any. */
export function reworded(message) {
  const choice = REWORDINGS.find(([pattern, , name]) => name && pattern.test(message))?.[2];
  const text = REWORDINGS.reduce((words, [pattern, replacement]) => words.replace(pattern, replacement), message);
  return { text: text.replace(/(^|\. )(choose|line|row|the|it)\b/g, (_, stop, word) => stop + word[0].toUpperCase() + word.slice(1)), choice };
}

export function readingChoices(onChange) {
  const controls = new Map();
  const grid = element("form.fields", { onchange: onChange, onsubmit: (event) => event.preventDefault() });
  for (const [name, { title, values, input }] of Object.entries(CHOICES)) {
    const control = values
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
      for (const [name, control] of controls) control.parentNode.hidden = CHOICES[name].workbook === !isWorkbook;
    },
    askFor(wanted) {
      for (const [name, control] of controls) control.setAttribute("aria-invalid", name === wanted);
      if (!wanted) return;
      node.open = true;
      if (!grid.contains(document.activeElement)) controls.get(wanted).focus();
    },
  };
}
