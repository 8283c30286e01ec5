"""The figures that a model's own probabilities predict, for rows whose labels nobody knows.

Calibrated probabilities predict their own counts: the right tags among some are the sum of their probabilities. They
cannot show labels that the model has not met, and they only hold on rows like the training rows.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from jmllc.core.arrays import ratio
from jmllc.core.measures import MEASURES, RANKING_MEASURES, LabelFigures, Tally
from jmllc.core.targets import Targets
from jmllc.model.card import is_unmeasured
from jmllc.model.card_text import SHARES
from jmllc.model.decisions import Choice, Decisions
from jmllc.model.explanation import UnfamiliarRows
from jmllc.model.predictor import Model
from jmllc.model.schema import Rows

FEWEST_TRAINING_ROWS = 100  # with fewer, the probabilities are too uncertain
MOST_UNFAMILIAR = 0.1
RANKED_AT_LEAST = 500  # rows of each part, whose labels are drawn at random to be ranked


def _share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


class Expectation:
    """Sums the figures that a model expects on untagged rows. It skips training rows, of which it is too sure."""

    def __init__(self, model: Model, choice: Choice) -> None:
        model.check(choice, with_known=False)
        self.model, self.choice = model, choice
        labels = len(model.label_names)
        self.rows = self.trained_on = self.passed = 0
        self.unfamiliar_rows = UnfamiliarRows()
        self.exact = self.passed_exact = 0.0
        self.positives, self.listed, self.hits, self.accepted, self.right = np.zeros((5, labels))
        self._drawn = Tally(labels)
        self._random = np.random.default_rng(0)

    def add(self, rows: Rows) -> Decisions:
        """Score and count some more rows, and return the decisions for all of them."""
        decisions = self.model.decide(self.model.score(rows), self.choice)
        new = ~self.model.recognises(rows)
        chances, listed = decisions.probabilities[new], decisions.listed[new]
        exact = np.where(listed, chances, 1 - chances).prod(axis=1)
        self.rows += len(chances)
        self.trained_on += len(rows) - len(chances)
        if decisions.scores.unfamiliar is not None:
            self.unfamiliar_rows += UnfamiliarRows.among(
                rows, replace(decisions.scores, unfamiliar=decisions.scores.unfamiliar & new)
            )
        self.exact += exact.sum()
        self.positives += chances.sum(axis=0)
        self.listed += listed.sum(axis=0)
        self.hits += (chances * listed).sum(axis=0)
        if self.choice.precision:
            accepted, passed = decisions.accepted[new], ~decisions.needs_review[new]
            self.accepted += accepted.sum(axis=0)
            self.right += (chances * accepted).sum(axis=0)
            self.passed += int(passed.sum())
            self.passed_exact += exact[passed].sum()
        if new.any():  # the ranking measures have no such simple sum
            some = np.resize(np.flatnonzero(new), max(RANKED_AT_LEAST, len(chances)))
            drawn = self._random.random((len(some), len(self.hits))) < decisions.probabilities[some]
            self._drawn.add(Targets.of(drawn), decisions.listed[some], decisions.logits[some])
        return decisions

    @property
    def withheld(self) -> str | None:
        """The reason why the figures cannot be trusted, or None if they can."""
        if is_unmeasured(self.model.card):
            return f"{self.model.version} has learned from no tagged row"
        if (trained := self.model.card["data"]["rows"]) < FEWEST_TRAINING_ROWS:
            return f"{self.model.version} has learned from {trained:,} rows, and that takes {FEWEST_TRAINING_ROWS}"
        if not self.rows:
            return f"{self.model.version} was trained on all of these rows"
        if (unfamiliar := self.unfamiliar_rows.count) > 2 + MOST_UNFAMILIAR * self.rows:
            return f"{unfamiliar / self.rows:.0%} of the rows are unlike those that {self.model.version} knows"
        return None

    def measures(self) -> dict[str, float | None]:
        """Return the expected value of each measure, or None for each if they are withheld."""
        if self.withheld:
            return dict.fromkeys(MEASURES)
        both = self.positives + self.listed
        ranking = self._drawn.measures()
        return {
            "hamming_loss": float((both - 2 * self.hits).mean() / self.rows),
            **{name: ranking[name] for name in RANKING_MEASURES},
            "micro_f1": float(ratio(2 * self.hits.sum(), both.sum())),
            "macro_f1": float(ratio(2 * self.hits, both).mean()),
            "subset_accuracy": float(self.exact / self.rows),
        }

    def per_label(self) -> list[LabelFigures]:
        """Return each label's expected precision, recall and F1, or nothing if they are withheld."""
        figures = zip(
            self.model.label_names,
            self.positives.tolist(),
            ratio(self.hits, self.listed).tolist(),
            ratio(self.hits, self.positives).tolist(),
            ratio(2 * self.hits, self.positives + self.listed).tolist(),
            strict=True,
        )
        return [
            LabelFigures(label=name, checked=0, positives=round(positives), precision=precision, recall=recall, f1=f1)
            for name, positives, precision, recall, f1 in ([] if self.withheld else figures)
        ]

    def promise(self) -> dict[str, Any]:
        """Return the expected figures of the promise. Accepted tags and passed rows are counted, so never withheld."""
        expected = {
            "reached": _share(self.right.sum(), self.accepted.sum()),
            "recall": _share(self.right.sum(), self.positives.sum()),
            "unreviewed_right": _share(self.passed_exact, self.passed),
        }
        counts = zip(self.model.label_names, self.accepted.tolist(), self.right.tolist(), strict=True)
        return {
            "precision": self.choice.precision,
            "accepted": int(self.accepted.sum()),
            "unreviewed": _share(self.passed, self.rows),
            **(dict.fromkeys(expected) if self.withheld else expected),
            "intervals": dict.fromkeys(SHARES),
            "per_label": [
                {"label": name, "accepted": int(n), "right": round(right), "reached": right / n, "falls_short": False}
                for name, n, right in ([] if self.withheld else counts)
                if n
            ],
        }
