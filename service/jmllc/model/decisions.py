"""Turn scores into probabilities, lists of labels and accepted tags, for every route, command and measure."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise, product
from numbers import Real
from typing import Annotated, Any, Literal, get_args

import numpy as np

from jmllc.core.arrays import Array, sigmoid
from jmllc.core.targets import Targets
from jmllc.errors import InputError, RetrainError, option
from jmllc.model.cells import names_in
from jmllc.model.constraints import KNOWN, TOO_MANY, WIDEST_MARGIN, Constraints, SetSearch
from jmllc.model.scorer import Scores
from jmllc.options import Option

Scope = Literal["each", "overall"]  # what the target holds for: each label's accepted tags, or all of them together
SCOPES: tuple[Scope, ...] = get_args(Scope)
LOWEST_TARGET, HIGHEST_TARGET = 0.5, 0.99
TARGETS = np.linspace(LOWEST_TARGET, HIGHEST_TARGET, 99)
CARD_TARGETS = (0.8, 0.9, 0.95, 0.99)
USUAL_TARGET = 0.9  # of a summary
ASSUMES = (
    "The promise holds for rows like the training rows, whose tags are taken to be right and complete. It is about "
    "accepted tags in the long run, and not about any one tag. Where it is for all tags together, a rare label may be "
    "below the target. If the rows or the meaning of a tag change, check it again with `jmllc evaluate --precision`."
)

OTHERS = "*"  # among thresholds by label
THRESHOLD_HELP = (
    "List labels with at least this probability. One for each label leaves the others as they were trained."
)
EXCLUDE_HELP = "Never list these labels."

TERMS = 11
DIRECTIONS = (1, -1)  # evidence for a label and evidence against it are weighed apart


# A promised precision: for each target, how sure a model must be to accept a tag, and to pass a row without review.


def row_confidence(logits: Array, listed: Array, measured: Array) -> Array:
    """Return the log-probability (n,) that each row has exactly its listed labels, if labels were independent.

    `logits` and `listed` are (n, L), and only the labels that `measured` (L,) marks are counted.
    """
    return np.asarray(-np.logaddexp(0, np.where(listed, -logits, logits)) @ measured)


def _target_index(precision: float) -> int:
    """Return the index of a precision in `TARGETS`. One that lies between two targets takes the higher."""
    return int(TARGETS.searchsorted(precision - 1e-9))


@dataclass(frozen=True)
class Promise:
    """For each target precision, the cuts at which a tag is accepted and a row passes without review.

    A cut is the lowest value that qualifies, or infinity. Models in format 2 have only the first two fields.
    """

    cuts: Array  # (targets, L), of logits, for each label's own promise
    expects_labels: bool = False  # Format 2 stored this. Nothing reads it.
    overall_cuts: Array | None = None  # (targets, L)
    row_cuts: Array | None = None  # (scopes, targets, 2), of confidence: for rows with no label, and with some
    measured: Array | None = None  # (L,): 1 for the labels that some training row was checked for

    def cuts_for(self, precision: float, scope: Scope) -> Array:
        """Return each label's cut. Format 2 has only those of `each`, which keep the `overall` promise too."""
        cuts = self.cuts if scope == "each" or self.overall_cuts is None else self.overall_cuts
        return np.asarray(cuts[_target_index(precision)])

    def withdrawn(self, lowest: Mapping[Scope, float]) -> "Promise":
        """Return a promise that accepts no tag and passes no row, from each scope's `lowest` target upwards."""
        assert self.overall_cuts is not None
        assert self.row_cuts is not None
        cuts = {"each": self.cuts.copy(), "overall": self.overall_cuts.copy()}
        row_cuts = self.row_cuts.copy()
        for scope, target in lowest.items():
            first = _target_index(target)
            cuts[scope][first:] = np.inf
            row_cuts[SCOPES.index(scope), first:] = np.inf
        return replace(self, cuts=cuts["each"], overall_cuts=cuts["overall"], row_cuts=row_cuts)

    def passes(self, logits: Array, listed: Array, precision: float, scope: Scope) -> Array:
        """Return a mask (n,) of the rows that are likely enough to lack no label, if all they list is accepted."""
        if self.row_cuts is None or self.measured is None:  # Format 2 never measured whole rows.
            return np.zeros(len(listed), bool)
        tagged = listed.any(axis=1)
        untagged_cut, tagged_cut = self.row_cuts[SCOPES.index(scope), _target_index(precision)]
        return np.asarray(row_confidence(logits, listed, self.measured) >= np.where(tagged, tagged_cut, untagged_cut))


# A caller's options for which labels are listed. They never change the ±1 vector.


