"""Choose a recipe: the scaling, the weights, the kernel, its bandwidth and the penalties."""

import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from jmllc.commands import Progress, TrainOptions
from jmllc.core.alternation import Penalties
from jmllc.core.arrays import is_sparse, lowest, scrambled
from jmllc.core.kernels import KernelName
from jmllc.errors import InputError
from jmllc.model.card import Encoding, Recipe, SearchReport, Trial
from jmllc.model.encoding import Scale
from jmllc.resources import RESERVED_MEMORY, room
from jmllc.training.calibration import calibrated_error
from jmllc.training.decomposition import HeldOutScorer
from jmllc.training.features import candidate_scales
from jmllc.training.screening import (
    SEARCH_ROWS,
    WEIGHT_FOLDS,
    Candidate,
    Screen,
    Weighting,
    another_round,
    given_weighting,
    learning_folds,
    likelihood_weightings,
    saved_weights,
)
from jmllc.training.setup import KRYLOV_ROWS, MOST_DENSE_COLUMNS, Setup
from jmllc.training.text_features import FIRST_LAYERS, NAMES, TOKENS, WHOLE

# Where each kernel's descent starts: (σ over the mean distance, ridge).
STARTS: dict[KernelName, tuple[float, float]] = {
    "exponential": (1.0, 0.25),
    "rbf": (0.5, 0.5),
    "laplacian": (0.5, 0.25),
    "linear": (1.0, 4.0),
}
WIDTH_STEPS = {"rbf": 2**0.5, "exponential": 2.0, "laplacian": 2.0}
WIDEST = 8.0  # wider kernels differ little from each other, and need ridges too small for single precision
WORTHWHILE = 5e-4  # a smaller relative gain is noise
DESCENT_MARGIN = 0.03  # how far behind the leader a kernel's first trial may be and still get a full descent
LINEAR_FOR_TEXT = 5e-3  # the error that is given up for a text model that is faster and holds no training rows
LAST_LAYERS_COST = 0.015  # likewise, for an encoder that is a third faster
GROUP_COSTS = {WHOLE: LAST_LAYERS_COST, TOKENS: 2e-3, NAMES: 1e-3}
MOST_ROUNDS = 5
WIDEST_FOR_RELEVANCE = 10_000
WIDEST_FOR_LIKELIHOOD = 60  # on wider tables it doubled the time of training, and gained next to nothing
WIDEST_FOR_OTHER_KERNELS = 150
FIRST_NAME_STRENGTH = 2**1.5
LOGIT_PER_SCORE = 3  # roughly, where the search's squared loss stands in for the logistic one

SEARCH_BYTES_PER_PAIR = 70
SEARCH_COPIES = 4  # of each row
FEWEST_SEARCHED = 50

RIDGE_STEPS = {"squared": 2.0 ** np.array([-0.5, 0, 0.5, 1, 2, 3]), "logistic": 4.0 ** np.array([-3, -2, -1, 0])}
MASKED_STEPS = 2.0 ** np.array([1.0, 0, -1, -2])


# The search.


class _OutOfTimeError(Exception):
    pass


