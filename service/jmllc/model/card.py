"""What a model records about itself: the recipe that made it, and its card."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NotRequired, TypedDict

from jmllc.core.alternation import Loss, Penalties
from jmllc.core.kernels import KernelName
from jmllc.core.measures import MEASURES, LabelFigures
from jmllc.model.constraints import NamedConstraints
from jmllc.model.decisions import Scope
from jmllc.model.encoding import Scale

Preset = Literal["auto", "paper"]
Solver = Literal["auto", "eigen", "krylov", "landmarks"]
Goal = Literal["micro-f1", "macro-f1", "hamming"]

WeightingMethod = Literal["relevance", "likelihood", "given"]
Figures = dict[str, float | None]  # by measure

LEAST_CHOSEN_SHARE = 0.01  # of the training rows, from which they no longer pass for a random sample


# The recipe: all that a search decides. A model keeps it, so that a refit needs no search.


@dataclass(frozen=True)
class ColumnWeights:
    """A factor for each encoded column of the table.

    They are learned from labels, so the held-out scores of those rows are optimistic. The same factors learned
    without each fold of the rows measure by how much, in this fit and in any later one that has some of the rows.
    """

    columns: list[str]
    factors: list[float]
    blind_factors: list[list[float]]  # learned without each fold
    folds: list[list[int]]  # short hashes of each fold's rows


@dataclass(frozen=True)
class Encoding:
    """How features are scaled and weighted before the kernel compares them."""

    scale: Scale
    emphasis: dict[str, float] = field(default_factory=dict)  # on a block, beyond the weight that balances it
    column_weights: ColumnWeights | None = None


@dataclass(frozen=True)
class Method:
    """The options that are never searched for."""

    preset: Preset
    loss: Loss
    solver: Solver
    landmarks: int | None
    optimize: Goal
    seed: int
    encoder: str | None
    exact_encoder: bool = False


@dataclass(frozen=True)
class Recipe:
    """Every setting that is needed to fit the model again without a search."""

    method: Method
    encoding: Encoding
    kernel: KernelName
    sigma: float | None  # None is the paper's: the mean distance
    name_strength: float = 0  # what a text that is just a label's name adds to that label's score, before any fit
    ridge: float | None = None  # the search's, on its sample
    penalties: Penalties | None = None  # None until the ridge's neighbours have been tried on all the rows
    exclusive: list[list[str]] | None = None  # as they were written, so that a glob takes in new labels


@dataclass(frozen=True)
class PartialRecipe:
    """The settings that a refit can recover from a model in format 1, which stored no recipe."""

    method: Method
    kernel: KernelName
    scale: Scale
    settings: dict[str, Any]  # those options that still hold without its weights, which it did not keep


# The card: a model's data, settings and measured quality. Programs read it as JSON, so it is made of typed dicts.


class Corrections(TypedDict):
    """What the feedback database contributed to the training rows."""

    corrections: int
    corrected_rows: int
    added_rows: int
    new_labels: list[str]
    database: NotRequired[str | None]  # its identity, which schema 1 lacks
    last_number: NotRequired[int]  # of its corrections
    last_time: NotRequired[str | None]  # likewise
    revision: NotRequired[int]  # of the database, which counts forgetting, retracting and edits


class AgreementReport(TypedDict):
    """When one person gave a row a label, how often another did too."""

    rows: int  # with several opinions
    overall: float
    per_label: dict[str, float]


class Origin(TypedDict):
    """Where the training rows came from."""

    name: str
    digest: str
    unlabelled_rows: NotRequired[int]
    chosen_rows: NotRequired[int]  # by `next`
    feedback: NotRequired[Corrections]
    agreement: NotRequired[AgreementReport]
    unattended: NotRequired[bool]  # whether `learn` made the model, and so may prune it


class Data(Origin):
    """The origin and the size of the training data."""

    rows: int
    features: int
    labels: int
    unknown_cells: NotRequired[int]
    group_column: NotRequired[str | None]
    time_column: NotRequired[str | None]


class Settings(TypedDict):
    """The settings that the model was fitted with, whether they were given or tuned."""

    preset: Preset
    loss: Loss
    kernel: KernelName
    scale: Scale
    relevance_weights: bool
    encoder: str | None
    encoder_bits: NotRequired[int | None]
    encoder_layers: NotRequired[int | None]  # if it was cut
    name_strength: float
    sigma: float | None
    lambda1: float
    lambda2: float
    lambda3: float
    optimize: Goal | None
    solver: Solver
    landmarks: int | None
    support_rows: int | None  # fewer than the rows where they are landmarks, or were thinned
    exact: bool
    streamed: bool
    seed: int


class Estimate(TypedDict):
    """The model's quality, as estimated on held-out training rows."""

    method: str
    rows: int
    measures: Figures
    without_S: Figures
    baseline: Figures
    beats_baseline: bool
    all_periods_micro_f1: NotRequired[float | None]  # of every held-out row, where `measures` are of the newest
    per_label: list[LabelFigures]
    zero_rule: str


