"""All that is needed to encode, score and decide. The library, the commands and every route go through it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from jmllc.core.arrays import Array, as_dense, slices
from jmllc.core.targets import Targets
from jmllc.errors import UnknownLabelError, suggestion
from jmllc.model.blocks.encoder import Encoder
from jmllc.model.catalogue import Catalogue
from jmllc.model.choice import AS_TRAINED, OTHERS, Choice
from jmllc.model.decisions import Calibration, Decisions, Postprocessing
from jmllc.model.familiarity import Gaps, Spread, Wording
from jmllc.model.inputs import cells
from jmllc.model.inputs.reading import Reading
from jmllc.model.inputs.records import from_anything
from jmllc.model.inputs.schema import Rows, Schema
from jmllc.model.scorer import Scorer, Scores
from jmllc.model.single_precision import SinglePrecision
from jmllc.problems import quoted

ROWS_AT_A_TIME = 2048


@dataclass(frozen=True, eq=False, repr=False)
class Predictor:
    """A model without its card, which can therefore be tested before the card is written."""

    label_names: list[str]
    schema: Schema
    reading: Reading
    encoder: Encoder
    scorer: Scorer
    single_precision: SinglePrecision | None  # where training found that it agrees with the scorer
    wording: Wording | None
    spread: Spread | None
    gaps: Gaps | None
    calibration: Calibration
    postprocessing: Postprocessing
    alpha: Array  # W for a linear model
    S: Array
    b: Array
    cooccurrence: Array
    residual: Array
    support_ids: list[Any]  # each support row's id, or its row number in the training data
    support_labels: Array | None  # their labels, as packed bits; format 1 kept none
    trained_keys: Array | None  # the training rows' loose keys, sorted; format 1 kept none

    @property
    def catalogue(self) -> Catalogue:
        return self.reading.catalogue

    def rows(self, X: Any) -> Rows:
        return from_anything(self.schema, X, self.reading.dialect.date_order)

    def was_trained_on(self, keys: Array) -> Array:
        """For the rows with these loose keys."""
        if self.trained_keys is None:
            return np.zeros(len(keys), bool)
        return np.asarray(self.trained_keys.take(np.searchsorted(self.trained_keys, keys), mode="clip") == keys)

    @cached_property
    def _checks(self) -> list[Wording | Spread | Gaps]:
        return [check for check in (self.wording, self.spread, self.gaps) if check]

    def _scores(self, rows: Rows) -> Scores:
        X = self.encoder.encode(rows)
        scores = self.single_precision.score(X, self.scorer) if self.single_precision else self.scorer.score(X)
        for check in self._checks:
            flags = check.unfamiliar(rows)
            scores = Scores(scores.values, flags if scores.unfamiliar is None else flags | scores.unfamiliar)
        return scores

    def _with_typical_dates(self, rows: Rows) -> Rows:
        numbers, columns = as_dense(rows.numbers).copy(), self.schema.date_columns
        typical = [cells.seconds(self.schema.numeric[at].typical) for at in columns]
        numbers[:, columns] = np.where(np.isnan(numbers[:, columns]), np.nan, typical)
        return replace(rows, numbers=numbers)

    def score(self, rows: Rows) -> Scores:
        """Return f(x) for each row, and which rows are unfamiliar. No row is so because of its dates."""
        if len(rows) <= ROWS_AT_A_TIME:
            rows = rows.without_html(self.encoder.html_columns)
            scores = self._scores(rows)
            if self.schema.date_columns and scores.unfamiliar is not None and scores.unfamiliar.any():
                marked = np.flatnonzero(scores.unfamiliar)
                scores.unfamiliar[marked] = self._scores(self._with_typical_dates(rows[marked])).unfamiliar
            return scores
        parts = [self.score(rows[part]) for part in slices(len(rows), ROWS_AT_A_TIME)]
        flagged = [part.unfamiliar for part in parts if part.unfamiliar is not None]
        return Scores(np.vstack([part.values for part in parts]), np.concatenate(flagged) if flagged else None)

    def decide(self, scores: Scores, choice: Choice = AS_TRAINED, known: Targets | None = None) -> Decisions:
        return Decisions(
            scores,
            self.calibration,
            choice,
            self.postprocessing,
            known,
            self._thresholds(choice),
            self._excluded(choice),
        )

    def check(self, choice: Choice, with_known: bool = False) -> None:
        """Before any row is scored."""
        self.postprocessing.check(choice, with_known)
        self._thresholds(choice)
        self._excluded(choice)

    def places_of(self, name: str) -> list[int]:
        """An old name stands for the labels that it has become."""
        now = (name,) if name in self.label_places or not isinstance(name, str) else self.catalogue.current(name)
        if now == (name,) and name not in self.label_places:
            raise UnknownLabelError(f"the model has no label {quoted(name)}.{suggestion(str(name), self.label_names)}")
        return [self.label_places[label] for label in now if label in self.label_places]

    def _thresholds(self, choice: Choice) -> Array | None:
        """NaN for the labels that keep their own."""
        if not isinstance(given := choice.threshold, Mapping):
            return None
        thresholds = np.full(
            len(self.label_names), np.nan if OTHERS in self.label_places else given.get(OTHERS, np.nan)
        )
        for name in (name for name in given if name != OTHERS or name in self.label_places):
            thresholds[self.places_of(name)] = given[name]
        return thresholds

    def _excluded(self, choice: Choice) -> Array | None:
        if not choice.exclude:
            return None
        excluded = np.zeros(len(self.label_names), bool)
        excluded[[place for name in choice.exclude for place in self.places_of(name)]] = True
        return excluded

    @cached_property
    def _names(self) -> Array:
        return np.array(self.label_names, dtype=object)

    @cached_property
    def label_places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.label_names)}

    def labels(self, decisions: Decisions) -> list[list[str]]:
        return decisions.named(decisions.listed, self._names)

    def predictions(self, decisions: Decisions, ids: list[Any] | None = None) -> list[dict[str, Any]]:
        """One record for each row, as the service and `jmllc predict` give them."""
        scores = decisions.scores
        records = [
            {"labels": labels, "vector": vector, "scores": row, "probabilities": chances, "unfamiliar": unfamiliar}
            for labels, vector, row, chances, unfamiliar in zip(
                self.labels(decisions),
                decisions.vector.tolist(),
                scores.values.tolist(),
                decisions.probabilities.tolist(),
                [None] * len(scores.values) if scores.unfamiliar is None else scores.unfamiliar.tolist(),
                strict=True,
            )
        ]
        if decisions.choice.precision is not None:
            accepted, doubtful = decisions.named(decisions.accepted, self._names), decisions.needs_review.tolist()
            records = [
                {"labels": record["labels"], "accepted": safe, "needs_review": needs_review, **record}
                for record, safe, needs_review in zip(records, accepted, doubtful, strict=True)
            ]
        return with_ids(records, ids)


def with_ids(records: list[dict[str, Any]], ids: list[Any] | None) -> list[dict[str, Any]]:
    if ids is None:
        return records
    return [record if given is None else {"id": given, **record} for given, record in zip(ids, records, strict=True)]
