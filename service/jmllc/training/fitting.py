"""From a recipe to a solved model, with held-out scores to judge it by."""

from dataclasses import dataclass, replace
from functools import cached_property

from jmllc.core.alternation import Penalties, Stopping
from jmllc.core.arrays import Array, is_sparse
from jmllc.core.solver import CONVERGED, Solution, solve
from jmllc.data.dataset import Batch
from jmllc.model.recipe import Recipe
from jmllc.training.held_out.scoring import held_out_scorer
from jmllc.training.setup import Setup
from jmllc.training.solving.system import System, system_of
from jmllc.training.solving.thinning import thinned
from jmllc.training.tuning.column_weights import optimism_of
from jmllc.training.tuning.penalties import best_penalties

# A tuned model is judged by held-out figures, which settle long before the objective's eighth digit does.
TUNED_STOPPING = Stopping(tolerance=1e-6)
THINNING_SHARE = 0.005  # of the variance of a label's held-out scores, which dropping support rows may disturb


@dataclass(frozen=True)
class HeldOut:
    """Training rows, scored by fits that did not see them. Calibration, thresholds and the card use these alone."""

    batch: Batch
    scores: Array
    scores_without_S: Array
    method: str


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
        """Each held-out row's group, counted from 0."""
        return self.setup.split.groups(self.held_out.batch).codes

    @property
    def varying(self) -> Array:
        """The labels that the training rows do not all agree on."""
        return self.system.decomposition.basis.varying


def _solution(setup: Setup, system: System, penalties: Penalties) -> Solution:
    setup.progress("Learning S")
    stopping = TUNED_STOPPING if setup.options.tuned else CONVERGED
    return solve(system.decomposition.basis, system.dataset.sample.signs, setup.options.loss, penalties, stopping)


def fit_unjudged(setup: Setup, recipe: Recipe) -> tuple[System, Solution]:
    """Without the held-out scores, which double the time of some fits."""
    assert recipe.penalties
    system = system_of(setup, recipe, with_rows=False)
    return system, _solution(setup, system, recipe.penalties)


def fit_recipe(setup: Setup, recipe: Recipe) -> Fit:
    """A recipe fresh from the search gets its penalties here, where every row has been decomposed."""
    system = system_of(setup, recipe)
    scorer = system.hold_out or held_out_scorer(
        system.dataset.sample,
        system.X,
        system.decomposition,
        system.problem,
        setup.split,
        setup.options.loss,
        setup.progress,
    )
    penalties = recipe.penalties or best_penalties(setup, recipe, scorer)
    recipe = replace(recipe, penalties=penalties)
    solution = _solution(setup, system, penalties)
    setup.progress("Scoring held-out rows")
    scores, [without_S] = scorer.with_S(penalties, solution.S), scorer.without_S([penalties])
    method = scorer.method + setup.split.description
    if optimism := optimism_of(setup, recipe):
        scores, without_S = (optimism.corrected(some, scorer.batch) for some in (scores, without_S))
        method += ", corrected for what the column weights had seen"
    judges = setup.split.judges(scorer.batch)
    held_out = HeldOut(scorer.batch[judges], scores[judges], without_S[judges], method)
    return _with_fewer_rows(Fit(setup, recipe, system, solution, held_out))


def _with_fewer_rows(fit: Fit) -> Fit:
    """Only where the choice of solver was left to us, and every row is a support row."""
    options, whole = fit.setup.options, fit.system.decomposition
    if not options.tuned or options.solver != "auto" or fit.system.problem.plan.basis == "landmarks":
        return fit
    if whole.support is None or is_sparse(whole.support):
        return fit
    spread = fit.held_out.scores.var(axis=0)
    # The mean is added so that a label whose scores hardly vary, and so tell little, does not hold all the rows.
    allowed = THINNING_SHARE * (spread + spread.mean()) * fit.varying
    if not (fewer := thinned(whole.kernel, whole.support, fit.solution, allowed)):
        return fit
    rows, alpha = fewer
    system = replace(fit.system, decomposition=replace(whole, support=whole.support[rows], support_rows=rows))
    return replace(fit, system=system, solution=replace(fit.solution, alpha=alpha))
