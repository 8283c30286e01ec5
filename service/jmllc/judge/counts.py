"""Count the rows that have each label, with 95% intervals: checked rows as they are, and the others by estimate."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from jmllc.core.arrays import Array, among, sigmoid, slices
from jmllc.core.shares import Moments, Sample, estimated_shares
from jmllc.core.targets import Targets
from jmllc.errors import InputError, Message, option, quoted, use
from jmllc.feedback.corrections import Correction, Labels, LatestLabels
from jmllc.model import cells
from jmllc.model.card import non_random_rows
from jmllc.model.cells import DateOrder
from jmllc.model.explanation import UnfamiliarRows
from jmllc.model.predictor import ROWS_AT_A_TIME, HeldOutRows, Model
from jmllc.model.schema import Rows, content_keys

if TYPE_CHECKING:
    from jmllc.feedback.queue import Queued

COLUMNS = ("label", "group", "rows", "count", "low", "high", "share")
PERIODS = {"week": "%G-W%V", "month": "%Y-%m", "quarter": "%Y-Q{}", "year": "%Y"}
MOST_GROUPS, MOST_COUNTS = 1000, 200_000
SAMPLED_CELLS = 2**21  # Beyond these, further random rows only count as they are.
FIRST_RANDOM_ROWS = 100
MOST_COPIES = 5  # of a queued row, for which one answer stands. Any more are other people who said the same.
MOST_COINCIDENCES = 0.05  # the share of new rows that may be mistaken for training rows
MOST_REPEATS = 0.05  # the share of a queue that may be beyond checking before the counts warn of it
ASSUMES = (
    "The intervals assume that the checked rows which correct the model were drawn at random from rows like these, and "
    "that groups differ mostly in ways that the model can see."
)


@dataclass(frozen=True)
class Grouping:
    """Groups rows by a column's values, or by the week, month, quarter or year of its dates."""

    column: str
    period: str | None = None

    @classmethod
    def of(cls, by: str) -> Self:
        """Parse `COLUMN` or `COLUMN:PERIOD`."""
        column, _, period = by.rpartition(":")
        return cls(column, period) if column and period in PERIODS else cls(by)

    def name_of(self, cell: Any, date_order: DateOrder | None) -> str:
        """Return the name of the group of a row that has this cell. A blank cell has the empty name."""
        if not self.period:
            return cells.string(cell)
        if cells.is_missing(cell):
            return ""
        try:
            moment = datetime.fromtimestamp(cells.seconds(cell, date_order), UTC)
        except ValueError:
            cause = f"{quoted(self.column)} has a cell that is no date, or whose day and month cannot be told apart."
            hints = "write them as 2025-01-31", use("for dates such as 01/02/2025", date_order=None)
            raise InputError(cause, *hints) from None
        return moment.strftime(PERIODS[self.period]).format((moment.month + 2) // 3)


def _telling_keys(keys: Array) -> Array:
    """Return the keys that identify a row. There are none where different rows often have equal features by chance.

    By Good and Turing's estimate, a new row has a lone row's features about as often as rows are one of a pair.
    """
    distinct, copies = np.unique(keys, return_counts=True)
    in_pairs = 2 * np.count_nonzero(copies == 2)
    return np.asarray(distinct[(copies == 1) & (in_pairs <= MOST_COINCIDENCES * len(keys))])


class Counts:
    """Adds up rows a part at a time, and then estimates how many have each of a model's labels."""

    def __init__(self, model: Model, new_rows_are_random: bool = False) -> None:
        self.model = model
        self._new_rows_are_random = new_rows_are_random  # The model's card says whether its training rows were.
        labels = len(model.label_names)
        self.most_groups = min(MOST_GROUPS, MOST_COUNTS // labels)
        self.groups: dict[str | None, int] = {}
        self.unfamiliar_rows = UnfamiliarRows()
        self.rows = self.checked_rows = 0
        self.repeats = 0  # the queue's rows that cannot be checked, since an earlier one stands for them
        self.tagged_rows = 0  # those that came with labels
        self.learned_rows = self.learned_tagged = 0  # the held-out rows that were met, and those of them with labels
        self.new_rows = 0  # the checked rows that the model was not trained on
        self.echoed_rows = 0  # those of them whose tags are exactly what it predicts
        self.weak_rows = self.weak_echoes = 0  # those of them that have weak labels, and whose tags are exactly those
        self._checked = self._unchecked = Moments(*np.zeros((3, self.most_groups, labels)))
        self._random: list[tuple[Array, Array, Array]] = []  # logits, signs and groups
        held_out = model.held_out or HeldOutRows(np.zeros(0, np.uint64), *np.zeros((2, 0, labels), np.int8))
        self._keys, self._design_effects = held_out.keys, held_out.design_effects
        self._telling_keys = _telling_keys(held_out.keys)
        self._logits = np.array([held_out.logits, *(() if held_out.weak_logits is None else held_out.weak_logits)])
        self._kinds = np.zeros(1 + len(model.weak.combiners if model.weak else ()))  # of the unchecked rows
        self._signs = held_out.signs.copy()  # which the counted rows' own labels overrule
        self._group_of = np.full(len(self._keys), -1)  # of each held-out row, once it has been met
        data = model.card["data"]
        self._is_random = np.full(len(self._keys), not non_random_rows(data, data["rows"]))

    def add(self, rows: Rows, truth: Targets, was_drawn: Array, groups: Sequence[str | None]) -> None:
        """Count rows, given the labels that are known of each, whether it was drawn to be checked, and its group."""
        group_of = np.array([self.groups.setdefault(name, len(self.groups)) for name in groups], int)
        if len(self.groups) > self.most_groups:
            raise InputError(option("by") + f" makes over {self.most_groups:,} groups.", "for dates, add :month to it")
        for part in slices(len(rows), ROWS_AT_A_TIME):
            self._add(rows[part], truth[part], was_drawn[part], group_of[part])

    def _held_out_places(self, keys: Array, is_tagged: Array, group_of: Array) -> Array:
        """Return each row's place among the held-out rows, or −1. One held-out row answers for only one copy.

        An untagged row takes that row's labels, so equal features must show that it is the same row.
        """
        places = np.full(len(keys), -1)
        starts, stops = self._keys.searchsorted(keys), self._keys.searchsorted(keys, "right")
        for at in np.flatnonzero((starts < stops) & (is_tagged | among(keys, self._telling_keys))):
            place = starts[at] + np.count_nonzero(self._group_of[starts[at] : stops[at]] >= 0)
            if place < stops[at]:
                places[at] = place
                self._group_of[place] = group_of[at]
        return places

    def _add(self, rows: Rows, truth: Targets, was_drawn: Array, group_of: Array) -> None:
        model = self.model
        rows = model.with_remembered(rows)
        scores = model.score(rows)
        decisions = model.decide(scores)
        logits = decisions.logits
        keys = content_keys(rows, loose=True)
        places = self._held_out_places(keys, truth.checked, group_of)
        is_held_out = places >= 0
        own = places[is_held_out]
        self.tagged_rows += int(truth.checked.sum())
        self.learned_tagged += int(truth.checked[is_held_out].sum())
        self.learned_rows += len(own)
        signs = truth.signs.astype(np.int8)
        signs[is_held_out] = self._signs[own] = np.where(signs[is_held_out], signs[is_held_out], self._signs[own])
        self._is_random[own] |= was_drawn[is_held_out]
        is_new = signs.any(axis=1) & ~is_held_out & ~model.recognises_keys(keys)
        self.new_rows += int(is_new.sum())
        self.echoed_rows += int(((signs > 0) == decisions.listed)[is_new].all(axis=1).sum())
        if rows.weak:
            compared = is_new & rows.weak.checked
            self.weak_rows += int(compared.sum())
            self.weak_echoes += int(((signs > 0) == rows.weak.positive)[compared].all(axis=1).sum())
        if scores.kinds is not None:
            self._kinds += np.bincount(scores.kinds[~signs.all(axis=1)], minlength=len(self._kinds))
        fresh = (was_drawn | self._new_rows_are_random) & is_new
        if fresh.any() and sum(part[1].size for part in self._random) < SAMPLED_CELLS:
            self._random.append((logits[fresh], signs[fresh], group_of[fresh]))
        self._checked += Moments.of(signs > 0, signs != 0, group_of, self.most_groups)
        self._unchecked += Moments.of(sigmoid(logits), signs == 0, group_of, self.most_groups)
        self.unfamiliar_rows += UnfamiliarRows.among(rows, scores)
        self.rows += len(rows)
        self.checked_rows += int(signs.any(axis=1).sum())

    def _sample(self) -> Sample:
        # A held-out row stands for the unchecked ones, so as many are scored with weak labels as of those are.
        turns = np.arange(len(self._keys))
        kinds = self._kinds.cumsum().searchsorted((turns + 0.5) / max(1, len(turns)) * self._kinds.sum())
        as_unchecked = self._logits[np.minimum(kinds, len(self._logits) - 1), turns]
        held_out = [part[self._is_random] for part in (as_unchecked, self._signs, self._group_of)]
        logits, signs, group_of = map(np.concatenate, zip(held_out, *self._random, strict=True))
        redundant = np.count_nonzero(held_out[1], axis=0) * (1 - 1 / self._design_effects)
        return Sample(sigmoid(logits.astype(float)), signs > 0, signs != 0, group_of, redundant)

    def report(self) -> dict[str, Any]:
        """Return a line for each label and group under `counts`, with the rows behind them and what they assume."""
        sample = self._sample()
        checked, unchecked = self._checked[: len(self.groups)], self._unchecked[: len(self.groups)]
        count, low, high = (
            np.rint(checked.total + share * unchecked.cells).astype(int)
            for share in estimated_shares(unchecked, sample)
        )
        rows = (checked.cells + unchecked.cells).astype(int)
        table = np.stack([rows, count, low, high], axis=-1).tolist()
        groups = sorted(self.groups.items(), key=lambda item: item[0] or "")
        lines = [
            [label, group, *table[at][place], round(float(count[at, place] / rows[at, place]), 4)]
            for place, label in enumerate(self.model.label_names)
            for group, at in groups
        ]
        n, N = len(sample.known), self.rows - self.checked_rows
        return {
            "model_version": self.model.version,
            "rows": self.rows,
            "checked_rows": self.checked_rows,
            "random_rows": n,
            # The variance of a count is proportional to N (N + n) / n, and each new row moves from N to n.
            "random_rows_to_halve": -(-3 * n * N // (N + 4 * n)) if n else min(FIRST_RANDOM_ROWS, N),
            "assumes": ASSUMES,
            "counts": [dict(zip(COLUMNS, line, strict=True)) for line in lines],
        }

    def warnings(self) -> list[Message]:
        """Return warnings if many rows are unfamiliar, or if no random sample corrects the model."""
        warnings: list[Message] = [*self.unfamiliar_rows.warnings(self.model, self.rows)]
        if self.checked_rows < self.rows and not (self._is_random.any() or self._random):
            warnings.append(
                "No row is known to have been checked at random, so the counts are only the model's guess, and the "
                f"intervals allow any value. Check about {FIRST_RANDOM_ROWS} random rows."
            )
        if self.repeats > MOST_REPEATS * self.rows:
            warnings.append(
                f"{self.repeats:,} rows only repeat others, and so are never checked. Their counts are the model's "
                "guess, and the intervals may be too narrow. Give each row an id of its own."
            )
        return warnings


def count_page(
    counts: Counts,
    grouping: Grouping | None,
    lines: list["Queued"],
    histories: list[list[Correction]],
    met: Labels,
) -> None:
    """Add a page of the queue to `counts`.

    Rows that came only for review are no sample of traffic, and are left out.
    """
    from jmllc.feedback.queue import typed

    model = counts.model
    since = met.by(model.catalogue).since
    page = [pair for pair in zip(lines, histories, strict=True) if not pair[0].is_for_review]
    records, rows = typed(model, [line for line, _ in page], remembered=False)  # `counts` adds those
    page = [page[at] for at in records]
    positive, known = np.zeros((2, len(page), len(model.label_names)), bool)
    counts.repeats += sum(line.repeat >= MOST_COPIES for line, _ in page)
    for at, (line, history) in enumerate(page):
        if history and line.repeat < MOST_COPIES:
            latest = LatestLabels.of(history, model.catalogue)
            truths = [latest.truth(name, since) for name in model.label_names]
            positive[at] = list(map(bool, truths))
            known[at] = [truth is not None for truth in truths]
    order = model.reading.dialect.date_order
    groups = [grouping.name_of(line.cells.get(grouping.column), order) if grouping else None for line, _ in page]
    was_drawn = np.array([line.drawn for line, _ in page], bool) & known.any(axis=1)
    counts.add(rows, Targets(positive, known), was_drawn, groups)
