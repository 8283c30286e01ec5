"""From a dataset to a solved model, with held-out scores to judge it by."""

import time
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from jmllc.core.alternation import Penalties, Stopping
from jmllc.core.arrays import Array, Matrix, is_sparse, size_in_bytes
from jmllc.core.kernels import KernelName
from jmllc.core.leave_out import Groups
from jmllc.core.solver import CONVERGED, Solution, solve
from jmllc.data.dataset import Batch, Dataset, lowest, scrambled
from jmllc.data.source import Map
from jmllc.errors import InputError
from jmllc.machine import spare_memory
from jmllc.model.blocks.encoder import Encoder
from jmllc.training.encoding.feature_set import Encoding, Features
from jmllc.training.encoding.table_blocks import candidate_scales
from jmllc.training.held_out.scoring import Fold, HeldOut, LeaveOneOut, Refits, needs_refits, refits
from jmllc.training.held_out.split import groups_of, repeats_are_natural, subset
from jmllc.training.options import Progress, TrainOptions, silent
from jmllc.training.rules.calibration import calibrated_error
from jmllc.training.solving.decomposition import Decomposition, FeatureSpace, Problem, decompose, summed
from jmllc.training.solving.planning import KRYLOV_ROWS, MOST_COLUMNS, RESERVE, Plan, Shape, choose_plan, held_out_rows
from jmllc.training.solving.streaming import HoldOut, Sums, sum_dataset
from jmllc.training.tuning.screening import Screen
from jmllc.training.tuning.search import STARTS, Chosen, Search

SEARCH_ROWS = 2300
TERM_WEIGHT_ROWS = 10_000  # enough that a fifth of them can be kept back for judging
SEARCH_BYTES_PER_PAIR = 70
# A tuned model is judged by held-out figures, which settle long before the objective's eighth digit does.
TUNED_STOPPING = Stopping(tolerance=1e-6)
KRYLOV_TOLERANCE = {"paper": 4e-6, "auto": 1e-3}
RIDGE_STEPS = {"squared": 2.0 ** np.array([-0.5, 0, 0.5, 1, 2, 3]), "logistic": 4.0 ** np.array([-3, -2, -1, 0])}


@dataclass(frozen=True)
class Fit:
    dataset: Dataset
    X: Matrix  # the dataset's sample, encoded
    groups: Groups
    natural_repeats: bool
    chosen: Chosen
    encoder: Encoder
    plan: Plan
    decomposition: Decomposition
    penalties: Penalties
    solution: Solution
    together: Array  # YᵀY of the 0/1 labels
    held: Batch
    method: str
    scores: Array  # of the held rows
    independent_scores: Array  # the same with S = I


