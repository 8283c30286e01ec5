"""From the options to a recipe: the paper's, or the best that a search finds."""

import numpy as np

from jmllc.core.arrays import is_sparse
from jmllc.core.hashing import lowest, scrambled
from jmllc.core.kernels import KernelName
from jmllc.errors import InputError
from jmllc.memory import RESERVE, room
from jmllc.model.card import SearchReport
from jmllc.model.recipe import Encoding, Recipe
from jmllc.training.encoding.embeddings import FIRST_LAYERS, TOKENS
from jmllc.training.encoding.table_blocks import candidate_scales
from jmllc.training.options import TrainOptions
from jmllc.training.setup import Setup
from jmllc.training.solving.planning import KRYLOV_ROWS, MOST_COLUMNS
from jmllc.training.tuning.screening import SEARCH_ROWS, WEIGHT_FOLDS, Screen
from jmllc.training.tuning.search import STARTS, Search

SEARCH_BYTES_PER_PAIR = 70
SEARCH_COPIES = 4  # of each row
FEWEST_SEARCHED = 50


def paper_recipe(options: TrainOptions) -> Recipe:
    encoding = Encoding(options.scale or "none")
    return Recipe(options.method, encoding, options.kernel or "rbf", options.sigma, penalties=options.penalties())


def names_recipe(setup: Setup) -> Recipe:
    """With no tagged row there is nothing to search by. These are the groups that a name can be matched in."""
    emphasis = {name: float(not name.endswith((FIRST_LAYERS, TOKENS))) for name in setup.features.texts}
    return Recipe(
        setup.options.method, Encoding("standard", emphasis), "linear", None, penalties=setup.options.penalties(1.0)
    )


def _kernels(setup: Setup) -> list[KernelName]:
    """Those worth trying that also fit in memory. If none does, the job is refused before any search."""
    options, features = setup.options, setup.features
    encoder = features.encoder(Encoding(options.scale or candidate_scales(features.rows)[0]))
    sparse = is_sparse(features.encoded(encoder, np.arange(1)))
    kernels = [name for name in STARTS if name != "laplacian" or not (sparse or features.texts)]
    if options.wants_landmarks or options.sigma or (setup.cluster and encoder.width > MOST_COLUMNS):
        kernels.remove("linear")
    elif sparse and encoder.width > MOST_COLUMNS and setup.dataset.size > KRYLOV_ROWS:
        kernels = ["linear"]  # a few thousand landmarks cannot span so many columns
    if "linear" in kernels and setup.unmeasured.any():
        kernels = ["linear"]  # the only one that can score a label by its description alone
    possible, refusals = [], []
    for kernel in [options.kernel] if options.kernel else kernels:
        try:
            setup.plan(encoder, kernel)
            possible.append(kernel)
        except InputError as refusal:
            refusals.append(refusal)
    if not possible:
        raise refusals[0]
    return possible


def search(setup: Setup) -> tuple[Recipe, SearchReport | None]:
    options, sample = setup.options, setup.dataset.sample
    if not options.tuned:
        return paper_recipe(options), None
    kernels = _kernels(setup)
    spare = max(0, room(options.memory_limit) - RESERVE)
    affordable = max(300, int((spare / 2 / SEARCH_BYTES_PER_PAIR) ** 0.5))
    affordable = min(affordable, max(FEWEST_SEARCHED, spare // (SEARCH_COPIES * setup.features.row_bytes)))
    rows = np.flatnonzero(setup.split.evaluable(sample) & sample.targets.checked)
    rows = rows[lowest(scrambled(sample.positions[rows], options.seed), min(SEARCH_ROWS, affordable))]
    screen = Screen(setup, rows, setup.split.stratified_folds(sample[rows], WEIGHT_FOLDS))
    return Search(screen, kernels, setup.deadline, setup.progress).run()
