"""What the search and the fit share: the rows, the split, the fitted encoders and a plan that fits in memory."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Literal, Self

import numpy as np

from jmllc.commands import Progress, TrainOptions, silent
from jmllc.core.arrays import Array, size_in_bytes
from jmllc.core.kernels import KernelName
from jmllc.data.dataset import Dataset
from jmllc.data.files import Map
from jmllc.errors import InputError, option, use
from jmllc.model.card import Recipe, Solver
from jmllc.model.encoding import Encoder
from jmllc.resources import RESERVED_MEMORY, processors, room, shortage
from jmllc.training.features import FeatureSet
from jmllc.training.rules import TrainingConstraints
from jmllc.training.split import Split, needs_refits
from jmllc.training.text_features import WITHOUT_PIECES, Sentences, chosen_groups, encoded_texts, has_room_for_pieces

EIGEN_ROWS = 3000
EIGEN_ROWS_WITHOUT_KRYLOV = 5000
KRYLOV_ROWS = 30_000
KRYLOV_STEPS = 30  # usual; up to six times as many are allowed
MOST_DENSE_COLUMNS = 4000  # of a linear model solved from its Gram matrix
LANDMARKS = 2000
FEWEST_LANDMARKS = 125
LARGEST_BASIS = 2**29  # bytes of U worth holding for leave-one-out scores
STREAMED_ROWS = 4096
WITHOUT_UNKNOWN = use(blank_labels="no"), use("to settle them", blank_labels="drop")

TERM_WEIGHT_ROWS = 10_000  # enough that a fifth of them can be held out for evaluation
RESERVED_SHARE = 0.2
PROBE_BYTES = 2**23


# The plan: which basis to use. It is chosen before anything large is allocated.


@dataclass(frozen=True)
class Shape:
    """The sizes of a training problem, from which its memory is estimated."""

    rows: int
    labels: int
    width: int  # of the encoded rows
    row_bytes: float
    rows_held: int  # those already in memory
    on_cluster: bool = False
    masked: bool = False  # whether some labels are unknown


@dataclass(frozen=True)
class Plan:
    """A way to decompose the training rows, with the memory that it is expected to take."""

    basis: Literal["eigen", "krylov", "landmarks", "columns"]
    memory: float  # estimated bytes
    size: int = 0  # the landmarks, or the most Krylov directions
    streamed: bool = False

    @property
    def solver(self) -> Solver:
        """The solver's name for users. The columns basis is the eigen basis, found from XᵀX instead of XXᵀ."""
        return "eigen" if self.basis == "columns" else self.basis


def _label_memory(rows: int, labels: int) -> float:
    return 8 * (12 * rows * labels + 24 * labels**2)


def _row_memory(shape: Shape) -> float:
    return (4 * shape.rows - 2 * shape.rows_held) * shape.row_bytes + _label_memory(shape.rows, shape.labels)


def _eigen(shape: Shape, needs_folds: bool) -> Plan:
    return Plan("eigen", 8 * shape.rows**2 * (7 if needs_folds else 3.3) + _row_memory(shape))


def _krylov(shape: Shape, linear: bool, spare: float) -> Plan:
    """Return the Krylov plan with the most directions that fits in `spare` bytes, or else the smallest."""

    def memory(directions: int) -> float:
        tiles = 16 * shape.width * shape.labels * processors() if linear else 4 * shape.rows * (shape.rows + 1024)
        return tiles + 16 * directions * (shape.rows + 2 * directions) + _row_memory(shape)

    sizes = [min(shape.rows, 12_000, steps * KRYLOV_STEPS * shape.labels) for steps in (6, 3, 2, 1)]
    size = next((size for size in sizes if memory(size) <= spare), sizes[-1])
    return Plan("krylov", memory(size), size)


