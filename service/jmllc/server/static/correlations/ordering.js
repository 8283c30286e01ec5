// An order of labels that puts related ones side by side.

/** The leaves of an average-linkage clustering, found by a nearest-neighbour chain in O(n²). */
export function clusteredOrder(correlations) {
  const similarity = correlations.map((row) => Float64Array.from(row, (value) => value ?? 0));
  const clusters = new Map(correlations.map((_, at) => [at, [at]]));
  const chain = [];
  while (clusters.size > 1) {
    if (!chain.length) chain.push(clusters.keys().next().value);
    const [tip, previous] = [chain.at(-1), chain.at(-2)];
    let nearest = previous; // it wins ties, or the chain could go round in a circle
    for (const other of clusters.keys()) {
      if (other === tip || chain.includes(other)) continue;
      if (nearest === undefined || similarity[tip][other] > similarity[tip][nearest]) nearest = other;
    }
    if (nearest !== previous) {
      chain.push(nearest);
      continue;
    }
    chain.length -= 2;
    const [kept, absorbed] = [clusters.get(previous), clusters.get(tip)];
    const weight = kept.length / (kept.length + absorbed.length);
    for (const other of clusters.keys()) {
      const mean = weight * similarity[previous][other] + (1 - weight) * similarity[tip][other];
      similarity[previous][other] = similarity[other][previous] = mean;
    }
    clusters.set(previous, joined(kept, absorbed, correlations));
    clusters.delete(tip);
  }
  return [...clusters.values()][0];
}

/** Two runs end to end, each turned so that their most related ends meet. */
function joined(left, right, correlations) {
  const turns = (run) => [run, [...run].reverse()];
  const pairs = turns(left).flatMap((first) => turns(right).map((second) => [first, second]));
  const seam = ([first, second]) => correlations[first.at(-1)][second[0]] ?? 0;
  return pairs.reduce((best, pair) => (seam(pair) > seam(best) ? pair : best)).flat();
}
