"""A fitted model, which encodes, scores and decides, and what its callers may rely on and see."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Any, Literal, cast, get_args

import numpy as np

from jmllc.core.arrays import Array, among, as_dense, slices
from jmllc.core.targets import Targets
from jmllc.errors import InputError, RetrainError, UnknownLabelError, WarningNote, listed, quoted, suggestion
from jmllc.model import cells
from jmllc.model.card import Card, PartialRecipe, Recipe
from jmllc.model.card_text import card_html
from jmllc.model.catalogue import Catalogue, changes
from jmllc.model.cells import likeness
from jmllc.model.decisions import (
    AS_TRAINED,
    OTHERS,
    Calibration,
    Choice,
    Decisions,
    Postprocessing,
    parsed_names,
    parsed_threshold,
)
from jmllc.model.encoding import Encoder
from jmllc.model.familiarity import Gaps, Spread, Wording
from jmllc.model.reading import Reading
from jmllc.model.records import from_anything
from jmllc.model.results import Columns, Record
from jmllc.model.schema import Rows, Schema, content_keys
from jmllc.model.scorer import Scorer, Scores, SinglePrecision
from jmllc.model.weak import FEWEST_COMPARED, WeakDecisions, WeakLabels
from jmllc.old_pickles import become_public_model
from jmllc.resources import in_parallel

ROWS_AT_A_TIME = 2048
ROWS_A_THREAD = 512

Statements = Sequence[Mapping[str, Any] | None]

CorrelationKind = Literal["learned", "cooccurrence", "residual", "conditional"]

_QUOTATION = re.compile(r"""(?<!\w)(['"])(?:\\.|(?!\1).)*\1""")


@dataclass(frozen=True, eq=False, repr=False)
class Predictor:
    """Encodes, scores and decides. It is a model without its card, so it can be tested before that is written."""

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
    recurring_keys: Array | None  # those of them that new rows will have too; formats 1 to 3 kept none
    weak: WeakLabels | None

    @property
    def catalogue(self) -> Catalogue:
        """The labels' descriptions, parents and old names."""
        return self.reading.catalogue

    def rows(self, X: Any) -> Rows:
        """Convert an array or a list of records into typed rows, checked against the schema."""
        return from_anything(self.schema, X, self.reading.dialect.date_order)

    def was_trained_on(self, keys: Array) -> Array:
        """Return a mask of the rows that have a training row's features, given their loose `content_keys`."""
        return np.zeros(len(keys), bool) if self.trained_keys is None else among(keys, self.trained_keys)

    def recognises(self, rows: Rows) -> Array:
        """Return a mask of the rows that were trained on. Features that new rows often repeat do not show that."""
        return self.recognises_keys(content_keys(rows, loose=True))

    def recognises_keys(self, keys: Array) -> Array:
        """Return the same mask as `recognises`, for a caller that has the rows' loose `content_keys` already."""
        trained = self.was_trained_on(keys)
        return trained if self.recurring_keys is None else trained & ~among(keys, self.recurring_keys)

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
        numbers = as_dense(rows.numbers).copy()
        columns = self.schema.date_columns
        typical = [cells.seconds(self.schema.numeric[at].typical) for at in columns]
        numbers[:, columns] = np.where(np.isnan(numbers[:, columns]), np.nan, typical)
        return replace(rows, numbers=numbers)

    @property
    def uses_weak_labels(self) -> bool:
        """Whether it has learned what a row's own weak labels are worth."""
        return bool(self.weak and self.weak.combiners)

    def with_remembered(self, rows: Rows) -> Rows:
        """Return the rows, of which each that has no weak labels gets any that training was given for it."""
        return self.weak.completed(rows) if self.weak else rows

    def score(self, rows: Rows) -> Scores:
        """Return f(x) for each row, which rows are unfamiliar, and any weak labels of theirs that are of use."""
        scores = self._own_scores(rows)
        return self.weak.added_to(scores, rows) if rows.weak and self.weak and self.uses_weak_labels else scores

    def _own_scores(self, rows: Rows) -> Scores:
        """Score the rows in parts, on every processor. Dates alone never make a row unfamiliar."""
        # A sentence encoder uses every processor by itself.
        size, each = (ROWS_AT_A_TIME, map) if self.encoder.sentences else (ROWS_A_THREAD, in_parallel)
        if len(rows) <= size:
            rows = rows.without_html(self.encoder.html_columns)
            scores = self._scores(rows)
            if self.schema.date_columns and scores.unfamiliar is not None and scores.unfamiliar.any():
                marked = np.flatnonzero(scores.unfamiliar)
                scores.unfamiliar[marked] = self._scores(self._with_typical_dates(rows[marked])).unfamiliar
            return scores
        parts = list(each(self._own_scores, (rows[part] for part in slices(len(rows), size))))
        flagged = [part.unfamiliar for part in parts if part.unfamiliar is not None]
        return Scores(np.vstack([part.values for part in parts]), np.concatenate(flagged) if flagged else None)

    def decide(self, scores: Scores, choice: Choice = AS_TRAINED, known: Targets | None = None) -> Decisions:
        """Return the decisions that follow from scores, under a caller's choice and any known labels."""
        kind = partial(WeakDecisions, combiners=self.weak.combiners) if scores.weak and self.weak else Decisions
        by_label = self._thresholds(choice), self._excluded(choice)
        return kind(scores, self.calibration, choice, self.postprocessing, known, *by_label)

    def check(self, choice: Choice, with_known: bool = False) -> None:
        """Raise InputError if the model cannot follow this choice, so that it fails before any row is scored."""
        self.postprocessing.check(choice, with_known)
        self._thresholds(choice)
        self._excluded(choice)

    def places_of(self, name: str) -> list[int]:
        """Return the indices of the labels that a current or old name stands for, or raise UnknownLabelError."""
        if name in self.label_places:
            return [self.label_places[name]]
        now = self.catalogue.current(name) if isinstance(name, str) else (name,)
        if now == (name,):
            raise UnknownLabelError(f"the model has no label {quoted(name)}.{suggestion(str(name), self.label_names)}")
        return [self.label_places[label] for label in now if label in self.label_places]

    def _thresholds(self, choice: Choice) -> Array | None:
        """Return the choice's thresholds by label (L,), with NaN for labels that keep their own, or else None."""
        given = choice.threshold
        if not isinstance(given, Mapping):
            return None
        is_label = OTHERS in self.label_places  # a label with that very name takes its place
        thresholds = np.full(len(self.label_names), np.nan if is_label else given.get(OTHERS, np.nan))
        for name, threshold in given.items():
            if name != OTHERS or is_label:
                thresholds[self.places_of(name)] = threshold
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
        """The index of each label, by its name."""
        return {name: place for place, name in enumerate(self.label_names)}

    def labels(self, decisions: Decisions) -> list[list[str]]:
        """Return the names of each row's listed labels, the likeliest first."""
        return decisions.named(decisions.listed, self._names)

    def predicted(self, decisions: Decisions) -> Columns:
        """Return the predictions by field, as the service and `jmllc predict` give them."""
        scores = decisions.scores
        columns: Columns = {"labels": self.labels(decisions)}
        if decisions.choice.precision is not None:
            columns["accepted"] = decisions.named(decisions.accepted, self._names)
            columns["needs_review"] = decisions.needs_review.tolist()
        return columns | {
            "vector": decisions.vector.astype(np.int8),
            "scores": scores.values,
            "probabilities": decisions.probabilities,
            "unfamiliar": [None] * len(scores.values) if scores.unfamiliar is None else scores.unfamiliar.tolist(),
        }


def with_ids(records: list[Record], ids: list[Any] | None) -> list[Record]:
    """Return the records, each led by its row's id if the row has one."""
    if ids is None:
        return records
    return [record if given is None else {"id": given, **record} for given, record in zip(ids, records, strict=True)]


# What a caller says is already known of each row's labels: for each row, a mapping from names to true or false.


class KnownError(InputError):
    """A row's known labels are invalid. `kind` is a stable code for programs."""

    def __init__(self, kind: str, problem: str, row: int) -> None:
        self.kind, self.row = kind, row
        super().__init__(f"known, row {row}: {problem}")


def check_known(statements: Statements, model: Predictor) -> None:
    """Raise KnownError unless each row's statement is None, or maps label names to true, false or None."""
    for row, said in enumerate(statements):
        if said is not None and not isinstance(said, Mapping):
            raise KnownError("invalid_option", 'write an object such as {"billing": true, "crash": false}.', row)
        for name, value in (said or {}).items():
            try:
                model.places_of(name)
            except UnknownLabelError as error:
                raise KnownError("unknown_label", str(error), row) from None
            if value is not None and not isinstance(value, bool | np.bool_):
                raise KnownError("invalid_option", f"{quoted(name)} must be true or false.", row)


def known_targets(statements: Statements, model: Predictor) -> Targets:
    """Convert statements that passed `check_known` into targets (n, L), under the labels' current names."""
    places, catalogue = model.label_places, model.catalogue
    positive, known = np.zeros((2, len(statements), len(places)), bool)
    for row, said in enumerate(statements):
        if not said:
            continue
        truths = catalogue.truths(said) if catalogue.successors else said
        values = {places[name]: value for name, value in truths.items() if value is not None and name in places}
        known[row, list(values)] = True
        positive[row, list(values)] = list(values.values())
    return Targets(positive, known)


def weak_targets(lists: Sequence[Iterable[str] | None], model: Predictor) -> tuple[Targets, list[str]]:
    """Convert each row's list of weak labels, or None, into targets (n, L). Also return the names that fit no label."""
    places = {likeness(name): at for name, at in model.label_places.items()}
    positive = np.zeros((len(lists), len(model.label_names)), bool)
    rows_with = defaultdict[str, list[int]](list)
    for row, names in enumerate(lists):
        for name in names or ():
            rows_with[name].append(row)
    strange = []
    for name, rows in rows_with.items():
        for label in model.catalogue.current(name):
            if (place := model.label_places.get(label, places.get(likeness(label)))) is None:
                strange.append(label)
            else:
                positive[rows, place] = True
    return Targets.of(positive).hiding(np.array([names is None for names in lists], bool)), strange


def weak_warnings(model: Predictor, strange: Sequence[str]) -> list[WarningNote]:
    """Return a warning if rows' weak labels were of no use, or if the model lacks the `strange` ones."""
    if not model.uses_weak_labels:
        cause = "The weak labels were not used, since this model has not learned how right they are."
        return [WarningNote(cause, f"train with weak labels for at least {FEWEST_COMPARED} checked rows")]
    return [WarningNote(f"Passed over weak labels that the model lacks: {listed(strange)}.")] if strange else []


# The complete model, with its card and its recipe.


@dataclass(frozen=True)
class HeldOutRows:
    """Some training rows' labels, with probabilities from fits that did not see them. Counts are corrected by these."""

    keys: Array  # their loose content keys, sorted
    logits: Array  # (n, L)
    signs: Array  # (n, L), and 0 where a label is unknown
    weak_logits: Array | None = None  # (combiners, n, L), with each row's own weak labels where it has some
    design_effects: Array | float = 1  # (L,): how many of them are worth one, since copies and groups err together


@dataclass(frozen=True, eq=False, repr=False)
class Model(Predictor):
    """A fitted model, with its card, its recipe and the name of its version."""

    card: Card
    recipe: Recipe | PartialRecipe
    version: str = "unsaved"
    held_out: HeldOutRows | None = None  # Formats 1 to 3 kept none.

    def __repr__(self) -> str:
        return f"<jmllc model {self.version}: {len(self.schema.features)} features, {len(self.label_names)} labels>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        """Pickle by fields, for a cluster's workers. With no state, only 0.1.0's pickles reach `__setstate__`."""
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
        """Return sign(f(x)) as ±1, with a column for each of `label_names`.

        Args:
            X: An array, a sparse matrix, a data frame, or a list of rows that are dicts, lists or texts.
        """
        return self._decisions(X).vector

    def decision_function(self, X: Any) -> Array:
        """Return the scores f(x), with a column for each of `label_names`.

        Args:
            X: Rows, as `predict` takes them.
        """
        return self._decisions(X).scores.values

    def predict_proba(self, X: Any, *, known: Statements | None = None) -> Array:
        """Return calibrated probabilities, with a column for each of `label_names`.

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
        """Return the names of each row's labels, the likeliest first.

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
        """Return an (L, L) matrix of how the labels are related.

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


# What a change of model would break for the programs that call the service.


def _declared(old: Model, new: Model) -> list[str]:
    """Return the old model's labels that the new one's catalogue retires, or turns into labels that it has."""
    changed = {name: new.catalogue.current(name) for name in new.catalogue.changed(old.label_names)}
    return [name for name, now in changed.items() if not now or any(label in new.label_places for label in now)]


def _withdrawn(old: Model, new: Model) -> list[str]:
    """Return the old model's labels that came only from corrections or weak labels that have since gone."""
    before, after = (model.card["data"].get("feedback") for model in (old, new))
    brought = before["new_labels"] if before and after else []
    brought = [*brought, *(old.card["weak"]["new_labels"] if "weak" in old.card else ())]
    return [name for name in brought if name not in new.label_places and new.catalogue.current(name) == (name,)]


def declared_changes(old: Model, new: Model) -> str | None:
    """Describe the deliberate changes of labels that clients must still follow, or return None if there are none."""
    parts = []
    if declared := _declared(old, new):
        parts.append(changes(new.catalogue, declared, 30))
    if withdrawn := _withdrawn(old, new):
        parts.append(f"no correction or weak label has {listed(withdrawn, 30)} any more")
    if not parts:
        return None
    return (
        f"Clients of {old.version} that look for these labels in its answers, or for any label by its position, must "
        f"change for {new.version}: {'; '.join(parts)}."
    )


def breaking_changes(old: Model, new: Model) -> list[str]:
    """Return a phrase for each undeclared change that would break the old model's clients."""
    before, after = old.schema, new.schema
    declared = {*_declared(old, new), *_withdrawn(old, new)}
    shared = [name for name in before.names if name in after.places]
    accepted = after.other_names.union(after.names)
    by_index = bool(before.index_range and after.index_range)  # which are in use changes with every file
    breaks = {
        "features removed": [
            n for n in before.names if n not in after.places and not (by_index and after.passes_over(n))
        ],
        "features added": [] if by_index else [name for name in after.names if name not in before.places],
        "features of another type": [n for n in shared if before.places[n][0].kind != after.places[n][0].kind],
        "columns no longer accepted": sorted(before.other_names - accepted - {*old.reading.labels.columns, "labels"}),
        "id no longer echoed": [before.id_column] if before.id_column and before.id_column != after.id_column else [],
        "labels removed": [name for name in old.label_names if name not in new.label_places and name not in declared],
    }
    found = [f"{change}: {listed(names)}" for change, names in breaks.items() if names]
    if shared != [name for name in after.names if name in before.places]:
        found.append("features reordered")
    if before.sparse and not after.sparse:
        found.append("an absent feature no longer means 0")
    return found


# A model's description without anything that was copied from a training row, for callers who may not see those.


def public_schema(schema: Schema) -> Schema:
    """Return the features without their categories. The medians of numbers stay, and a text's example is our own."""
    features = [
        replace(feature, typical=None, categories=[]) if feature.type in ("category", "set") else feature
        for feature in schema.features
    ]
    return replace(schema, features=features)


def public_card(model: Model) -> Card:
    """Return the card without rows' ids, and without the messages that quote anything but a label or a column."""
    names = set(map(quoted, [*model.label_names, *model.schema.names, *model.schema.other_names]))

    def is_public(text: str) -> bool:
        return all(found[0] in names for found in _QUOTATION.finditer(text))

    card: dict[str, Any] = dict(model.card)
    kept = [at for at, text in enumerate(card["warnings"]) if is_public(text)]
    card |= {key: [card[key][at] for at in kept] for key in ("warnings", "problems") if key in card}
    if "rules" in card:
        card["rules"] = card["rules"] | {"breaking": []}
    if card["test"]:
        card["test"] = card["test"] | {"notes": list(filter(is_public, card["test"].get("notes", [])))}
    return cast(Card, card)
