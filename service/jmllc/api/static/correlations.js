// The "Correlations" view: a heat map of each kind of matrix, and one label's partners.

import { get, latestOnly } from "./api.js";
import { signedBar } from "./bars.js";
import { button, card, element, fill, quiet } from "./dom.js";
import { heatMap } from "./heatmap.js";
import { clusteredOrder } from "./ordering.js";
import { pager } from "./pager.js";

const SATURATED_SHARE = 0.005;
const CORRELATION = { leastLimit: 0.2, describe: (row, column) => `Correlation of ${row} and ${column}` };
const KINDS = {
  cooccurrence: {
    ...CORRELATION,
    title: "Co-occurrence",
    reading: "Blue labels tend to come together in the training data, and orange ones tend to exclude each other.",
    ends: ["apart", "together"],
    partners: "Its correlation with each other label, strongest first.",
  },
  residual: {
    ...CORRELATION,
    title: "Residual",
    reading: "Blue labels come together more often than the features explain, and orange ones less often.",
    describe: (row, column) => `Correlation of the errors of ${row} and ${column}`,
    ends: ["apart", "together"],
    partners: "The correlation of its held-out errors with each other label’s, strongest first.",
  },
  learned: {
    title: "Learned S",
    caution: "S is not co-occurrence: its signs do not say which labels go together.",
    reading: "Each cell is the weight of the row label’s base score in the column label’s score.",
    describe: (row, column) => `Weight of ${row} in the score of ${column}`,
    leastLimit: 1e-6,
    ends: ["lowers", "raises"],
    partners: "The weight of each other label’s base score in this label’s score. These are not correlations.",
  },
};

/** Where the colours end. The diagonal, and a large matrix's few extreme cells, would wash out all the others. */
function scaleLimit(matrix) {
  const sizes = new Float32Array(matrix.length ** 2);
  matrix.forEach((values, row) => {
    values.forEach((value, column) => (sizes[row * values.length + column] = column === row ? 0 : Math.abs(value)));
  });
  return sizes.sort().at(-1 - Math.floor(SATURATED_SHARE * sizes.length));
}

function partnersCard(names, onChoose) {
  const options = names.map((name) => element("option", { value: name }, name));
  const picker = element("select", { "aria-label": "Partners of", onchange: () => onChoose(picker.value) }, options);
  const [meaning, list] = [quiet(), element("div.bars", { id: "partners" })];
  let scale = 1;
  const bar = ({ name, value }) => element("div.bar", {}, signedBar(name, value, scale));
  const render = (rows) => fill(list, rows.map(bar));
  const pages = pager({ noun: "partner", size: 15, nameOf: ({ name }) => name, render });
  pages.show([]);
  return {
    node: card("Partners of", picker, meaning, pages.search, list, pages.controls),
    show(label, { kind, matrix, limit }) {
      const own = names.indexOf(label);
      const partners = names
        .map((name, at) => ({ name, value: matrix[at][own] }))
        .filter(({ value }, at) => at !== own && value != null)
        .sort((one, other) => Math.abs(other.value) - Math.abs(one.value));
      [picker.value, scale] = [label, Math.max(limit, Math.abs(partners[0]?.value ?? 0))];
      fill(meaning, partners.length ? KINDS[kind].partners : "No value is defined for this label.");
      pages.show(partners);
    },
  };
}

export function correlationsView({ label_names: names, model_version: version, card: { training_rates: rates } }) {
  const matrices = new Map();
  const latest = latestOnly();
  const [caution, reading] = [element("p.note.caution"), element("p", { id: "reading" })];
  let [order, shown, label] = [null, null, null];

  function choose(name) {
    label = name;
    if (shown) partners.show(label, shown);
  }

  const map = heatMap(choose);
  const partners = partnersCard(names, (name) => {
    choose(name);
    if (shown) map.centreOn(name);
  });

  async function matrixOf(kind) {
    if (!matrices.has(kind)) {
      const { matrix, model_version } = await get(`correlations?kind=${kind}`);
      if (model_version !== version) throw new Error("The model is changing…");
      matrices.set(kind, matrix);
    }
    return matrices.get(kind);
  }

  async function load(kind) {
    // Every kind keeps co-occurrence's order, so that a cell stays put from one map to the next.
    order ??= clusteredOrder(await matrixOf("cooccurrence"));
    const matrix = await matrixOf(kind);
    return { kind, matrix, limit: Math.max(KINDS[kind].leastLimit, scaleLimit(matrix)) };
  }

  function show(loaded) {
    const { kind, matrix, limit } = (shown = loaded);
    view.dataset.kind = kind;
    fill(caution, KINDS[kind].caution);
    fill(reading, KINDS[kind].reading);
    map.node.classList.remove("stale");
    const valueAt = (row, column) => matrix[order[row]][order[column]];
    map.show({ ...KINDS[kind], names: order.map((at) => names[at]), valueAt, limit });
    choose(label ?? names[rates.indexOf(Math.max(...rates))]);
  }

  function open(kind) {
    for (const option of switches) option.setAttribute("aria-pressed", option.value === kind);
    fill(reading, "Loading…");
    map.node.classList.add("stale");
    latest(load(kind), show, (error) => fill(reading, element("span.error", {}, error.message)));
  }

  const switches = Object.entries(KINDS).map(([kind, { title }]) => button(title, () => open(kind), { value: kind }));
  const kinds = element("div.segments", { role: "group", "aria-label": "Kind of matrix" }, switches);
  const mapCard = element("section.card", {}, kinds, caution, reading, map.node);
  const view = element("div.correlations", {}, mapCard, partners.node);
  open("cooccurrence");
  return view;
}
