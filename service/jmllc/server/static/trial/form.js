// The fields of one row, made from the model's schema.

import { addressOf, inStorage } from "../shared/api.js";
import { element, fill, named, options, quiet } from "../shared/dom.js";
import { counted } from "../shared/format.js";
import { pager } from "../shared/pager.js";
import { asTyped, numberAdvice, parsed, separatorOf } from "./values.js";

const FIELDS_ON_A_PAGE = 12;
const PLACE = /^row 0, feature (['"]).*?\1: /; // needless beside the field itself

// What was typed is kept until the tab closes, for every model that has a feature of that name and type.
const STORED_AS = `jmllc-fields:${addressOf("")}`;
const edits = new Map(inStorage((storage) => JSON.parse(storage.getItem(STORED_AS))));
const keepEdits = () => inStorage((storage) => storage.setItem(STORED_AS, JSON.stringify([...edits])));

const isText = ({ type }) => type === "text";

function control(feature, text) {
  if (isText(feature)) return element("textarea", { rows: 5, dir: "auto", placeholder: "Type or paste some text" });
  if (feature.type === "vector") return element("textarea", { rows: 2, spellcheck: "false", placeholder: "missing" });
  if (feature.type === "set") return element("input", { autocomplete: "off", dir: "auto", placeholder: "none" });
  const choices = { boolean: ["true", "false"], category: feature.categories }[feature.type];
  if (!choices?.length) return element("input", { autocomplete: "off", placeholder: feature.required ? "missing" : "0" });
  const values = [...new Set([...choices, text, ""])];
  return element("select", {}, options(values.map((value) => [value, value || "(missing)"])));
}

function howToType(feature) {
  if (feature.type === "vector") return `A list of ${counted(feature.width, "number")}.`;
  if (feature.type !== "set") return null;
  const examples = feature.categories.length ? `, such as ${asTyped(feature, feature.categories.slice(0, 3))}` : ".";
  return `Any number, with “${separatorOf(feature)}” between them${examples}`;
}

export function rowFields(model, onEdit) {
  const keyOf = ({ name, type }) => `${type} ${name}`;
  const example = new Map(Object.entries(model.example.instances[0]));
  const textOf = (feature) => edits.get(keyOf(feature)) ?? (isText(feature) ? "" : asTyped(feature, example.get(feature.name)));
  const grid = element("div.fields");
  let problem = null;

  function field(feature, at) {
    const [id, message] = [`field-${at}`, problem?.feature === feature && problem.message];
    const input = Object.assign(control(feature, textOf(feature)), { id, value: textOf(feature) });
    input.addEventListener("input", () => {
      edits.set(keyOf(feature), input.value);
      keepEdits();
      onEdit();
    });
    input.dataset.key = keyOf(feature);
    input.setAttribute("aria-describedby", `${id}-error`);
    input.setAttribute("aria-invalid", Boolean(message));
    const error = element("p.error", { id: `${id}-error`, role: "alert" }, message);
    const label = element("label", { for: id }, named(feature.name));
    return element(`div.field.${feature.type}`, {}, label, input, error, quiet(howToType(feature)));
  }

  let shown = [];
  const pages = pager({
    name: "fields",
    noun: "feature",
    size: FIELDS_ON_A_PAGE,
    nameOf: (feature) => feature.name,
    render: (features) => fill(grid, (shown = features).map(field)),
  });
  // Where most features are left empty, those that the example fills come first.
  const ordered = model.features.toSorted((one, other) => example.has(other.name) - example.has(one.name));
  pages.show(ordered);
  const sparse = model.features.some((feature) => !feature.required);
  const hint = quiet(`The example is made of typical values. An empty number ${sparse ? "is 0" : "is missing"}.`);

  function mark(feature, message) {
    const [, input, error] = grid.children[shown.indexOf(feature)]?.children ?? [];
    input?.setAttribute("aria-invalid", Boolean(message));
    if (error) fill(error, message);
  }

  return {
    nodes: [model.features.some(({ type }) => type === "number") && hint, pages.search, grid, pages.controls],
    isBlank: () => model.features.every((feature) => isText(feature) && !textOf(feature).trim()),
    row() {
      const sent = model.features.filter((feature) => feature.required || textOf(feature).trim());
      return Object.fromEntries(sent.map((feature) => [feature.name, parsed(feature, textOf(feature))]));
    },
    reset() {
      edits.clear();
      keepEdits();
      pages.show(ordered, 0);
    },
    clearError() {
      mark(problem?.feature, null);
      problem = null;
    },
    /** Puts a refusal beside the field that it names, and says whether that is in sight. `reveal` turns to it. */
    showError({ location, message, type }, reveal) {
      const feature = location?.length > 2 && model.features.find(({ name }) => name === location.at(-1));
      if (!feature) return false;
      const isNoNumber = feature.type === "number" && type === "value_type";
      problem = { feature, message: isNoNumber ? numberAdvice(textOf(feature)) : message.replace(PLACE, "") };
      if (shown.includes(feature)) mark(feature, problem.message);
      else if (reveal) pages.reveal(feature);
      return shown.includes(feature);
    },
  };
}