class ByLabel(dict[str, float]):
    """Thresholds by label, never modified. It is hashable, since requests with equal options are scored together."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


def _probability(given: Any) -> float:
    if isinstance(given, bool) or not isinstance(given, Real) or not 0 <= float(given) <= 1:
        raise ValueError("give a number from 0 to 1, or one for each of some labels.")
    return float(given)


def parsed_threshold(given: Any) -> float | ByLabel:
    """Parse a number, a mapping, or a text such as `0.5` or `billing=0.3,login=0.6`, or raise ValueError."""
    if isinstance(given, str):
        try:
            pairs = (item.rpartition("=") for item in names_in(given))
            if given.startswith("{"):
                given = json.loads(given)
            else:
                given = {name.strip() or OTHERS: float(value) for name, _, value in pairs}
        except ValueError:
            raise ValueError("give a number from 0 to 1, or LABEL=NUMBER for each of some labels.") from None
        given = given[OTHERS] if list(given) == [OTHERS] else given or None
    if isinstance(given, Mapping):
        return ByLabel({str(name): _probability(value) for name, value in given.items()})
    return _probability(given)


def parsed_names(given: str | Iterable[Any]) -> tuple[str, ...]:
    """Return label names as a tuple, from an iterable or a comma-separated text."""
    return tuple(names_in(given) if isinstance(given, str) else map(str, given))


@dataclass(frozen=True, kw_only=True)
class Choice:
    """A caller's options for which labels are listed and accepted."""

    threshold: Annotated[
        float | Mapping[str, float] | None,
        Option(
            THRESHOLD_HELP + " As 0.5, or as billing=0.3,login=0.6.",
            parse=parsed_threshold,
            repeatable=True,
            metavar="PROBABILITY",
            in_python="It may be a dict.",
        ),
    ] = None
    top_k: Annotated[int | None, Option("Then list at most this many.", least=1)] = None
    min_labels: Annotated[int | None, Option("Then list at least this many.", least=0)] = None
    exclude: Annotated[
        Sequence[str] | None, Option(EXCLUDE_HELP, parse=parsed_names, repeatable=True, metavar="LABELS")
    ] = None
    precision: Annotated[
        float | None,
        Option("Say which labels are safe to apply at this precision.", least=LOWEST_TARGET, most=HIGHEST_TARGET),
    ] = None
    promise: Annotated[
        Scope | None,
        Option("Whether the precision holds for all tags overall, which is the default, or for each label."),
    ] = None

    def __post_init__(self) -> None:
        if self.promise == "overall" and self.precision is None:
            raise InputError(option("promise", "overall") + " needs a " + option("precision") + ".")
        if self.precision is not None and self.promise is None:
            object.__setattr__(self, "promise", "overall")


AS_TRAINED = Choice()


# How the labels that a row is known to have, or to lack, move the log-odds of its others.


def _root_sum_of_squares(table: Array, direction: int, row_weights: Array) -> Array:
    """Combine the table's entries of one sign, for each row, as the root of a weighted sum of squares.

    Known labels are often redundant, so a plain sum would overstate them.
    """
    return np.asarray(direction * np.sqrt(row_weights @ np.maximum(direction * table, 0) ** 2))


@dataclass(frozen=True)
class Dependence:
    """A model of how known labels shift the log-odds of a row's other labels.

    Each table's [k, l] is the log of how far l's odds exceeded what was expected, on held-out rows.
    """

    if_true: Array  # on those with k, against the model's odds
    if_false: Array  # on those without k
    together: Array  # on those with k, against l's base rate
    base_logits: Array
    weights: Array  # of the `terms`

    def terms(self, logits: Array, known: Targets) -> list[Callable[[], Array]]:
        """Return a function for each kind of evidence, which gives (n, L). An unexpected label counts for more."""
        true, false = (np.flatnonzero(cells.any(axis=0)) for cells in (known.positive, known.negative))
        had = known.positive[:, true].astype(np.float32)
        missed = had * sigmoid(-logits[:, true]).astype(np.float32)
        expected = (known.negative[:, false] * sigmoid(logits[:, false])).astype(np.float32)
        kinds = product((self.if_true[true], self.together[true]), DIRECTIONS, (had, missed**2))
        return [
            *(partial(_root_sum_of_squares, *kind) for kind in kinds),
            lambda: expected @ self.if_false[false],
            # Part of a label's probability came from correlated labels that have turned out to be absent.
            lambda: -_root_sum_of_squares(self.if_true[false], 1, expected),
            # Where the model missed one of a row's labels, the others move towards their base rates.
            lambda: missed.max(axis=1, keepdims=True, initial=0) * (self.base_logits - logits),
        ]

    def shifts(self, logits: Array, known: Targets) -> Array:
        """Return what the known labels add to the logits (n, L)."""
        shifts = np.zeros(logits.shape)
        if self.weights.any():
            for weight, term in zip(self.weights, self.terms(logits, known), strict=True):
                if weight:
                    shifts += weight * term()
        return shifts

    def contrasts(self) -> Array:
        """Return, at [k, l], l's log-odds when k is true less those when it is false, for a row at the base rates."""
        each = np.eye(len(self.base_logits), dtype=bool)
        logits = np.broadcast_to(self.base_logits, each.shape)
        having, lacking = (self.shifts(logits, Targets(each & value, each)) for value in (True, False))
        return np.asarray(having - lacking)


