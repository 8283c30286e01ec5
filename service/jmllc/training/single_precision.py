"""Score in float32 where that changes next to nothing."""

from dataclasses import replace

import numpy as np

from jmllc.core.arrays import is_sparse, squared_norms
from jmllc.model.scorer import Scorer, Scores
from jmllc.model.single_precision import SinglePrecision
from jmllc.training.fitting import Fit

SINGLE_PRECISION_AGREEMENT = 2.5e-5


def in_single_precision(fit: Fit, scorer: Scorer) -> tuple[Scorer, SinglePrecision | None]:
    """A float32 index for sparse rows, or scorer for dense ones, if it agrees with float64 on some training rows."""
    if scorer.support is None:
        return scorer, None
    # Rounding would swamp the exponents. Differences lose far less than the squares of the other kernels do.
    farthest = (300 if scorer.kernel.name == "laplacian" else 30) * scorer.kernel.sigma
    if np.sqrt(squared_norms(scorer.support).max()) > farthest or not 1e-9 < scorer.kernel.sigma < 1e9:
        return scorer, None
    X = fit.system.X[fit.some_rows(min(400, fit.setup.probed_rows))]
    exact = scorer.score(X).values

    def agrees(found: Scores) -> bool:
        return bool(np.abs(found.values - exact).max() <= SINGLE_PRECISION_AGREEMENT)

    if is_sparse(X):
        single = replace(scorer, single_index=True)
        return single if agrees(single.score(X)) else scorer, None
    candidates = (SinglePrecision.of(scorer, coef_type) for coef_type in (np.float32, np.float64))
    return scorer, next((candidate for candidate in candidates if agrees(candidate.score(X, scorer))), None)
