"""Lay corrections over a batch of rows."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from jmllc.core.targets import Targets
from jmllc.data.dataset import Batch
from jmllc.feedback.corrections import Correction, LatestLabels
from jmllc.model.inputs.identity import content_keys, id_key
from jmllc.model.inputs.schema import Rows


class Overlay:
    """Corrections, by the rows that they correct: by id where both have one, and otherwise by content."""

    def __init__(self, corrections: list[Correction], rows: Rows, since: dict[str, int]) -> None:
        self.corrections, self.rows, self.since, self.keys = corrections, rows, since, content_keys(rows).tolist()
        self.by_id: dict[str, list[int]] = defaultdict(list)
        self.by_content: dict[int, list[int]] = defaultdict(list)
        for at, correction in enumerate(corrections):
            self.by_content[self.keys[at]].append(at)
            if correction.row.id is not None:
                self.by_id[id_key(correction.row.id)].append(at)
        # Many rows may have one text, and none of them should cost as much as all its corrections.
        self.nameless = {
            key: self._in_force([at for at in alike if corrections[at].row.id is None])
            for key, alike in self.by_content.items()
        }
        self.by_content = {key: self._in_force(alike) for key, alike in self.by_content.items()}

    def _in_force(self, history: list[int]) -> list[int]:
        """Without the corrections that later ones have wholly replaced."""
        kept, settled = list[int](), set[str]()
        for at in reversed(history):
            checked = self.corrections[at].checked
            if checked.whole or not kept or checked.known.keys() - settled:
                kept.append(at)
                settled.update(checked.known)
            if checked.whole and not checked.unasked:
                break
        return kept[::-1]

    def histories(self, batch: Batch) -> Iterator[tuple[int, list[int]]]:
        """Each corrected row of the batch, and its corrections in order."""
        ids = [""] * len(batch) if batch.ids is None else map(id_key, batch.ids)
        for row, (given, key) in enumerate(zip(ids, content_keys(batch.rows).tolist(), strict=True)):
            own = self.by_id.get(given, [])
            alike = (self.nameless if given else self.by_content).get(self.keys[own[-1]] if own else key, [])
            if history := own + alike:
                yield row, sorted(history)

    def applied(self, names: list[str], denied: list[int], batch: Batch) -> Batch:
        """A corrected row gets its latest cells and labels. The labels at `denied` are false where nobody checked."""
        positive, known, sources = batch.Y.copy(), batch.targets.known.copy(), np.arange(len(batch))
        columns, since = {name: at for at, name in enumerate(names)}, [self.since.get(name, np.inf) for name in names]
        first_offered, latest = np.array(since), list[int]()
        for row, history in self.histories(batch):
            labels = LatestLabels.of(self.corrections[at] for at in history)
            settled = first_offered <= labels.whole_at
            for name in labels.last_asked.keys() & columns.keys():
                settled[columns[name]] = first_offered[columns[name]] <= labels.last_asked[name]
            positive[row, settled], known[row, settled] = False, True
            for name in labels.known.keys() & columns.keys():
                positive[row, columns[name]], known[row, columns[name]] = (
                    bool(labels.known[name]),
                    labels.known[name] is not None,
                )
            sources[row] = len(batch) + len(latest)
            latest.append(history[-1])
        known[:, denied] = True
        rows = Rows.joined([batch.rows, self.rows[np.array(latest)]])[sources] if latest else batch.rows
        return replace(batch, rows=rows, targets=Targets(positive, known))
