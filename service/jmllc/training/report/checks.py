"""What training can learn about a fit from its own rows: what is familiar, what is suspect, what is too easy."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from jmllc.core.arrays import Array, Matrix, is_sparse, sigmoid, slices, squared_norms
from jmllc.core.hashing import lowest, scrambled
from jmllc.core.targets import Targets
from jmllc.data.dataset import Batch, Dataset
from jmllc.data.rows.checks import leak_warning
from jmllc.model.blocks.numbers import CELLS_AT_A_TIME
from jmllc.model.inputs.schema import Rows, Schema
from jmllc.model.scorer import Familiar, Scorer, Scores
from jmllc.model.single_precision import SinglePrecision
from jmllc.problems import Message, quoted
from jmllc.training.encoding.table_blocks import fit_categories, fit_numbers
from jmllc.training.fitting import Fit

UNFAMILIAR_SHARE = 0.01
FAMILIARITY_ROWS = 1500
SINGLE_PRECISION_AGREEMENT = 2.5e-5
MOST_SUSPECTS = 1000


def _some_rows(fit: Fit, count: int) -> Array:
    return lowest(scrambled(fit.system.dataset.sample.positions, 1), count)


def familiar_region(fit: Fit, scorer: Scorer) -> Familiar | None:
    """Bounds that 99% of ordinary rows meet, judged by each training row's nearest support row outside its group."""
    if scorer.support is None:
        return None
    rows, codes = _some_rows(fit, FAMILIARITY_ROWS), fit.setup.split.groups(fit.system.dataset.sample).codes
    nearest = np.empty(len(rows))
    for part in slices(len(rows), min(2**22 // len(scorer.coef), fit.setup.probed_rows)):
        D = scorer.separations(fit.system.X[rows[part]])
        D[codes[rows[part], None] == codes[fit.system.decomposition.support_rows]] = np.inf
        nearest[part] = D.min(axis=1)
    if not np.isfinite(nearest).any():
        return None
    lengths = squared_norms(fit.system.X)
    farthest = np.quantile(nearest[np.isfinite(nearest)], 1 - UNFAMILIAR_SHARE, method="higher")
    # The margin covers rounding where rows repeat exactly. Only sparse rows are never near the origin by nature.
    shortest = np.quantile(lengths, 0.001) / 4 if is_sparse(fit.system.X) or fit.system.X.shape[1] >= 50 else 0
    return Familiar(float(farthest + 1e-5 * lengths.mean()), float(shortest))


def in_single_precision(fit: Fit, scorer: Scorer) -> tuple[Scorer, SinglePrecision | None]:
    """Float32 for sparse rows' index, or a twin for dense ones, if it agrees with float64 on some training rows."""
    if scorer.support is None:
        return scorer, None
    # Rounding would swamp the exponents. Differences lose far less than the squares of the other kernels do.
    farthest = (300 if scorer.kernel.name == "laplacian" else 30) * scorer.kernel.sigma
    if np.sqrt(squared_norms(scorer.support).max()) > farthest or not 1e-9 < scorer.kernel.sigma < 1e9:
        return scorer, None
    X = fit.system.X[_some_rows(fit, min(400, fit.setup.probed_rows))]
    exact = scorer.score(X).values

    def agrees(found: Scores) -> bool:
        return bool(np.abs(found.values - exact).max() <= SINGLE_PRECISION_AGREEMENT)

    if is_sparse(X):
        single = replace(scorer, single_index=True)
        return single if agrees(single.score(X)) else scorer, None
    twins = (SinglePrecision.of(scorer, coef_type) for coef_type in (np.float32, np.float64))
    return scorer, next((twin for twin in twins if agrees(twin.score(X, scorer))), None)


def suspects(dataset: Dataset, held: Batch, logits: Array) -> list[dict[str, Any]]:
    """The given labels that held-out probabilities contradict, the most strongly contradicted first."""
    doubt = -held.signs * logits
    rows, labels = np.nonzero(doubt > 0)
    numbers = dataset.row_numbers(held)
    return [
        {
            "row": int(numbers[rows[at]]),
            "id": None if held.ids is None else held.ids[rows[at]],
            "label": dataset.label_names[labels[at]],
            "given": int(held.Y[rows[at], labels[at]]),
            "probability": float(sigmoid(logits[rows[at], labels[at]])),
        }
        for at in np.argsort(-doubt[rows, labels], kind="stable")[:MOST_SUSPECTS]
    ]


def _all_but_equal(X: Matrix, targets: Targets) -> Array:
    """(d, L): whether a column and a label correlate beyond ±0.99, over the rows where the label is known."""
    shares, rates = targets.known / targets.known.sum(axis=0), targets.rates
    covariances = X.T @ (shares * (targets.positive - rates))
    spreads = np.sqrt(np.maximum((X * X).T @ shares - (X.T @ shares) ** 2, 0))
    return np.asarray((spreads > 0) & (np.abs(covariances) > 0.99 * spreads * np.sqrt(rates * (1 - rates))))


def _named_columns(schema: Schema, rows: Rows) -> Iterator[tuple[list[str], Matrix]]:
    """The categories and numbers as columns, a block at a time, with the feature that each column comes from."""
    for block in (fit_categories(schema, rows), fit_categories(schema, rows, "set")):
        pairs = zip(block.columns, block.categories, strict=True)
        if owners := [schema.textual[at].name for at, names in pairs for _ in names]:
            yield owners, (block.encode(rows) > 0).astype(float)
    owners = [f.name for f in schema.numeric] + [f.name for f, _ in schema.vectors for _ in range(f.width or 0)]
    numbers = rows.all_numbers
    for part in slices(len(owners), len(owners) if is_sparse(numbers) else CELLS_AT_A_TIME // len(rows)):
        yield owners[part], fit_numbers(numbers[:, part], "none").encode(Rows.of_numbers(numbers[:, part]))


def copied_labels(dataset: Dataset) -> list[Message]:
    """A warning for each feature that is all but equal to a label, as a leak would be."""
    batch = dataset.sample.sampled(5000, 0)
    usable = np.flatnonzero(np.minimum(batch.Y.sum(axis=0), batch.targets.negative.sum(axis=0)) >= 5)
    found: dict[str, str] = {}
    for names, X in _named_columns(dataset.schema, batch.rows):
        for part in slices(len(usable), 2**21 // len(names)):
            for column, label in np.argwhere(_all_but_equal(X, batch.targets.of_labels(usable[part]))):
                found.setdefault(names[column], dataset.label_names[usable[part][label]])
    return [leak_warning(name, f"copies the label {quoted(label)}") for name, label in list(found.items())[:10]]
