"""Which rows, once labelled, would most reduce a kernel model's uncertainty about all the others."""

import numpy as np

from jmllc.core.arrays import Array

NOISE = 0.3  # the labels' variance, as a share of the prior's


def label_doubt(probabilities: Array, rates: Array) -> Array:
    """For each row, its labels' variances, each over the label's rate so that rare labels count as much as common."""
    return np.asarray(probabilities * (1 - probabilities) @ (1 / rates))


def _posterior(K: Array, count: int) -> Array:
    """The covariance of the first `count` rows once the rest are labelled. K is overwritten."""
    means = K[:, :count].mean(axis=1)  # the bias accounts for what all rows share
    K -= means
    K -= (means - means[:count].mean())[:, None]
    K /= max(float(K.diagonal()[:count].mean()), 1e-100)
    C, across = K[:count, :count], K[count:, :count]
    if len(across):
        C -= across.T @ np.linalg.solve(K[count:, count:] + NOISE * np.eye(len(across)), across)
    return C


def most_informative(K: Array, weights: Array, wanted: int, kinds: Array | None = None) -> Array:
    """Greedily, the candidates that most reduce the weighted sum of all the candidates' posterior variances.

    A chosen row lowers the variance of those that resemble it, so the next one is unlike it.

    Args:
        K: The kernel among the candidates and then the rows that are already labelled. It is overwritten.
        weights: How much each candidate's variance matters.
        wanted: How many to choose.
        kinds: A number for each candidate. No kind is chosen again while another has been chosen less often.
    """
    C = _posterior(K, len(weights))
    variances, gains = C.diagonal().copy(), np.einsum("ij,ij,j->i", C, C, weights)
    # The covariance is now C − UᵀU, which is never formed.
    U, chosen = np.zeros((min(wanted, len(C)), len(C))), np.zeros(min(wanted, len(C)), int)
    turns = np.zeros(len(C))  # how often each candidate's kind has been chosen
    for step in range(len(U)):
        chosen[step] = best = np.where(turns == turns.min(), gains / (variances + NOISE), -np.inf).argmax()
        if kinds is not None:
            turns[kinds == kinds[best]] += 1
        turns[best] = np.inf
        u = (C[best] - U[:step, best] @ U[:step]) / np.sqrt(variances[best] + NOISE)
        weighted = weights * u
        gains += u * (u * (u @ weighted) - 2 * (C @ weighted - (U[:step] @ weighted) @ U[:step]))
        variances -= u * u
        U[step] = u
    return chosen
