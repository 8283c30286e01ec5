"""The last choice of a recipe. The search's ridge suits its sample and the squared loss, so its neighbours are
tried on all the rows."""

import time

import numpy as np

from jmllc.core.alternation import Penalties
from jmllc.model.recipe import Recipe
from jmllc.training.held_out.scoring import HeldOutScorer
from jmllc.training.rules.calibration import calibrated_error
from jmllc.training.setup import Setup
from jmllc.training.tuning.column_weights import learning_folds

RIDGE_STEPS = {"squared": 2.0 ** np.array([-0.5, 0, 0.5, 1, 2, 3]), "logistic": 4.0 ** np.array([-3, -2, -1, 0])}
MASKED_STEPS = 2.0 ** np.array([1.0, 0, -1, -2])


def best_penalties(setup: Setup, recipe: Recipe, scorer: HeldOutScorer) -> Penalties:
    options, held, size = setup.options, scorer.batch, setup.dataset.size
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
