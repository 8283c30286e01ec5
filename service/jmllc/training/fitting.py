"""From a recipe to a solved model, with held-out scores to evaluate it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from jmllc.core.alternation import Penalties, Stopping
from jmllc.core.arrays import Array
from jmllc.core.hashing import lowest, scrambled
from jmllc.core.solver import CONVERGED, Solution
from jmllc.data.dataset import Batch
from jmllc.model.recipe import Recipe
from jmllc.training.held_out.choice import held_out_scorer
from jmllc.training.setup import Setup
from jmllc.training.solving.system import System, system_of
from jmllc.training.tuning.column_weights import optimism_of
from jmllc.training.tuning.penalties import best_penalties

# A tuned model is chosen by held-out figures, which converge long before the objective's eighth digit does.
STOPPING = {"paper": CONVERGED, "auto": Stopping(tolerance=1e-6)}
FOLD_STOPPING = {"paper": Stopping(tolerance=1e-6), "auto": Stopping(tolerance=1e-4)}
MOST_FILLS = {"paper": 100, "auto": 2}  # of the unknown labels
FEWEST_REPORTED = 50


@dataclass(frozen=True)
class HeldOut:
    """Training rows, scored by fits that did not see them. Calibration, thresholds and the card use these alone."""

    batch: Batch
    scores: Array
    scores_without_S: Array
    method: str
    correction: str  # how the scores were changed afterwards, in words that follow the method


@dataclass(frozen=True)
class Fit:
    setup: Setup
    recipe: Recipe
    system: System
    solution: Solution
    held_out: HeldOut

    @property
    def penalties(self) -> Penalties:
        assert self.recipe.penalties
        return self.recipe.penalties

    @cached_property
    def held_out_groups(self) -> Array:
        """For each held-out row, a number that it shares with those whose errors may be correlated with its own."""
        return self.setup.split.related(self.held_out.batch)

    @cached_property
    def held_out_periods(self) -> Array:
        """Each held-out row's period, counted from 0 for the newest."""
        return self.setup.split.period_of(self.held_out.batch)

    @cached_property
    def reported_rows(self) -> Array:
        """Which held-out rows the card's figures come from: those of the newest period, or periods if it is small."""
        periods = self.held_out_periods
        return np.asarray(periods <= np.bincount(periods).cumsum().searchsorted(FEWEST_REPORTED))

    @property
    def varying(self) -> Array:
        """The labels that the training rows do not all agree on."""
        return self.system.decomposition.basis.varying

    def some_rows(self, count: int) -> Array:
        """The places of a fixed random sample of the training rows."""
        return lowest(scrambled(self.system.dataset.sample.positions, 1), count)


def _solution(setup: Setup, system: System, penalties: Penalties) -> Solution:
    setup.progress("Learning S")
    preset = setup.options.preset
    return system.solve(setup.options.loss, penalties, STOPPING[preset], MOST_FILLS[preset])


def fit_without_held_out(setup: Setup, recipe: Recipe) -> tuple[System, Solution]:
    """Without the held-out scores, which double the time of some fits."""
    assert recipe.penalties
    system = system_of(setup, recipe, with_rows=False)
    return system, _solution(setup, system, recipe.penalties)


def fit_recipe(setup: Setup, recipe: Recipe) -> Fit:
    """A recipe fresh from the search gets its penalties here, where every row has been decomposed."""
    system = system_of(setup, recipe)
    scorer = held_out_scorer(setup, system)
    penalties = recipe.penalties or best_penalties(setup, recipe, scorer)
    recipe = replace(recipe, penalties=penalties)
    solution = _solution(setup, system, penalties)
    setup.progress("Scoring held-out rows")
    scores, [without_S] = scorer.with_S(penalties, FOLD_STOPPING[setup.options.preset]), scorer.without_S([penalties])
    correction = ""
    if optimism := optimism_of(setup, recipe):
        scores, without_S = (optimism.corrected(some, scorer.batch) for some in (scores, without_S))
        correction = ", less an approximate correction for what the column weights had seen"
    evaluable = setup.split.evaluable(scorer.batch)
    held_out = HeldOut(
        scorer.batch if evaluable.all() else scorer.batch[evaluable],
        scores[evaluable],
        without_S[evaluable],
        scorer.method,
        correction,
    )
    return Fit(setup, recipe, system, solution, held_out)
