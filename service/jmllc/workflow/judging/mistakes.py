"""The rows that a model got wrong, the most confident first."""

from typing import IO

import numpy as np

from jmllc.core.arrays import sigmoid
from jmllc.core.targets import Targets
from jmllc.data.dataset import Batch
from jmllc.model.csv_output import csv_text
from jmllc.model.decisions import Decisions
from jmllc.workflow.judging.rows import RowNames, csv_lines, names_in

FINDINGS = ("confidence", "wrongly_listed", "missed", "labels", "true_labels")
REVIEW_FINDINGS = ("accepted", "needs_review")


class Mistakes:
    def __init__(self, rows: RowNames, label_names: list[str], with_precision: bool) -> None:
        self._rows, self._names, self._with_precision = rows, label_names, with_precision
        self._columns = FINDINGS + REVIEW_FINDINGS * with_precision
        self._found: list[tuple[float, bytes]] = []

    def add(self, batch: Batch, decisions: Decisions, targets: Targets) -> None:
        """A row's confidence is the highest probability that the model gave to one of its wrong answers."""
        listed = decisions.listed
        extra, missed = listed & targets.negative, ~listed & targets.positive
        log_odds = np.where(extra | missed, -targets.signs * decisions.logits, -np.inf).max(axis=1)
        for at in np.flatnonzero((extra | missed).any(axis=1)).tolist():
            values: list[object] = [round(float(sigmoid(log_odds[at])), 6)]
            values += [names_in(cells[at], self._names) for cells in (extra, missed, listed, batch.Y)]
            if self._with_precision:
                values += [names_in(decisions.accepted[at], self._names), bool(decisions.needs_review[at])]
            line = self._rows.line(batch, at, dict(zip(self._columns, values, strict=True)))
            self._found.append((log_odds[at], csv_lines([line])))

    def write(self, file: IO[bytes]) -> None:
        file.write(csv_text([self._rows.header(self._columns)]).encode())
        file.writelines(line for _, line in sorted(self._found, key=lambda found: -found[0]))