def _feature_plans(
    shape: Shape, options: TrainOptions, basis: Literal["landmarks", "columns"], size: int
) -> Iterator[Plan]:
    """Yield the plans with `size` landmarks or columns.

    The first holds the rows in memory, where that is needed or gives leave-one-out scores. The second streams them.
    """
    chunk = STREAMED_ROWS * (8 * size + 3 * shape.row_bytes)
    memory = 8 * 8 * size**2 + (processors() + 1) * (8 * size**2 + 2 * chunk)
    basis_bytes = 8 * shape.rows * size
    logistic = options.loss == "logistic"
    if logistic or shape.masked or (shape.rows_held == shape.rows and basis_bytes <= LARGEST_BASIS):
        yield Plan(basis, memory + (7 if logistic else 2) * basis_bytes + _row_memory(shape), size)
    if not logistic and not shape.masked:
        held = held_out_rows(shape.rows, shape.labels)
        yield Plan(basis, memory + 4 * held * shape.row_bytes + _label_memory(held, shape.labels), size, streamed=True)


def held_out_rows(rows: int, labels: int) -> int:
    """Return how many rows to hold out when a dataset with this many rows and labels is streamed."""
    return max(1, min(rows // 5, 20_000, 10_000_000 // labels))


def _plans(shape: Shape, kernel: KernelName, options: TrainOptions, needs_folds: bool, spare: float) -> Iterator[Plan]:
    """Yield the plans that the options allow, best first, whether or not they fit in memory."""
    linear = kernel == "linear"
    solver = "landmarks" if options.wants_landmarks else options.solver
    if shape.on_cluster and (options.loss == "logistic" or solver in ("eigen", "krylov")):
        raise InputError(option("dask") + " is for squared loss with landmarks, or with a linear kernel.")
    if shape.on_cluster and shape.masked:
        raise InputError(option("dask") + " cannot learn from unknown labels.", "train without it", *WITHOUT_UNKNOWN)
    eigen = _eigen(shape, needs_folds)
    krylov = _krylov(shape, linear, spare)
    columns = list(_feature_plans(shape, options, "columns", shape.width))
    if solver == "krylov":
        yield krylov
    elif linear and (solver == "landmarks" or shape.on_cluster):
        yield from columns
    elif solver != "landmarks" and not shape.on_cluster:
        if linear and shape.width <= min(MOST_DENSE_COLUMNS, max(shape.rows, 1000)):
            yield from columns
        may_krylov = solver == "auto" and options.loss == "squared"
        krylov_pays = may_krylov and 3 * KRYLOV_STEPS * shape.labels <= shape.rows
        must_be_exact = linear or not options.tuned or solver == "eigen"
        if shape.rows <= (EIGEN_ROWS if krylov_pays else EIGEN_ROWS_WITHOUT_KRYLOV):
            yield eigen
        if krylov_pays and (must_be_exact or shape.rows <= KRYLOV_ROWS):
            yield krylov
        if must_be_exact:
            yield eigen
            if may_krylov:
                yield krylov
    if not linear and (solver == "landmarks" or shape.on_cluster or (solver == "auto" and not options.exact)):
        count = min(shape.rows_held, options.landmarks or LANDMARKS * (2 if shape.rows <= KRYLOV_ROWS else 1))
        yield from _feature_plans(shape, options, "landmarks", count)
        while not options.landmarks and count // 2 >= FEWEST_LANDMARKS:
            count //= 2
            yield from _feature_plans(shape, options, "landmarks", count)


def choose_plan(shape: Shape, kernel: KernelName, options: TrainOptions, needs_folds: bool) -> Plan:
    """Return the best plan that fits in memory. If none does, raise an error that says what would help."""
    spare = room(options.memory_limit)
    reserve = RESERVED_MEMORY * min(1, 0.5 + shape.rows / 8000)
    plans = list(_plans(shape, kernel, options, needs_folds, spare - reserve))
    for plan in plans:
        if plan.memory + reserve <= spare:
            return plan
    cheapest = min(plans, key=lambda plan: plan.memory)
    when = "(unknown labels cannot be streamed)" if shape.masked and options.loss != "logistic" else ""
    fewer = use(f"with a lower number {when}".strip(), landmarks=None)
    hints = [fewer if cheapest.basis == "landmarks" else use(when, solver="landmarks")]
    if options.loss == "logistic":
        hints.append(use("(the only one that streams)", loss="squared"))
    step = f"fitting {shape.rows:,} rows with the {cheapest.solver} solver"
    if 4 * shape.row_bytes > 8 * shape.rows:  # the rows themselves outweigh their kernel, so no other solver would help
        hints = []
    raise shortage(step, cheapest.memory + reserve, spare, *hints)


# The setup.


@dataclass(frozen=True)
class Setup:
    """What the search and the fit share: the rows, the options, the split and the fitted encoders."""

    dataset: Dataset
    options: TrainOptions
    split: Split
    features: FeatureSet
    constraints: TrainingConstraints
    deadline: float  # for searching, by `time.monotonic`
    progress: Progress
    cluster: Map | None  # maps over the dataset's parts on other machines
    sentences: Sentences | None = None
    checked: Dataset | None = None  # the first of the rows, if the others have only weak labels

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        options: TrainOptions,
        progress: Progress = silent,
        cluster: Map | None = None,
        sentences: Sentences | None = None,
        checked: Dataset | None = None,
    ) -> Self:
        """Check the constraints, split the rows and fit the encoders. The search's time budget starts after that."""
        constraints = TrainingConstraints.of(checked or dataset, options)
        progress("Fitting the encoders")
        sample = dataset.sample
        split = Split.of(dataset, options.seed, cluster or map)
        if checked and not split.period_of(checked.sample).any():
            split = split.timeless
        weighting_targets = None
        has_terms = bool(dataset.schema.text_columns)
        if options.tuned and has_terms and len(sample) >= TERM_WEIGHT_ROWS and not checked:
            reserved = split.held_out(sample, RESERVED_SHARE)
            if abs(reserved.mean() - RESERVED_SHARE) < 0.1:  # a few large groups can make it lopsided
                split = replace(split, reserved_share=RESERVED_SHARE)
                weighting_targets = sample.targets.hiding(reserved)
        with_pieces = has_room_for_pieces(dataset, options)
        if not with_pieces:
            dataset = replace(dataset, warnings=[*dataset.warnings, WITHOUT_PIECES])
        texts = encoded_texts(dataset, options, sentences, weighting_targets, with_pieces)
        features = FeatureSet(dataset.schema, sample.rows, texts)
        deadline = time.monotonic() + (np.inf if options.time_budget is None else options.time_budget)
        return cls(dataset, options, split, features, constraints, deadline, progress, cluster, sentences, checked)

    def for_recipe(self, recipe: Recipe) -> Self:
        """Return the setup with only the blocks of text features that a recipe uses."""
        if not self.sentences:
            return self
        texts = chosen_groups(self.features.texts, recipe.encoding.emphasis, self.sentences)
        return replace(self, features=FeatureSet(self.dataset.schema, self.dataset.sample.rows, texts))

    @cached_property
    def masked(self) -> bool:
        """Whether the fit must skip some cells. A label that no row has needs no fit."""
        targets = self.dataset.sample.targets
        return not targets.known[:, targets.positive.any(axis=0)].all()

    @cached_property
    def unmeasured(self) -> Array:
        """A mask (L,) of the labels that have a description, and that no row has."""
        described = self.dataset.catalogue.descriptions
        unmeasured = np.array([name in described for name in self.dataset.label_names])
        for batch in chain([self.dataset.sample], self.dataset.batches()):
            unmeasured &= ~batch.Y.any(axis=0)
            if not unmeasured.any():
                break
        return unmeasured

    @cached_property
    def _needs_refits(self) -> bool:
        return needs_refits(self.options.loss, self.split.groups(self.dataset.sample))

    @property
    def probed_rows(self) -> int:
        """The most encoded rows that are worth copying to measure something on them."""
        return 1 + PROBE_BYTES // self.features.row_bytes

    def _row_bytes(self, encoder: Encoder) -> float:
        X = self.features.encoded(encoder, np.arange(min(len(self.dataset.sample), 1000, self.probed_rows)))
        return size_in_bytes(X) / int(X.shape[0])

    def plan(self, encoder: Encoder, kernel: KernelName) -> Plan:
        """Return the best plan that fits in memory for this encoder and kernel, or raise InputError."""
        shape = Shape(
            rows=self.dataset.size,
            labels=len(self.dataset.label_names),
            width=encoder.width,
            row_bytes=8 * encoder.width if kernel == "laplacian" else self._row_bytes(encoder),
            rows_held=len(self.dataset.sample),
            on_cluster=bool(self.cluster),
            masked=self.masked or bool(self.checked),
        )
        return choose_plan(shape, kernel, self.options, self._needs_refits)
