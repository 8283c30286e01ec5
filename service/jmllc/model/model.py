"""A fitted model, as `jmllc.train` and `jmllc.load` return it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Literal, get_args

from jmllc.core.arrays import Array
from jmllc.core.targets import Targets
from jmllc.errors import InputError, RetrainError
from jmllc.model.card import Card
from jmllc.model.choice import AS_TRAINED, Choice, parsed_names, parsed_threshold
from jmllc.model.decisions import Decisions
from jmllc.model.known import Statements, check_known, known_targets
from jmllc.model.notebook import card_html
from jmllc.model.predictor import Predictor
from jmllc.model.recipe import PartialRecipe, Recipe
from jmllc.old_pickles import become_public_model

CorrelationKind = Literal["learned", "cooccurrence", "residual", "conditional"]


@dataclass(frozen=True, eq=False, repr=False)
class Model(Predictor):
    card: Card
    recipe: Recipe | PartialRecipe
    version: str = "unsaved"

    def __repr__(self) -> str:
        return f"<jmllc model {self.version}: {len(self.schema.features)} features, {len(self.label_names)} labels>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        """For a cluster's workers. It gives no state, so that only release 0.1.0's pickles reach `__setstate__`."""
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        become_public_model(self, state)

    def _repr_html_(self) -> str:
        return card_html(self.version, self.card)

    def _decisions(self, X: Any, choice: Choice = AS_TRAINED, known: Statements | None = None) -> Decisions:
        self.check(choice, known is not None)
        rows = self.rows(X)
        return self.decide(self.score(rows), choice, None if known is None else self._known(known, len(rows)))

    def _known(self, statements: Statements, rows: int) -> Targets:
        if not isinstance(statements, list | tuple) or len(statements) != rows:
            raise InputError(f"known must be a list with a dict for each of the {rows:,} rows.")
        check_known(statements, self)
        return known_targets(statements, self)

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

    def predict_proba(self, X: Any, *, known: Statements | None = None) -> Array:
        """Each label's calibrated probability.

        Args:
            X: Rows, as `predict` takes them.
            known: For each row, a dict from the labels that are already known to True or False.
        """
        return self._decisions(X, known=known).probabilities

    def predict_labels(
        self,
        X: Any,
        *,
        threshold: float | Mapping[str, float] | None = None,
        top_k: int | None = None,
        min_labels: int | None = None,
        exclude: str | Sequence[str] | None = None,
        known: Statements | None = None,
    ) -> list[list[str]]:
        """The names of each row's labels, likeliest first.

        Args:
            X: Rows, as `predict` takes them.
            threshold: List the labels with at least this probability, in place of the trained thresholds. A dict
                gives one for each label that it names.
            top_k: Then list at most this many.
            min_labels: Then list at least this many.
            exclude: Never list these labels.
            known: For each row, a dict from the labels that are already known to True or False.
        """
        threshold = parsed_threshold(threshold) if isinstance(threshold, Mapping) else threshold
        choice = Choice(
            threshold=threshold,
            top_k=top_k,
            min_labels=min_labels,
            exclude=None if exclude is None else parsed_names(exclude),
        )
        return self.labels(self._decisions(X, choice, known))

    @cached_property
    def _conditional(self) -> Array:
        if self.postprocessing.dependence is None:
            raise RetrainError("use known labels")
        return self.postprocessing.dependence.contrasts()

    def correlations(self, kind: CorrelationKind = "learned") -> Array:
        """A label × label matrix.

        Args:
            kind: "learned" for S, "cooccurrence" for the training labels' correlations, "residual" for those
                of the held-out errors, or "conditional" for how far knowing a label moves another's log-odds.
        """
        if kind == "conditional":
            return self._conditional
        matrices = {"learned": self.S, "cooccurrence": self.cooccurrence, "residual": self.residual}
        if kind not in matrices:
            raise InputError(f"kind must be one of {', '.join(get_args(CorrelationKind))}")
        return matrices[kind]
