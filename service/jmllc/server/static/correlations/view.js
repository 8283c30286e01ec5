// The "Correlations" view: a heat map of each kind of matrix, and one label's partners.

import { get } from "../shared/api.js";
import { element, errorText, fill, segments } from "../shared/dom.js";
import { remembered } from "../shared/memory.js";
import { latestOnly, wording } from "../shared/tasks.js";
import { heatMap } from "./heatmap.js";
import { KINDS } from "./kinds.js";
import { clusteredOrder } from "./ordering.js";
import { partnersCard } from "./partners.js";

const SATURATED_SHARE = 0.005;
const ALL_ZERO = " In this model no label has such a link to another, so the map is blank.";

/** Where the colours end. The diagonal, and a large matrix's few extreme cells, would wash out all the others. */
function scaleLimit(matrix) {
  const sizes = new Float32Array(matrix.length ** 2);
  matrix.forEach((values, row) => {
    values.forEach((value, column) => (sizes[row * values.length + column] = column === row ? 0 : Math.abs(value)));
  });
  return sizes.sort().at(-1 - Math.floor(SATURATED_SHARE * sizes.length));
}

export function correlationsView(model) {
  const { label_names: names, card: { training_rates: rates } } = model;
  const kinds = Object.keys(KINDS).filter((kind) => kind !== "conditional" || model.supports?.known);
  const chosen = remembered("correlations", { kind: null, label: null, partner: null });
  if (!kinds.includes(chosen.kind)) chosen.kind = kinds[0];
  if (!names.includes(chosen.label)) chosen.label = names[rates.indexOf(Math.max(...rates))];
  const matrices = new Map();
  const [caution, reading] = [element("p.note.caution"), element("p", { id: "reading" })];
  const [map, partners] = [heatMap(chooseInMap), partnersCard(names, choose)];
  const view = element("div.correlations");
  const task = latestOnly(view);
  let [order, shown] = [null, null];

  function choose(label, partner = null) {
    Object.assign(chosen, { label, partner });
    if (!shown) return;
    partners.show(chosen, shown);
    map.select(label, names.includes(partner) ? partner : label);
  }

  function chooseInMap(label, partner, byPointer) {
    choose(label, partner);
    const isBelow = partners.node.offsetTop > map.node.offsetTop;
    if (byPointer && isBelow) partners.node.scrollIntoView({ block: "start" });
  }

  async function matrixOf(kind, signal) {
    if (!matrices.has(kind)) matrices.set(kind, (await get(`correlations?kind=${kind}`, { signal, model })).matrix);
    return matrices.get(kind);
  }

  async function load(kind, signal) {
    // Every kind keeps co-occurrence's order, so that a cell stays put from one map to the next.
    order ??= clusteredOrder(await matrixOf("cooccurrence", signal));
    const matrix = await matrixOf(kind, signal);
    return { kind, matrix, limit: Math.max(KINDS[kind].leastLimit, scaleLimit(matrix)) };
  }

  function show(loaded) {
    const { kind, matrix, limit } = (shown = loaded);
    view.dataset.kind = kind;
    fill(caution, KINDS[kind].caution);
    fill(reading, KINDS[kind].reading, matrix.every((values) => !values.some(Boolean)) && ALL_ZERO);
    for (const { node } of [map, partners]) node.classList.remove("stale");
    const valueAt = (row, column) => matrix[order[row]][order[column]];
    map.show({ ...KINDS[kind], names: order.map((at) => names[at]), valueAt, limit });
    choose(chosen.label, chosen.partner);
  }

  function open(kind) {
    chosen.kind = kind;
    fill(reading, "Loading…");
    for (const { node } of [map, partners]) node.classList.add("stale");
    task.start((signal) => load(kind, signal), show, (error) => fill(reading, errorText(wording(error))));
  }

  const switches = segments("Kind of matrix", kinds.map((kind) => [kind, KINDS[kind].title]), chosen.kind, open);
  open(chosen.kind);
  return fill(view, element("section.card", {}, switches, caution, reading, map.node), partners.node);
}