# From scores to probabilities and lists of labels.


@dataclass(frozen=True)
class Calibration:
    """Turns scores into probabilities, p = sigmoid(slope · f + offset), with a positive slope for each label."""

    slope: Array
    offset: Array

    def logits(self, scores: Array) -> Array:
        """Return the calibrated log-odds (n, L) of scores (n, L)."""
        return np.asarray(scores * self.slope + self.offset)

    @property
    def thresholds(self) -> Array:
        """The probability at which each label's score changes sign."""
        return sigmoid(self.offset)


@dataclass(frozen=True)
class Postprocessing:
    """What is applied to the calibrated scores. Models in format 1 have none of it."""

    promise: Promise | None = None
    dependence: Dependence | None = None
    constraints: Constraints | None = None

    @property
    def promises_overall(self) -> bool:
        """Whether the model has cuts of its own for the precision of all tags together."""
        return self.promise is not None and self.promise.overall_cuts is not None

    def usual_choice(self, precision: float = USUAL_TARGET) -> Choice:
        """Return that precision as a choice, unless the model is too old to promise any."""
        return Choice(precision=precision) if self.promise else AS_TRAINED

    def check(self, choice: Choice, with_known: bool) -> None:
        """Raise RetrainError if the model is too old for this choice, or to use known labels."""
        if choice.precision is not None and self.promise is None:
            raise RetrainError("promise a precision")
        if with_known and self.dependence is None:
            raise RetrainError("use known labels")

    @cached_property
    def search(self) -> SetSearch | None:
        """The search for sets of labels that obey the constraints, or None if there are none."""
        return SetSearch(self.constraints) if self.constraints else None


NO_POSTPROCESSING = Postprocessing()


def is_positive(scores: Array) -> Array:
    """Return a mask of the scores above 0. As in the paper, a score of exactly 0 is negative."""
    return scores > 0


