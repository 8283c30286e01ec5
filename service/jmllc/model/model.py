"""A fitted model, as `jmllc.train` and `jmllc.load` return it."""

from dataclasses import dataclass
from typing import Any, Literal

from jmllc.core.arrays import Array
from jmllc.errors import InputError
from jmllc.model.card import Card
from jmllc.model.decisions import AS_TRAINED, Choice, Decisions
from jmllc.model.notebook import card_html
from jmllc.model.predictor import Predictor
from jmllc.model.recipe import Recipe

CorrelationKind = Literal["learned", "cooccurrence", "residual"]


@dataclass(frozen=True, eq=False, repr=False)
class Model(Predictor):
    card: Card
    recipe: Recipe | None  # format 1 kept none
    version: str = "unsaved"

    def __repr__(self) -> str:
        return f"<jmllc model {self.version}: {len(self.schema.features)} features, {len(self.label_names)} labels>"

    def _repr_html_(self) -> str:
        return card_html(self.version, self.card)

    def _decisions(self, X: Any, choice: Choice = AS_TRAINED) -> Decisions:
        return self.decide(self.score(self.rows(X)), choice)

    def predict(self, X: Any) -> Array:
        """sign(f(x)) as ±1, with a column for each of `label_names`.

        Args:
            X: An array, a sparse matrix, a data frame, or a list of rows that are dicts, lists or texts.
        """
        return self._decisions(X).vector

    def decision_function(self, X: Any) -> Array:
        """The scores f(x).

        Args:
            X: Rows, as `predict` takes them.
        """
        return self._decisions(X).scores.values

    def predict_proba(self, X: Any) -> Array:
        """Each label's calibrated probability.

        Args:
            X: Rows, as `predict` takes them.
        """
        return self._decisions(X).probabilities

    def predict_labels(
        self, X: Any, *, threshold: float | None = None, top_k: int | None = None, min_labels: int | None = None
    ) -> list[list[str]]:
        """The names of each row's labels, likeliest first.

        Args:
            X: Rows, as `predict` takes them.
            threshold: List the labels with at least this probability, in place of the trained thresholds.
            top_k: Then list at most this many.
            min_labels: Then list at least this many.
        """
        return self.labels(self._decisions(X, Choice(threshold, top_k, min_labels)))

    def correlations(self, kind: CorrelationKind = "learned") -> Array:
        """A label × label matrix.

        Args:
            kind: "learned" for S, "cooccurrence" for the training labels' correlations, or "residual" for those
                of the held-out errors.
        """
        matrices = {"learned": self.S, "cooccurrence": self.cooccurrence, "residual": self.residual}
        if kind not in matrices:
            raise InputError(f"kind must be one of {', '.join(matrices)}")
        return matrices[kind]