class Search:
    """A coordinate descent over candidate settings, each of which is evaluated once, on the screen's sample."""

    def __init__(self, screen: Screen, kernels: list[KernelName], deadline: float, progress: Progress) -> None:
        self.screen, self.kernels, self.deadline, self.progress = screen, kernels, deadline, progress
        self.options, self.features = screen.options, screen.features
        self.errors: dict[Candidate, float] = {}
        # Whether the sentence encoder is on offer both whole and cut to its first layers.
        self._may_cut = all(any(name.endswith(kind) for name in self.features.texts) for kind in (WHOLE, FIRST_LAYERS))

    def error(self, candidate: Candidate) -> float:
        """Return a candidate's held-out error, evaluating it if it is new. After the deadline, that ends the search."""
        if candidate not in self.errors:
            if self.errors and time.monotonic() > self.deadline:
                raise _OutOfTimeError
            self.progress(f"Searching: trial {len(self.errors) + 1}, {candidate.scale} scaling, {candidate.kernel}")
            self.errors[candidate] = self.screen.error(self.screen.cross_fitted_scores(candidate))
        return self.errors[candidate]

    def best(self, kernel: KernelName | None = None) -> Candidate:
        """Return the candidate with the lowest error so far, among those with this `kernel` if one is given."""
        return min((tried for tried in self.errors if kernel in (None, tried.kernel)), key=self.error)

    def descend(self, start: Candidate, **moves: Any) -> Candidate:
        """Multiply the named fields by `moves`, or else divide them, while the error falls, and return the result."""
        for power in (1, -1):
            at = start
            for _ in range(8):
                step = replace(at, **{name: _moved(getattr(at, name), by, power) for name, by in moves.items()})
                if step.width > WIDEST or not self.error(step) < self.error(at) * (1 - WORTHWHILE):
                    break
                at = step
            if at != start:
                return at
        return start

    def refine(self, candidate: Candidate) -> Candidate:
        """Return the candidate with its ridge and its bandwidth improved, as far as the options leave them free.

        It descends over the ridge, and along the valley in which a wider kernel needs a smaller ridge.
        """
        ridge_free = self.options.lambda1 is None or self.options.lambda2 is None
        for _ in range(3):
            if ridge_free:
                candidate = self.descend(candidate, ridge=2.0)
            start = candidate
            if candidate.kernel != "linear" and self.options.sigma is None:
                candidate = self.descend(candidate, width=WIDTH_STEPS[candidate.kernel], ridge=0.5 if ridge_free else 1)
            if candidate == start:
                break
        return candidate

    def _given_weighting(self, scale: Scale) -> Weighting | None:
        weights = self.options.column_weights
        return given_weighting(self.features, scale, weights) if weights else None

    def _first_trials(self) -> Iterator[Candidate]:
        """Yield every scaling with the first kernel, and then the other kernels with the best scalings."""
        scales = [self.options.scale] if self.options.scale else candidate_scales(self.features.rows)
        names = self.features.block_names
        emphasis = tuple(float(not (name.endswith(FIRST_LAYERS) and self._may_cut)) for name in names)
        first, *others = self.kernels
        probes = [Candidate(scale, first, *STARTS[first], emphasis, self._given_weighting(scale)) for scale in scales]
        yield from probes
        ranked = sorted(probes, key=self.error)
        for kernel in others:
            # The Laplacian measures distance another way, so it may prefer another scaling.
            for probe in ranked[: 2 if kernel == "laplacian" else 1]:
                if self.error(probe) <= self.error(ranked[0]) * (1 + DESCENT_MARGIN):
                    yield Candidate(probe.scale, kernel, *STARTS[kernel], emphasis, probe.weighting)

    def explore(self) -> None:
        """Evaluate candidates in stages: scalings and kernels, bandwidths and ridges, blocks, and then columns."""
        for trial in self._first_trials():
            self.error(trial)
        if "linear" in self.kernels and self.features.texts:
            self._try_names(self.refine(self.best("linear")))
        self._refine_kernels()
        before = self.best()
        best = self._weigh_blocks(before)
        if best.emphasis != before.emphasis and self.features.texts:
            best = self._choose_kernel_again(best)
        if self.features.texts and best.kernel != "linear" and "linear" in self.kernels:  # it may yet win
            self._weigh_blocks(self.best("linear"))
        self._drop_groups()
        if self._may_weigh_columns(best):
            self._weigh_columns(best)

    def _refine_kernels(self) -> None:
        for kernel in self.kernels:
            leader = self.error(self.best())
            start = self.best(kernel)
            if kernel == "linear" or self.error(start) <= leader * (1 + DESCENT_MARGIN):
                self.refine(start)

    def _choose_kernel_again(self, best: Candidate) -> Candidate:
        """Compare the kernels with the best block weights, since some may have lost only because of the first ones."""
        trials = sorted((replace(self.best(kernel), emphasis=best.emphasis) for kernel in self.kernels), key=self.error)
        self._refine_kernels()
        if best.kernel == "linear" and len(self.features.texts) < len(best.emphasis):
            nonlinear = [trial for trial in trials if trial.kernel != "linear"]
            if nonlinear:
                self.refine(nonlinear[0])  # a table may need it, however far behind it starts
        return self.best() if self.best().kernel == best.kernel else self._weigh_blocks(self.best())

    def _drop_groups(self) -> None:
        """Try the encoder's first layers in place of the whole, and then leaving out each group of its tokens."""
        names = self.features.block_names

        def winner_with(changes: dict[str, float]) -> Candidate:
            winner = self.winner()
            emphasis = tuple(changes.get(name, own) for name, own in zip(names, winner.emphasis, strict=True))
            return replace(winner, emphasis=emphasis)

        if self._may_cut:
            weights = zip(names, self.winner().emphasis, strict=True)
            wholes = {name: weight for name, weight in weights if name.endswith(WHOLE)}
            first_layers = {name.removesuffix(WHOLE) + FIRST_LAYERS: weight for name, weight in wholes.items()}
            cut = winner_with(dict.fromkeys(wholes, 0.0) | first_layers)
            if self.error(cut) <= self.error(self.best()) * (1 + LAST_LAYERS_COST + DESCENT_MARGIN):
                self._weigh_blocks(cut)
        for kind in (TOKENS, NAMES):
            self.error(winner_with({name: 0.0 for name in names if name.endswith(kind)}))

    def _try_names(self, candidate: Candidate) -> None:
        """Try the labels' names as a prior on the weights, which only a linear model can have."""
        named = replace(candidate, name_strength=FIRST_NAME_STRENGTH)
        self.descend(named, name_strength=2**0.5 if self.error(named) < self.error(candidate) else 0.5)

    def _weigh_blocks(self, start: Candidate) -> Candidate:
        """Descend over the weight of each block in use, relative to the first block, and return the result."""
        best = start
        names = self.features.block_names
        for name in compress(names[1:], start.emphasis[1:]):
            step = 2**0.5 if name in self.features.texts and len(self.features.texts) == len(names) else 2.0
            best = self.descend(best, emphasis=tuple(step if other == name else 1.0 for other in names))
        if best != start and best.name_strength:
            best = self.descend(best, name_strength=2**0.5)
        return best if best == start else self.refine(best)

    def _weigh_columns(self, best: Candidate) -> None:
        """Try weights for the table's columns: from the marginal likelihood, and then from rounds of pilot models."""
        before = self.error(self.best())
        if best.kernel == "linear" or best.width > 1:
            # Irrelevant columns favour a smooth model, which has the least to gain from their removal.
            narrow = [tried for tried in self.errors if tried.kernel != "linear" and tried.width <= 1]
            best = min(narrow, key=self.error, default=best)
        width = len(self.features.table_columns(best.scale))
        if width <= WIDEST_FOR_LIKELIHOOD and not self.features.texts and best.kernel != "linear":
            for weighting in likelihood_weightings(self.screen, best):
                if self.error(replace(best, weighting=weighting)) > self.error(best):
                    break
        for _ in range(MOST_ROUNDS):
            weighted = replace(best, weighting=another_round(self.screen, best))
            gain = 1 - self.error(weighted) / (self.error(best) or 1)
            if not gain > 0.01:
                break
            best = weighted
        if self.error(self.best()) < 0.98 * before:  # the geometry has changed enough to look again
            best = self.best()
            for kernel in self.kernels:
                if width <= WIDEST_FOR_OTHER_KERNELS and kernel not in ("linear", best.kernel):
                    own = self.best(kernel)
                    self.error(replace(best, kernel=kernel, width=own.width, ridge=own.ridge))
            self.refine(self.best())

    def _may_weigh_columns(self, best: Candidate) -> bool:
        """Return whether column weights are worth trying, and the options allow them.

        The weights come from a squared-loss pilot, and a given σ or penalty is meant for unweighted columns.
        """
        options = self.options
        width = len(self.features.table_columns(best.scale))
        if options.loss != "squared" or any((options.scale, options.sigma, options.lambda2, best.weighting)):
            return False
        return 1 < width <= WIDEST_FOR_RELEVANCE and np.bincount(self.screen.folds, minlength=3).min() >= 20

    def winner(self) -> Candidate:
        """Return the candidate with the lowest error, once slower and more complex models are handicapped."""

        def handicapped(candidate: Candidate) -> float:
            handicap = LINEAR_FOR_TEXT if self.features.texts and candidate.kernel != "linear" else 0.0
            used = list(compress(self.features.block_names, candidate.emphasis))
            handicap += sum(cost for kind, cost in GROUP_COSTS.items() if any(name.endswith(kind) for name in used))
            return self.errors[candidate] * (1 + handicap + 2 * WORTHWHILE * candidate.rounds)

        return min(self.errors, key=handicapped)

    def run(self) -> tuple[Recipe, SearchReport]:
        """Search until done or out of time, and return the best recipe, without penalties, and a report."""
        finished = True
        try:
            self.explore()
        except _OutOfTimeError:
            finished = False
        screen = self.screen
        won = self.winner()
        sigma, ridge = screen.absolute(won, screen.geometry(won))
        emphasis = dict(zip(self.features.block_names, won.emphasis, strict=True))
        encoding = Encoding(won.scale, emphasis, self.options.column_weights or saved_weights(screen, won))
        trials = [self._described(tried, tried == won) for tried in sorted(self.errors, key=self.error)]
        report = SearchReport(rows=len(screen.rows), finished=finished, trials=trials)
        strength = won.name_strength * (LOGIT_PER_SCORE if self.options.loss == "logistic" else 1)
        return Recipe(self.options.method, encoding, won.kernel, sigma, strength, ridge), report

    def _described(self, candidate: Candidate, won: bool) -> Trial:
        error = self.errors[candidate]
        return {
            "scale": candidate.scale,
            "kernel": candidate.kernel,
            "width": None if candidate.kernel == "linear" or self.options.sigma else candidate.width,
            "ridge": candidate.ridge,
            "group_weights": dict(zip(self.features.block_names, candidate.emphasis, strict=True)),
            "relevance_rounds": candidate.rounds,
            "column_weights": candidate.weighting.method if candidate.weighting else None,
            "name_strength": candidate.name_strength,
            "error": error if np.isfinite(error) else None,
            "won": won,
        }