@dataclass(frozen=True)
class Decisions:
    """A model's answers for some rows. Each answer is (n, L), and is worked out only if it is asked for."""

    scores: Scores
    calibration: Calibration
    choice: Choice = AS_TRAINED
    postprocessing: Postprocessing = NO_POSTPROCESSING
    known: Targets | None = None
    by_label: Array | None = None  # (L,): the choice's thresholds by label, with NaN where one keeps its own
    excluded: Array | None = None  # (L,): likewise

    def __post_init__(self) -> None:
        self.postprocessing.check(self.choice, self.known is not None)

    @cached_property
    def positive(self) -> Array:
        """A mask of the labels whose scores are positive, whatever the choice."""
        return is_positive(self.scores.values)

    @property
    def vector(self) -> Array:
        """The sign of each score, as +1 or −1."""
        return np.where(self.positive, 1, -1)

    @cached_property
    def implied(self) -> Targets | None:
        """The known labels, and those that follow from them by the constraints."""
        constraints = self.postprocessing.constraints
        return constraints.implied(self.known) if constraints and self.known is not None else self.known

    @cached_property
    def logits(self) -> Array:
        """The calibrated log-odds, shifted by any known labels. A known label's own is ±`KNOWN`."""
        logits = self.calibration.logits(self.scores.values)
        dependence = self.postprocessing.dependence
        if self.known is None or self.implied is None or dependence is None:
            return logits
        moved = logits + dependence.shifts(logits, self.known)
        return np.where(self.implied.known, KNOWN * self.implied.signs, moved)

    @cached_property
    def probabilities(self) -> Array:
        """The probability of each label, which is exactly 0 or 1 for a known one."""
        chances = sigmoid(self.logits)
        return chances if self.implied is None else np.where(self.implied.known, self.implied.positive, chances)

    @cached_property
    def _ranking(self) -> tuple[Array, Array]:
        """The index that puts each row's likeliest label first."""
        return np.arange(len(self.logits))[:, None], np.argsort(-self.logits, axis=1, kind="stable")

    @property
    def _thresholds(self) -> Any:
        return self.choice.threshold if self.by_label is None else self.by_label

    @cached_property
    def _passing(self) -> Array:
        passing = self.positive if self.known is None else self.logits > self.calibration.offset
        if self._thresholds is not None:
            passing = np.where(np.isnan(self._thresholds), passing, self.probabilities >= self._thresholds)
        return np.asarray(passing)

    def _allowed(self, cells: Array) -> Array:
        return cells if self.excluded is None else np.asarray(cells & ~self.excluded)

    def _within_counts(self) -> Array:
        choice = self.choice
        count = self.logits.shape[1]
        passing = self._allowed(self._passing)
        if choice.top_k is None and not choice.min_labels:
            return passing
        ranked = passing[self._ranking]
        if choice.top_k is not None:
            ranked &= ranked.cumsum(axis=1) <= min(choice.top_k, count)
        if choice.min_labels:
            spare = ~ranked & self._allowed(np.ones_like(passing))[self._ranking]
            lacking = min(choice.min_labels, count) - ranked.sum(axis=1, keepdims=True)
            ranked |= spare & (spare.cumsum(axis=1) <= lacking)
        listed = np.empty_like(ranked)
        listed[self._ranking] = ranked
        return listed

    def _margins(self) -> Array:
        """Return how far each label's logit lies above that of its threshold."""
        cuts = self.calibration.offset
        if self._thresholds is not None:
            chances = np.clip(self._thresholds, 1e-15, 1 - 1e-15)
            cuts = np.where(np.isnan(chances), cuts, np.log(chances / (1 - chances)))
        margins = np.clip(self.logits - cuts, -WIDEST_MARGIN, WIDEST_MARGIN)
        if self.implied is not None:
            margins = np.where(self.implied.known, self.logits, margins)
        return margins if self.excluded is None else np.where(self.excluded, -TOO_MANY, margins)

    @cached_property
    def listed(self) -> Array:
        """A mask of the labels past the threshold, within `top_k`, `min_labels` and the constraints."""
        choice = self.choice
        listed = self._within_counts()
        if self.implied is not None:
            listed = listed & ~self.implied.negative
        if search := self.postprocessing.search:
            fewest = choice.min_labels or 0
            most = listed.shape[1] if choice.top_k is None else max(choice.top_k, fewest)
            listed = search.repaired(listed, self._margins(), fewest, most)
            if self.known is not None:  # known labels override the constraints
                if choice.top_k is None:
                    listed = listed | self.known.positive
                listed = listed & ~self.known.negative
        return self._allowed(listed)

    @cached_property
    def accepted(self) -> Array:
        """A mask of the listed labels that are safe to apply unreviewed. The promise leaves out unfamiliar rows."""
        promise, constraints = self.postprocessing.promise, self.postprocessing.constraints
        assert promise
        assert self.choice.precision
        assert self.choice.promise
        safe = self.logits >= promise.cuts_for(self.choice.precision, self.choice.promise)
        if self.scores.unfamiliar is not None:
            safe &= ~self.scores.unfamiliar[:, None]
        certain = False if self.implied is None else self.implied.positive
        accepted = self.listed & (safe | certain)
        if constraints:
            accepted = constraints.without_orphans(accepted) | (self.listed & certain)
        return np.asarray(accepted)

    @cached_property
    def needs_review(self) -> Array:
        """A mask (n,) of the rows to review. Of the others, the target's share have exactly their listed labels."""
        promise, choice = self.postprocessing.promise, self.choice
        assert promise
        assert choice.precision
        assert choice.promise
        # The evidence is about whole rows, so an excluded label is taken as it would have been listed.
        whole = self.listed if self.excluded is None else self.listed | (self._passing & self.excluded)
        passes = promise.passes(self.logits, whole, choice.precision, choice.promise)
        if self.implied is not None:  # a row that is wholly known needs no evidence
            passes |= (self.implied.known & (whole == self.implied.positive)).all(axis=1)
        uncertain = ~passes | (self.listed != self.accepted).any(axis=1)
        return np.asarray(uncertain if self.scores.unfamiliar is None else uncertain | self.scores.unfamiliar)

    def at_precision(self, precision: float, promise: Scope = "overall") -> "Decisions":
        """Return the same decisions with another target precision, which does not change what is listed."""
        other = replace(self, choice=replace(self.choice, precision=precision, promise=promise))
        vars(other).update(logits=self.logits, listed=self.listed)
        return other

    def named(self, chosen: Array, names: Array) -> list[list[str]]:
        """Return the names of each row's labels that the mask `chosen` (n, L) marks, the likeliest first."""
        rows, places = chosen.nonzero()
        found = names[places[np.lexsort([-self.logits[rows, places], rows])]].tolist()
        return [found[start:stop] for start, stop in pairwise(rows.searchsorted(np.arange(len(chosen) + 1)).tolist())]
