// The fields of one row, made from the model's schema.

import { element, fill, quiet } from "./dom.js";
import { pager } from "./pager.js";

const FIELDS_ON_A_PAGE = 12;
const DECIMAL = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
const PLACE = /^row 0, feature (['"]).*?\1: /; // needless beside the field itself

// What was typed, by feature name. It outlives the form, so that a new model version does not wipe it.
const edits = new Map();

function parsed(feature, text) {
  if (feature.type === "text") return text;
  const trimmed = text.trim();
  if (!trimmed) return null;
  if (feature.type === "boolean") return text === "true";
  // Anything else goes as typed: the service is the one judge of values, and words the error.
  const isNumber = feature.type === "number" && DECIMAL.test(trimmed) && Number.isFinite(Number(trimmed));
  return isNumber ? Number(trimmed) : text;
}

function control(feature, text) {
  if (feature.type === "text") return element("textarea", { rows: 5, placeholder: "Type or paste some text" });
  const choices = { boolean: ["true", "false"], category: feature.categories }[feature.type];
  if (!choices) return element("input", { autocomplete: "off", placeholder: feature.required ? "missing" : "0" });
  const options = [...new Set([...choices, text, ""])];
  return element("select", {}, options.map((value) => element("option", { value }, value || "(missing)")));
}

export function rowFields(model) {
  const example = new Map(Object.entries(model.example.instances[0]));
  const textOf = ({ name }) => edits.get(name) ?? String(example.get(name) ?? "");
  const grid = element("div.fields");
  let problem = null;

  function field(feature, at) {
    const [id, message] = [`field-${at}`, problem?.feature === feature && problem.message];
    const input = Object.assign(control(feature, textOf(feature)), { id, value: textOf(feature) });
    input.addEventListener("input", () => edits.set(feature.name, input.value));
    input.setAttribute("aria-describedby", `${id}-error`);
    input.setAttribute("aria-invalid", Boolean(message));
    const error = element("p.error", { id: `${id}-error`, role: "alert" }, message);
    return element(`div.field.${feature.type}`, {}, element("label", { for: id }, feature.name), input, error);
  }

  let shown = [];
  const pages = pager({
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
    row() {
      const sent = model.features.filter((feature) => feature.required || textOf(feature).trim());
      return Object.fromEntries(sent.map((feature) => [feature.name, parsed(feature, textOf(feature))]));
    },
    reset() {
      edits.clear();
      pages.show(ordered);
    },
    clearError() {
      mark(problem?.feature, null);
      problem = null;
    },
    /** Puts a refusal beside the field that it names, and says whether there is such a field. */
    showError({ location, message }) {
      const feature = location?.length > 2 && model.features.find(({ name }) => name === location.at(-1));
      if (!feature) return false;
      problem = { feature, message: message.replace(PLACE, "") };
      if (shown.includes(feature)) mark(feature, problem.message);
      else pages.reveal(feature);
      return true;
    },
  };
}