def _moved(value: Any, by: Any, power: int) -> Any:
    """Return value · by^power, for a number or a tuple, rounded to a power of √2 so that a revisit is recognised."""
    if isinstance(value, tuple):
        return tuple(_moved(one, factor, power) for one, factor in zip(value, by, strict=True))
    if not value:
        return value
    return 2 ** (round(2 * np.log2(value * by**power)) / 2)


# From the options to a recipe: the paper's, or the best that a search finds.


def paper_recipe(options: TrainOptions) -> Recipe:
    """Return the paper's settings as a recipe, with any that the options give in their place."""
    encoding = Encoding(options.scale or "none")
    return Recipe(options.method, encoding, options.kernel or "rbf", options.sigma, penalties=options.penalties())


def names_recipe(setup: Setup) -> Recipe:
    """Return the recipe for data with no tagged row: a linear model of the blocks that can match a label's name."""
    emphasis = {name: float(not name.endswith((FIRST_LAYERS, TOKENS))) for name in setup.features.texts}
    return Recipe(
        setup.options.method, Encoding("standard", emphasis), "linear", None, penalties=setup.options.penalties(1.0)
    )


def _kernels(setup: Setup) -> list[KernelName]:
    """Return the kernels that are worth trying and fit in memory. If none fits, raise InputError before any search."""
    options, features = setup.options, setup.features
    encoder = features.encoder(Encoding(options.scale or candidate_scales(features.rows)[0]))
    sparse = is_sparse(features.encoded(encoder, np.arange(1)))
    kernels = [name for name in STARTS if name != "laplacian" or not (sparse or features.texts)]
    if options.wants_landmarks or options.sigma or (setup.cluster and encoder.width > MOST_DENSE_COLUMNS):
        kernels.remove("linear")
    elif sparse and encoder.width > MOST_DENSE_COLUMNS and setup.dataset.size > KRYLOV_ROWS:
        kernels = ["linear"]  # a few thousand landmarks cannot span so many columns
    if "linear" in kernels and setup.unmeasured.any():
        kernels = ["linear"]  # the only one that can score a label by its description alone
    possible, errors = [], []
    for kernel in [options.kernel] if options.kernel else kernels:
        try:
            setup.plan(encoder, kernel)
            possible.append(kernel)
        except InputError as error:
            errors.append(error)
    if not possible:
        raise errors[0]
    return possible