class Trial(TypedDict):
    """One combination of settings that the search tried, and its error."""

    scale: Scale
    kernel: KernelName
    width: float | None
    ridge: float
    group_weights: dict[str, float]
    relevance_rounds: int
    column_weights: WeightingMethod | None
    name_strength: float
    error: float | None
    won: bool


class SearchReport(TypedDict):
    """What the search for settings tried, on how many rows, and whether it finished."""

    rows: int
    finished: bool
    trials: list[Trial]


class Acceptance(TypedDict):
    """The results of accepting tags at a promised precision."""

    precision: float  # the target
    accepted: int
    reached: float | None  # the share of accepted tags that were right
    recall: float | None  # the share of true tags that were accepted
    unreviewed: float | None  # the share of rows that need no review
    unreviewed_right: float | None  # the share of those that were entirely right


class LabelAcceptance(TypedDict):
    """How many of one label's tags were accepted at a promised precision, and how many were right."""

    label: str
    accepted: int  # of its held-out tags, by cuts that were fitted without them
    reached: float | None  # the share of those that were right


class PromiseRow(Acceptance):
    """The held-out results at one target precision.

    `reached` and `unreviewed_right` come from cuts that were fitted in folds, and the rest from the served ones.
    """

    accepted_labels: NotRequired[list[LabelAcceptance]]  # all that the service may accept, the commonest first
    too_little_evidence: dict[str, int]  # labels that are never accepted, with about how many more examples they need
    not_precise_enough: list[str]  # those that are never accepted, though they have examples enough


class PromiseReport(TypedDict):
    """The held-out results of the promised precision, for each scope and target."""

    assumes: str
    rows: int
    targets: list[PromiseRow]  # for each label
    overall: NotRequired[list[PromiseRow]]  # for all tags together
    withdrawn_from: NotRequired[dict[Scope, float]]  # the lowest target that the test rows contradicted


class KnownReport(TypedDict):
    """The average precision of a row's other tags, before and after one of its true tags is revealed."""

    rows: int
    average_precision: float
    with_known: float


class ViolationCount(TypedDict):
    """How many training rows break one constraint."""

    rule: str
    rows: int


class ConstraintsReport(TypedDict):
    """The constraints that the model obeys, the training rows that break them, and others that it could use."""

    used: NamedConstraints | None
    broken_rows: int  # of the training rows
    broken: list[ViolationCount]
    breaking: list[dict[str, Any]]  # the first of those rows, each with its `row`, `id` and `rules`
    found: NamedConstraints | None  # what the training rows obey, of the kinds that were not given
    options: str | None  # the flags that would use those


class WeakFigures(TypedDict):
    """How right the weak labels are on the checked rows, for one label or for all, with 95% intervals."""

    label: str | None
    given: int  # the weak tags
    true: int  # the checked tags
    precision: float | None
    precision_interval: list[float] | None
    recall: float | None
    recall_interval: list[float] | None


class OwnWeakReport(TypedDict):
    """The held-out results for new rows that come with their own weak labels."""

    micro_f1: float | None
    promise: PromiseReport


class WeakReport(TypedDict):
    """The weak labels that training was given, and what became of them."""

    files: list[str]
    rows: int  # that nobody has checked
    learned_rows: int  # of those; none if the checked rows alone gave a better model
    new_labels: list[str]  # that no checked file has
    compared_rows: int  # the checked rows that have weak labels too
    overall: WeakFigures
    per_label: list[WeakFigures]
    with_own: OwnWeakReport | None  # None with too few compared rows