class Fitter:
    """The steps of one fit. `cluster` maps over the dataset's parts on other machines."""

    def __init__(
        self, dataset: Dataset, options: TrainOptions, progress: Progress = silent, cluster: Map | None = None
    ) -> None:
        self.dataset, self.options, self.progress, self.cluster = dataset, options, progress, cluster
        progress("Fitting the encoders")
        self.features = Features(dataset.schema, dataset.sample.rows, options.encoder)
        self.reserved: HoldOut | None = None  # the rows that no encoder has learned from, if some rows have taught one
        if options.tuned and self.features.has_terms and len(dataset.sample) >= TERM_WEIGHT_ROWS:
            self._weigh_terms()
        self.deadline = time.monotonic() + (np.inf if options.time_budget is None else options.time_budget)

    @cached_property
    def natural_repeats(self) -> bool:
        return repeats_are_natural(self.features.rows, bool(self.features.texts))

    @cached_property
    def groups(self) -> Groups:
        return groups_of(self.dataset.sample, self.natural_repeats)

    def _weigh_terms(self) -> None:
        reserved = HoldOut(0.2, 0, self.natural_repeats, self.options.seed)
        marks = reserved.marks(self.dataset.sample)
        if 0.1 < marks.mean() < 0.3:  # a few large groups can make the split lopsided
            self.reserved = reserved
            self.features.weigh_terms(~marks, self.dataset.sample.Y)

    def fresh(self, batch: Batch) -> Array:
        """Which rows can judge the model."""
        return self.reserved.marks(batch) if self.reserved else np.ones(len(batch), bool)

    def paper_settings(self) -> Chosen:
        return Chosen(Encoding(self.options.scale or "none"), self.options.kernel or "rbf", self.options.sigma)

    def plan(self, encoder: Encoder, kernel: KernelName, needs_folds: bool) -> Plan:
        dataset = self.dataset
        X = self.features.encoded(encoder, np.arange(min(len(dataset.sample), 1000)))
        row_bytes = 8 * encoder.width if kernel == "laplacian" else size_in_bytes(X) / X.shape[0]
        counts = dataset.size, len(dataset.label_names), encoder.width, row_bytes, len(dataset.sample)
        return choose_plan(Shape(*counts, on_cluster=bool(self.cluster)), kernel, self.options, needs_folds)

    def problem(self, plan: Plan, chosen: Chosen) -> Problem:
        least_ridge = self.options.penalties(chosen.ridge).least_ridge
        tolerance = KRYLOV_TOLERANCE[self.options.preset]
        return Problem(plan, chosen.kernel, chosen.sigma, least_ridge, tolerance, self.options.seed)

    def _kernels(self) -> list[KernelName]:
        """Those worth trying that also fit in memory. If none does, the job is refused before any search."""
        options = self.options
        encoder = self.features.encoder(Encoding(options.scale or candidate_scales(self.features.rows.numbers)[0]))
        sparse = is_sparse(self.features.encoded(encoder, np.arange(1)))
        kernels = [name for name in STARTS if name != "laplacian" or not (sparse or self.features.texts)]
        if options.wants_landmarks or options.sigma or (self.cluster and encoder.width > MOST_COLUMNS):
            kernels.remove("linear")
        elif sparse and encoder.width > MOST_COLUMNS and self.dataset.size > KRYLOV_ROWS:
            kernels = ["linear"]  # a few thousand landmarks cannot span so many columns
        possible, refusals = [], []
        for kernel in [options.kernel] if options.kernel else kernels:
            try:
                self.plan(encoder, kernel, needs_refits(options.loss, self.groups))
                possible.append(kernel)
            except InputError as refusal:
                refusals.append(refusal)
        if not possible:
            raise refusals[0]
        return possible

    def choose(self) -> Chosen:
        options, sample = self.options, self.dataset.sample
        if not options.tuned:
            return self.paper_settings()
        kernels = self._kernels()
        affordable = int((max(0, spare_memory(options.memory_limit) - RESERVE) / 2 / SEARCH_BYTES_PER_PAIR) ** 0.5)
        rows = np.flatnonzero(self.fresh(sample))
        rows = rows[lowest(scrambled(sample.positions[rows], options.seed), max(300, min(SEARCH_ROWS, affordable)))]
        screen = Screen(self.features, rows, sample.Y[rows], subset(self.groups, rows), options)
        return Search(screen, kernels, self.deadline, self.progress).run(sample.positions[rows])

    def _sums(self, encoder: Encoder, space: FeatureSpace, share: float) -> Sums:
        most = held_out_rows(self.dataset.size, len(self.dataset.label_names))
        hold_out = HoldOut(share, 2 * most, self.natural_repeats, self.options.seed)
        return sum_dataset(self.dataset, encoder, space.map, hold_out, self.cluster or map, self.progress)

    def _streamed(self, encoder: Encoder, X: Matrix, problem: Problem) -> tuple[Decomposition, HeldOut, Array]:
        space, dataset = FeatureSpace.of(X, problem), self.dataset
        share = held_out_rows(dataset.size, len(dataset.label_names)) / dataset.size
        # With few groups, the usual share may catch none of them.
        for wider in (1, 4, 16, 64, 256):
            marks = HoldOut(min(0.5, share * wider), 0, self.natural_repeats, self.options.seed).marks(dataset.sample)
            if marks.any():
                break
        if marks.all() or not marks.any():
            raise InputError("the rows fall into too few groups for a hold-out while streaming. Check --group.")
        sums = self._sums(encoder, space, min(0.5, share * wider))
        assert sums.fitted is not None
        self.progress("Decomposing")
        held = Batch.joined(sums.held_rows)
        fold = Fold(space.decomposition(space.basis(sums.fitted).basis), None, encoder.encode(held.rows))
        everything = summed([sums.fitted, sums.held])
        assert everything is not None
        whole = space.decomposition(space.basis(everything).basis)
        return whole, Refits(held, [fold], "squared", "a hold-out"), sums.together

    def _in_memory(self, encoder: Encoder, X: Matrix, problem: Problem) -> tuple[Decomposition, HeldOut, Array]:
        batch, loss = self.dataset.sample, self.options.loss
        Y = batch.Y.astype(np.float64)
        self.progress(f"Decomposing {len(batch):,} rows with the {problem.plan.solver} solver")
        if self.cluster:
            space = FeatureSpace.of(X, problem)
            moments = self._sums(encoder, space, 0).fitted
            assert moments is not None
            whole = space.in_memory(X, moments, with_rows=True)
        else:
            whole = decompose(X, batch.signs, problem, with_rows=True)
        if whole.basis.U is not None and not needs_refits(loss, self.groups):
            return whole, LeaveOneOut(batch, whole.basis, self.groups), Y.T @ Y
        problem = replace(problem, sigma=whole.kernel.sigma)
        return whole, refits(batch, X, self.groups, self.fresh(batch), problem, loss, self.progress), Y.T @ Y

    def _penalties(self, chosen: Chosen, held_out: HeldOut) -> Penalties:
        """The search's ridge suits its sample and the squared loss, so its neighbours are tried on all the rows."""
        options, batch = self.options, held_out.batch
        grid = list(
            dict.fromkeys(
                options.penalties(chosen.ridge * step, self.dataset.size) for step in RIDGE_STEPS[options.loss]
            )
        )
        fresh = self.fresh(batch) & ~np.isin(batch.positions, chosen.flattery[0] if chosen.flattery else [])
        if not options.tuned or len(grid) == 1 or fresh.sum() < len(batch) / 10 or time.monotonic() > self.deadline:
            return options.penalties(chosen.ridge / (16 if options.loss == "logistic" else 1), self.dataset.size)
        self.progress("Choosing the penalties")
        settings = [(penalties, np.eye(batch.Y.shape[1])) for penalties in grid]
        return grid[int(np.argmin([calibrated_error(F[fresh], batch.Y[fresh]) for F in held_out.scores(settings)]))]

    def fit(self) -> Fit:
        options, chosen = self.options, self.choose()
        encoder = self.features.encoder(chosen.encoding)
        plan = self.plan(encoder, chosen.kernel, needs_refits(options.loss, self.groups))
        if plan.streamed or self.dataset.in_memory:
            X = self.features.encoded(encoder)
        else:
            self.progress(f"Loading {self.dataset.size:,} rows")
            self.dataset = self.dataset.loaded()
            self.groups = groups_of(self.dataset.sample, self.natural_repeats)
            X = encoder.encode(self.dataset.sample.rows)
        whole, held_out, together = (self._streamed if plan.streamed else self._in_memory)(
            encoder, X, self.problem(plan, chosen)
        )
        penalties = self._penalties(chosen, held_out)
        self.progress("Learning S")
        stopping = TUNED_STOPPING if options.tuned else CONVERGED
        solution = solve(whole.basis, self.dataset.sample.signs, options.loss, penalties, stopping)
        self.progress("Scoring held-out rows")
        settings = [(penalties, solution.S), (penalties, np.eye(len(solution.S)))]
        fresh = self.fresh(held_out.batch)
        scores, independent = (_unflattered(F, held_out.batch, chosen)[fresh] for F in held_out.scores(settings))
        return Fit(
            self.dataset, X, self.groups, self.natural_repeats, chosen, encoder, plan, whole, penalties, solution,
            together, held_out.batch[fresh], held_out.method, scores, independent,
        )  # fmt: skip


def _unflattered(scores: Array, held: Batch, chosen: Chosen) -> Array:
    if chosen.flattery is not None:
        positions, flattery = chosen.flattery
        _, here, there = np.intersect1d(held.positions, positions, assume_unique=True, return_indices=True)
        scores[here] -= flattery[there]
    return scores