def search(setup: Setup) -> tuple[Recipe, SearchReport | None]:
    """Return the best recipe for a setup and a report of the trials, or the paper's recipe and None if not tuned."""
    options = setup.options
    sample = setup.dataset.sample
    if not options.tuned:
        return paper_recipe(options), None
    kernels = _kernels(setup)
    spare = max(0, room(options.memory_limit) - RESERVED_MEMORY)
    affordable = max(300, int((spare / 2 / SEARCH_BYTES_PER_PAIR) ** 0.5))
    affordable = min(affordable, max(FEWEST_SEARCHED, spare // (SEARCH_COPIES * setup.features.row_bytes)))
    rows = np.flatnonzero(setup.split.evaluable(sample) & sample.targets.checked)
    rows = rows[lowest(scrambled(sample.positions[rows], options.seed), min(SEARCH_ROWS, affordable))]
    screen = Screen(setup, rows, setup.split.stratified_folds(sample[rows], WEIGHT_FOLDS))
    return Search(screen, kernels, setup.deadline, setup.progress).run()


# The penalties, which are chosen last.


def best_penalties(setup: Setup, recipe: Recipe, scorer: HeldOutScorer) -> Penalties:
    """Return the penalties with the lowest held-out error, among those near the recipe's ridge.

    The search's ridge suits its sample and the squared loss, so its neighbours are tried here, with all the rows.
    """
    options = setup.options
    held = scorer.batch
    size = setup.dataset.size
    assert recipe.ridge
    steps = RIDGE_STEPS[options.loss]
    if setup.masked and options.loss == "squared":  # the search's first guess at the unknown cells was noise to it
        steps = MASKED_STEPS
    grid = list(dict.fromkeys(options.penalties(recipe.ridge * step, size) for step in steps))
    evaluable = setup.split.evaluable(held) & (learning_folds(held, recipe.encoding.column_weights) < 0)
    if len(grid) == 1 or evaluable.sum() < len(held) / 10 or time.monotonic() > setup.deadline:
        return options.penalties(recipe.ridge / (16 if options.loss == "logistic" else 1), size)
    setup.progress("Choosing the penalties")
    errors = [calibrated_error(scores[evaluable], held.targets[evaluable]) for scores in scorer.without_S(grid)]
    return grid[int(np.argmin(errors))]