class Card(TypedDict):
    """A model's record of its data, its settings, its measured quality and the warnings from its training."""

    created: str
    data: Data
    settings: Settings
    objective: float
    alternations: int
    converged: bool
    training_rates: list[float]
    unmeasured_labels: NotRequired[list[str]]  # on no checked row
    copied_features: NotRequired[list[str]]  # those that give the labels away
    estimate: Estimate
    promise: NotRequired[PromiseReport]  # format 1 has none of these
    known: NotRequired[KnownReport | None]
    rules: NotRequired[ConstraintsReport]
    weak: NotRequired[WeakReport]
    predicted_rates: NotRequired[list[float]]  # each label's share of +1 among the held-out rows
    search: SearchReport | None
    test: dict[str, Any] | None  # what `evaluate` gives
    warnings: list[str]  # as the command line words them
    problems: NotRequired[list[dict[str, Any]]]  # the same, as data
    seconds: float
    libraries: dict[str, str]
    fingerprint: str | None  # of the data and the options, for `--skip-unchanged`


# Reading a card.


def measure_table(columns: dict[str, Any]) -> tuple[list[str], list[list[Any]]]:
    """Return a table's header and a row for each measure, given a set of figures for each column heading."""
    names = [name for name in (*MEASURES, "brier") if any(name in column for column in columns.values())]
    return ["", *columns], [[name, *(column.get(name) for column in columns.values())] for name in names]


def compared_figures(card: Card) -> dict[str, Any]:
    """Return the card's sets of figures by their headings: held out, with S = I, base rates, and any test."""
    estimate, test = card["estimate"], card["test"]
    held_out = {
        "held out": estimate["measures"],
        "with S = I": estimate["without_S"],
        "base rates": estimate["baseline"],
    }
    return held_out | ({f"test ({test['rows']:,} rows)": test} if test else {})


def headline(version: str, card: Card) -> str:
    """Return one line with the model's version, and the size and source of its data."""
    counts = "{rows:,} rows, {features:,} features and {labels:,} labels from {name}".format(**card["data"])
    return f"Model {version}: {counts}"


def is_unmeasured(card: Mapping[str, Any]) -> bool:
    """Return whether no label was on any checked row, so that the model knows only names and weak labels."""
    return bool(len(card.get("unmeasured_labels", [])) == card["data"]["labels"])


def is_provisional(card: Mapping[str, Any]) -> bool:
    """Return whether the trainer made the model without a checked row, to serve until there are some."""
    return is_unmeasured(card) and bool(card["data"].get("unattended"))


def agreement_sentence(card: Card) -> str | None:
    """Say how often the people who tagged the rows agreed, or return None if no row had several opinions."""
    found = card["data"].get("agreement")
    if not found:
        return None
    return (
        f"On the {found['rows']:,} rows with several opinions, a tag that one person gave was given by another "
        f"{found['overall']:.0%} of the time. Against one person, a model's F1 is unlikely to be much higher."
    )


def provenance(estimate: Estimate) -> str:
    """Return the line that says how, and on how many rows, an estimate was made."""
    return f"Estimated on {estimate['rows']:,} training rows by {estimate['method']}:"


def predicted_rates(card: Card) -> list[float]:
    """Return the share of held-out rows for which each label was predicted.

    Format 1 did not keep these, but they follow from a label's figures, unless it was never right.
    """
    rows = max(1, card["estimate"]["rows"])
    return card.get("predicted_rates") or [
        label["positives"] * label["recall"] / label["precision"] / rows if label["precision"] else 0.0
        for label in card["estimate"]["per_label"]
    ]


def non_random_rows(origin: Origin, rows: int) -> dict[str, int]:
    """Count the training rows that were not drawn at random, by how they came, unless they are too few to matter."""
    counts = {
        "were chosen by `jmllc next` or the queue": origin.get("chosen_rows", 0),
        "came as feedback": origin["feedback"]["added_rows"] if "feedback" in origin else 0,
    }
    if sum(counts.values()) < LEAST_CHOSEN_SHARE * rows:
        return {}
    return {how: count for how, count in counts.items() if count}
