"""Column weights in the search and in a recipe, and the correction for the optimism that they cause on the card."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from jmllc.core.arrays import Array, as_dense
from jmllc.core.hashing import lowest, scrambled
from jmllc.data.dataset import Batch
from jmllc.model.blocks.numbers import Scale
from jmllc.model.inputs.identity import content_keys
from jmllc.model.recipe import ColumnWeights, Recipe
from jmllc.training.encoding.feature_set import FeatureSet
from jmllc.training.setup import Setup
from jmllc.training.tuning.likelihood import likelihood_factors
from jmllc.training.tuning.relevance import relevance_factors
from jmllc.training.tuning.screening import SEARCH_ROWS, WEIGHT_FOLDS, Candidate, Screen, Weighting

LIKELIHOOD_POWERS = (0.6, 1.0)


def another_round(screen: Screen, candidate: Candidate) -> Weighting:
    """The candidate's weights, times those that a pilot model with them suggests."""
    width = len(screen.features.table_columns(candidate.scale))

    def factors(without_fold: int | None) -> Array:
        before = candidate.weighting.factors(without_fold) if candidate.weighting else np.ones(width)
        X, seen = (
            screen.encoded(candidate.scale, candidate.emphasis, before)[0],
            np.flatnonzero(screen.folds != without_fold),
        )
        return np.asarray(before * relevance_factors(X[seen], screen.Y[seen], width))

    return Weighting("relevance", candidate.rounds + 1, cache(factors))


def likelihood_weightings(screen: Screen, candidate: Candidate) -> list[Weighting]:
    """The weights that maximise the marginal likelihood: drawn some way back towards equal ones, and in full."""
    X = screen.encoded(candidate.scale, candidate.emphasis, None)[0]

    @cache
    def factors(without_fold: int | None) -> Array:
        seen = screen.folds != without_fold
        return likelihood_factors(as_dense(X)[seen], screen.Y[seen], screen.options.seed)

    def tempered(power: float) -> Weighting:
        return Weighting("likelihood", 1, lambda without_fold: factors(without_fold) ** power)

    return [tempered(power) for power in LIKELIHOOD_POWERS]


def _short_keys(batch: Batch) -> Array:
    return (content_keys(batch.rows) >> np.uint64(24)).astype(np.int64)


def saved_weights(screen: Screen, candidate: Candidate) -> ColumnWeights | None:
    if not (weighting := candidate.weighting):
        return None
    keys, folds = _short_keys(screen.batch), range(WEIGHT_FOLDS)
    return ColumnWeights(
        columns=screen.features.table_columns(candidate.scale),
        factors=weighting.factors(None).tolist(),
        blind_factors=[weighting.factors(fold).tolist() for fold in folds],
        folds=[np.unique(keys[screen.folds == fold]).tolist() for fold in folds],
    )


def given_weighting(features: FeatureSet, scale: Scale, weights: ColumnWeights) -> Weighting:
    def factors(without_fold: int | None) -> Array:
        saved = weights.factors if without_fold is None else weights.blind_factors[without_fold]
        return features.aligned(scale, weights.columns, saved)

    return Weighting("given", 1, factors)


@dataclass(frozen=True)
class Optimism:
    """By how much column weights raise the held-out scores of the rows that they were learned from."""

    positions: Array
    excess: Array  # (rows, L)

    def corrected(self, scores: Array, held: Batch) -> Array:
        _, here, there = np.intersect1d(held.positions, self.positions, assume_unique=True, return_indices=True)
        scores = scores.copy()
        scores[here] -= self.excess[there]
        return scores


def learning_folds(batch: Batch, weights: ColumnWeights | None) -> Array:
    """For each row that the weights were learned from, its fold. The others get -1."""
    fold_of = np.full(len(batch), -1)
    if weights:
        keys = _short_keys(batch)
        for fold, members in enumerate(weights.folds):
            fold_of[np.isin(keys, members)] = fold
    return fold_of


def optimism_of(setup: Setup, recipe: Recipe) -> Optimism | None:
    """The screen's scores with the recipe's weights, less those with weights learned without each row."""
    encoding, sample = recipe.encoding, setup.dataset.sample
    fold_of = learning_folds(sample, encoding.column_weights)
    rows = np.flatnonzero(fold_of >= 0)
    rows = rows[lowest(scrambled(sample.positions[rows], setup.options.seed), SEARCH_ROWS)]
    if len(rows) < 2:
        return None
    assert encoding.column_weights
    assert recipe.sigma
    assert recipe.penalties
    # Out-of-fold weights have another scale, which a fixed σ could not follow.
    screen = Screen(replace(setup, options=replace(setup.options, sigma=None)), rows, fold_of[rows])
    weighting = given_weighting(setup.features, encoding.scale, encoding.column_weights)
    unit = Candidate(encoding.scale, recipe.kernel, 1.0, 1.0, setup.features.emphasis(encoding), weighting)
    sigma, ridge = screen.absolute(unit, screen.geometry(unit))
    candidate = replace(
        unit, width=recipe.sigma / sigma, ridge=recipe.penalties.ridge / ridge, name_strength=recipe.name_strength
    )
    seen, out_of_fold = screen.scores(candidate), screen.cross_fitted_scores(candidate)
    return None if seen is None or out_of_fold is None else Optimism(screen.batch.positions, seen - out_of_fold)
