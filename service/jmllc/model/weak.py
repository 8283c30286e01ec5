"""Improve a row's answer by its own weak labels, such as an LLM's, under cuts that were measured for such rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from jmllc.core.arrays import Array, among
from jmllc.core.targets import Targets
from jmllc.model.decisions import Calibration, Decisions, Promise
from jmllc.model.schema import Rows, content_keys
from jmllc.model.scorer import Scores

FEWEST_COMPARED = 20  # rows that have both checked labels and weak ones


def can_judge(truth: Targets, said: Array) -> bool:
    """Return whether enough checked cells are tags, in truth or as `said` (n, L), to show how right `said` is."""
    tags = truth.positive | (said & truth.known)
    return bool(min(tags.sum(), truth.checked.sum()) >= FEWEST_COMPARED)


@dataclass(frozen=True)
class Combiner:
    """Makes new scores from the model's logits and a row's weak labels, with a calibration and a promise for them."""

    weight: float  # of the logits
    offsets: Array  # (2, L), for a weak no and a weak yes
    shift: Array  # (L,), which puts the thresholds at 0
    calibration: Calibration
    promise: Promise

    def decisions(self, plain: Decisions, weak: Targets) -> Decisions:
        """Return what becomes of the `plain` decisions, given the rows' weak labels."""
        logits = plain.calibration.logits(plain.scores.values)
        moved = np.where(weak.known, self.weight * logits + np.where(weak.positive, *self.offsets[::-1]), logits)
        scores = Scores(moved - self.shift, plain.scores.unfamiliar)
        postprocessing = replace(plain.postprocessing, promise=self.promise)
        return replace(plain, scores=scores, calibration=self.calibration, postprocessing=postprocessing)


@dataclass(frozen=True)
class WeakLabels:
    """What a model knows of weak labels: how to weigh them, and those of the unchecked rows that it was given.

    The scores of a row that it learned from already hold part of its weak labels, so such rows have their own combiner.
    """

    combiners: list[Combiner]  # for new rows, and then for learned ones. There are none without enough checked rows.
    covered: Array  # (L,): the labels that the weak source ever gave. Its silence on any other means nothing.
    keys: Array  # (n,), the rows' loose content keys, sorted
    cells: Array  # (2, n, bytes), which labels are true and which are known, as packed bits
    learned: Array  # (n,)

    def _found(self, rows: Rows) -> tuple[Array, Array]:
        """Return the indices of the rows that it was given, and their places among its own."""
        keys = content_keys(rows, loose=True)
        found = np.flatnonzero(among(keys, self.keys))
        return found, self.keys.searchsorted(keys[found])

    def completed(self, rows: Rows) -> Rows:
        """Return the rows, of which each that has no weak labels gets those that training was given for it."""
        found, places = self._found(rows)
        cells = np.zeros((2, len(rows), len(self.covered)), bool)
        cells[:, found] = np.unpackbits(self.cells[:, places], axis=2, count=len(self.covered))
        if own := rows.weak:
            cells = np.where(own.checked[:, None], np.array([own.positive, own.known]), cells)
        return replace(rows, weak=Targets(*cells))

    def added_to(self, scores: Scores, rows: Rows) -> Scores:
        """Return the rows' scores with their weak labels, and the number of the combiner that suits each row."""
        assert rows.weak
        weak = Targets.of(rows.weak.positive, rows.weak.known & self.covered)
        kinds = np.ones(len(rows), int)
        found, places = self._found(rows)
        kinds[found[self.learned[places]]] = len(self.combiners)
        return replace(scores, weak=weak, kinds=kinds * weak.checked)


@dataclass(frozen=True)
class WeakDecisions(Decisions):
    """Decisions for rows of which some have weak labels. The scores and their signs stay the model's own."""

    combiners: Sequence[Combiner] = ()

    @cached_property
    def _parts(self) -> Mapping[int, Decisions]:
        """The decisions that all the rows would get as each kind of row."""
        weak, kinds = self.scores.weak, self.scores.kinds
        assert weak
        assert kinds is not None
        plain = Decisions(*(getattr(self, part.name) for part in fields(Decisions)))
        present = np.unique(kinds).tolist()
        return {kind: self.combiners[kind - 1].decisions(plain, weak) if kind else plain for kind in present}

    def _merged(self, answer: Callable[[Decisions], Array]) -> Array:
        (_, first), *others = self._parts.items()
        merged = answer(first).copy()
        for kind, part in others:
            merged[self.scores.kinds == kind] = answer(part)[self.scores.kinds == kind]
        return merged

    @cached_property
    def logits(self) -> Array:
        return self._merged(lambda part: part.logits)

    @cached_property
    def listed(self) -> Array:
        return self._merged(lambda part: part.listed)

    @cached_property
    def accepted(self) -> Array:
        return self._merged(lambda part: part.accepted)

    @cached_property
    def needs_review(self) -> Array:
        return self._merged(lambda part: part.needs_review)
