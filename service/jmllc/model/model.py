"""A fitted model. The library, the command line and every route predict through it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from jmllc.core.arrays import Array, sigmoid, slices
from jmllc.errors import InputError
from jmllc.model.blocks.encoder import Encoder
from jmllc.model.decisions import Calibration, Choice, chosen_labels, signs
from jmllc.model.inputs.reading import Reading
from jmllc.model.inputs.records import from_anything
from jmllc.model.inputs.schema import Rows, Schema
from jmllc.model.scorer import Scorer, Scores
from jmllc.model.single_precision import SinglePrecision

CorrelationKind = Literal["learned", "cooccurrence", "residual"]
ROWS_AT_A_TIME = 2048
AS_TRAINED = Choice()


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    label_names: list[str]
    schema: Schema
    reading: Reading
    encoder: Encoder
    scorer: Scorer
    single_precision: SinglePrecision | None  # where training found that it agrees with the scorer
    calibration: Calibration
    alpha: Array  # W for a linear model
    S: Array
    b: Array
    cooccurrence: Array
    residual: Array
    support_ids: list[Any]  # each support row's id, or its row number in the training data
    card: dict[str, Any]
    version: str = "unsaved"

    def __repr__(self) -> str:
        return f"<jmllc model {self.version}: {len(self.schema.features)} features, {len(self.label_names)} labels>"

    def predict(self, X: Any) -> Array:
        """sign(f(x)) as ±1, for an array, a sparse matrix, a data frame, or rows that are dicts, lists or texts."""
        return signs(self.decision_function(X))

    def decision_function(self, X: Any) -> Array:
        return self.score(self.rows(X)).values

    def predict_proba(self, X: Any) -> Array:
        return sigmoid(self.calibration.logits(self.decision_function(X)))

    def predict_labels(
        self, X: Any, *, threshold: float | None = None, top_k: int | None = None, min_labels: int | None = None
    ) -> list[list[str]]:
        return self.labels(self.decision_function(X), Choice(threshold, top_k, min_labels))

    def correlations(self, kind: CorrelationKind = "learned") -> Array:
        matrices = {"learned": self.S, "cooccurrence": self.cooccurrence, "residual": self.residual}
        if kind not in matrices:
            raise InputError(f"kind must be one of {', '.join(matrices)}")
        return matrices[kind]

    def rows(self, X: Any) -> Rows:
        return from_anything(self.schema, X, self.reading.dialect.date_order)

    def score(self, rows: Rows) -> Scores:
        if len(rows) <= ROWS_AT_A_TIME:
            X = self.encoder.encode(rows)
            return self.single_precision.score(X, self.scorer) if self.single_precision else self.scorer.score(X)
        parts = [self.score(rows[part]) for part in slices(len(rows), ROWS_AT_A_TIME)]
        flags = [part.unfamiliar for part in parts if part.unfamiliar is not None]
        return Scores(np.vstack([part.values for part in parts]), np.concatenate(flags) if flags else None)

    @cached_property
    def _names(self) -> Array:
        return np.array(self.label_names, dtype=object)

    def labels(self, scores: Array, choice: Choice = AS_TRAINED) -> list[list[str]]:
        return chosen_labels(self._names, scores, self.calibration.logits(scores), choice)

    def predictions(self, scores: Scores, choice: Choice, ids: list[Any] | None = None) -> list[dict[str, Any]]:
        """One record for each row, as the service and `jmllc predict` give them."""
        values = scores.values
        records = [
            {"labels": labels, "vector": vector, "scores": row, "probabilities": chances, "unfamiliar": unfamiliar}
            for labels, vector, row, chances, unfamiliar in zip(
                self.labels(values, choice),
                signs(values).tolist(),
                values.tolist(),
                sigmoid(self.calibration.logits(values)).tolist(),
                [None] * len(values) if scores.unfamiliar is None else scores.unfamiliar.tolist(),
                strict=True,
            )
        ]
        return with_ids(records, ids)


def with_ids(records: list[dict[str, Any]], ids: list[Any] | None) -> list[dict[str, Any]]:
    if ids is None:
        return records
    return [record if given is None else {"id": given, **record} for given, record in zip(ids, records, strict=True)]
