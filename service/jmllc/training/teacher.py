"""Learn from weak labels: a teacher corrects them by the checked rows, and an ordinary model fits the result."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from jmllc.core.alternation import Penalties
from jmllc.core.arrays import Array, lowest, scrambled, sigmoid
from jmllc.core.solver import Gram, KnownCells, solve
from jmllc.core.targets import PairSums, Response, Targets
from jmllc.model.card import Recipe
from jmllc.model.schema import content_keys
from jmllc.model.weak import can_judge
from jmllc.training.calibration import logistic_weights
from jmllc.training.decomposition import ROUGH_TOLERANCE
from jmllc.training.fitting import FOLD_STOPPING, Fit, held_out_of
from jmllc.training.setup import Setup
from jmllc.training.system import FOLDS, STOPPING, System, system_of
from jmllc.training.weak_rows import WeakRows

MOST_CORRECTING_ROWS, MOST_KERNEL_VALUES = 2000, 2**25
LEVERAGE_PROBES = 8
SINGLE_RANGE = 1e4
# Where the weights start, from which a few checked rows move them little: the weak labels are mostly right.
TRUSTING = np.array([0.0, 0, 5, 3, -4])
USUAL_MAP = (5.0, 0.75, -0.25)  # what calibration tends to find for such a fit


@dataclass(frozen=True)
class Teacher:
    """Estimates the true labels of a system's rows, of which the checked ones come first."""

    system: System
    penalties: Penalties
    truth: Targets  # of all the rows
    weak: Targets

    @cached_property
    def _gram(self) -> Gram:
        """The rows' kernel matrix for the many rough fits, in single precision where the ridge allows it."""
        whole = self.system.decomposition
        if whole.basis.U is None or whole.basis.w.max(initial=0) > SINGLE_RANGE * self.penalties.least_ridge:
            return whole.gram
        root = np.multiply(whole.basis.U, np.sqrt(whole.basis.w), dtype=np.float32)
        return replace(whole.gram, multiply=lambda V: (root @ (root.T @ V.astype(np.float32))).astype(float))

    def _scores(self, response: Response) -> Array:
        cells = KnownCells(self._gram, response)
        return cells.scores(self.penalties, np.eye(response.targets.labels), ROUGH_TOLERANCE) + response.offset

    @cached_property
    def _leverage(self) -> float:
        """The mean share of a weak row's score that comes from its own label, which a fit to random labels shows."""
        random = np.random.default_rng(0).random((len(self.weak), LEVERAGE_PROBES)) < 0.5
        probes = Targets.of(random).hiding(~self.weak.checked)
        return float(np.clip((self._scores(Response.of(probes)) * probes.signs).sum() / probes.known.sum(), 0, 0.9))

    @cached_property
    def _kernel(self) -> tuple[Array, Array]:
        """The checked rows that correct the weak labels, and their kernel values with all the rows."""
        checked = np.flatnonzero(self.truth.checked)
        rows = checked[lowest(scrambled(checked, 0), min(MOST_CORRECTING_ROWS, MOST_KERNEL_VALUES // len(self.truth)))]
        return rows, self.system.decomposition.kernel.between(self.system.X, self.system.X[rows])

    def _weak_chances(self, hidden: Array) -> Array:
        """Return the chance (n, L) of each weak label, as the other rows' weak labels predict it."""
        weak = self.weak.hiding(hidden)
        scores = self._scores(Response.of(weak, self.system.response.offset))
        left_out = (scores - self._leverage * weak.signs) / (1 - self._leverage * weak.known)
        return np.clip((left_out + 1) / 2, 0, 1)

    def _corrected(self, chances: Array, own: Array, hidden: Array) -> Array:
        """Return the chance (n, L) that each label is true, from the weak labels' `chances` and the row's `own`."""
        rows, K = self._kernel
        rows, K = rows[~hidden[rows]], K[:, ~hidden[rows]]
        truth = self.truth[rows]
        inverse = np.linalg.inv(K[rows] + self.penalties.ridge * np.eye(len(rows)))

        def fitted_around(base: Array) -> Array:
            """Add a ridge fit of what `base` leaves of the truth. A checked row gets its leave-one-out value."""
            left = (truth.positive - base[rows]) * truth.known
            mean = left.sum(axis=0) / np.maximum(truth.known.sum(axis=0), 1)
            alpha = inverse @ ((left - mean) * truth.known)
            added = K @ alpha + mean
            added[rows] = left - alpha / inverse.diagonal()[:, None]
            return np.asarray(base + added)

        said = chances[rows] * truth.known
        slopes = ((said * truth.positive).sum(axis=0) + 1) / ((said**2).sum(axis=0) + 1)
        inputs = [fitted_around(slopes * chances), fitted_around(self.system.response.offset / 2), chances, own]
        *weights, constant = logistic_weights([one[rows] for one in inputs], truth, TRUSTING)
        return sigmoid(sum(weight * one for weight, one in zip(weights, inputs, strict=True)) + constant)

    def response(self, hidden: Array) -> Response:
        """Return what to fit: the truth where it is known and its row is not `hidden`, and estimates elsewhere."""
        truth = self.truth.hiding(hidden)
        chances = self._weak_chances(hidden)
        estimates = np.where(self.weak.known, self.weak.positive, chances)
        if can_judge(self.truth, self.weak.positive) and not hidden[self._kernel[0]].all():
            estimates = self._corrected(chances, estimates, hidden)
        pooled = Targets.of(np.where(truth.known, truth.positive, self.weak.positive))
        soft = 2 * np.where(truth.known, truth.positive, estimates) - 1
        return Response(pooled, self.system.response.offset, soft)

    def fold_scores(self, held: Array, hidden: Array) -> Array:
        """Return the `held` rows' scores (3, n, L): as new rows, as those with S = I, and as unchecked weak rows."""
        whole, response = self.system.decomposition, self.response(hidden)
        stopping = FOLD_STOPPING[self.system.setup.options.preset]
        solution = solve(whole.gram.basis_for(response.values), None, "squared", self.penalties, stopping)
        learned = whole.scorer(solution.coef, solution.intercept).score(self.system.X[held]).values
        cells = KnownCells(self._gram, response.hiding(hidden))
        plain, new = (cells.scores(self.penalties, S, ROUGH_TOLERANCE) for S in (np.eye(len(solution.S)), solution.S))
        return np.asarray([new[held], plain[held], learned] + response.offset[held])


def taught_fit(setup: Setup, recipe: Recipe, weak: WeakRows) -> Fit:
    """Fit a recipe to the pooled rows, checked and `weak`.

    A checked row shapes its neighbours' targets, so each fold of them is hidden from the teacher too.
    """
    checked = weak.checked.sample
    penalties = recipe.penalties or setup.options.penalties(recipe.ridge, setup.dataset.size)
    recipe = replace(recipe, penalties=penalties)
    system = system_of(setup, recipe)
    pooled, whole = system.dataset.sample, system.decomposition
    is_weak = np.arange(len(pooled)) >= len(checked)
    truth = setup.dataset.sample.targets.hiding(is_weak)
    said = Targets.joined([weak.labels_of(checked), weak.others.targets[weak.learnable]])
    teacher = Teacher(system, penalties, truth, said)
    setup.progress("Correcting the weak labels")
    basis = whole.gram.basis_for(teacher.response(np.zeros(len(pooled), bool)).values)
    solution = solve(basis, None, "squared", penalties, STOPPING[setup.options.preset])
    solution = solution if system.prior is None else solution.plus(system.prior)
    labels, keys = PairSums.of_labels(checked.targets), content_keys(checked.rows, loose=True)
    if len(checked):
        setup.progress("Scoring held-out rows")
        fold_of, groups = setup.split.stratified_folds(checked, FOLDS), setup.split.groups(pooled).codes
        scores = np.empty((3, *checked.Y.shape))
        for held in (np.flatnonzero(fold_of == fold) for fold in np.unique(fold_of)):
            scores[:, held] = teacher.fold_scores(held, np.isin(groups, groups[held]))
    else:  # These rows give no figure, since none of their labels is known.
        checked = replace(pooled, targets=truth)
        scores = np.array([whole.scorer(solution.coef, solution.intercept).score(system.X).values] * 3)
    method = "folds of the checked rows"
    new, learned = (held_out_of(setup, recipe, checked, one, scores[1], method) for one in scores[::2])
    system = replace(system, decomposition=replace(whole, basis=basis), labels=labels, keys=keys)
    return Fit(
        **vars(system), recipe=recipe, solution=solution, held_out=new, as_weak_rows=learned, usual_map=USUAL_MAP
    )
