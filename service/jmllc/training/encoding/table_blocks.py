"""Fit the encoders of numbers and categories, and find each feature's typical value."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from jmllc.core.arrays import Array, Matrix, as_dense, as_sparse, is_sparse, nonzero_counts, slices, with_entries
from jmllc.model.blocks.categories import CategoryBlock
from jmllc.model.blocks.numbers import (
    CELLS_AT_A_TIME,
    ROW_SCALES,
    GapBlock,
    NumberBlock,
    Ranks,
    Scale,
    filled,
    signed_root,
)
from jmllc.model.inputs import cells
from jmllc.model.inputs.lists import JOINER
from jmllc.model.inputs.schema import Feature, FeatureType, Rows, Schema

QUANTILES = 129
WIDEST_RANKED = 10_000  # each column's curve takes 2 kB
MOST_CATEGORIES = 2000  # of each column; rarer ones are treated as unseen
EXAMPLE_TEXT = "Write some text here"


def mostly_zero(numbers: Matrix) -> bool:
    """Decided by content, so that the same rows give the same model from a dense file and a sparse one."""
    rows, width = numbers.shape
    return bool(width >= 50 and nonzero_counts(numbers).sum() < 0.3 * rows * width)


def _entries(numbers: Matrix) -> Array:
    return np.asarray(numbers.data if is_sparse(numbers) else numbers)


def candidate_scales(rows: Rows) -> list[Scale]:
    """The scalings worth trying, without those that would repeat another."""
    numbers, entries = rows.numbers, _entries(rows.numbers)
    if not numbers.shape[1]:
        return ["none"] if rows.vectors is None else ["none", "standard", "unit"]
    if not mostly_zero(numbers):
        return (
            ["standard", "rank", "minmax", "none"]
            if numbers.shape[1] <= WIDEST_RANKED
            else ["standard", "minmax", "none"]
        )
    if (entries < 0).any():
        return ["none", "unit", "standard"]
    if np.isin(entries, (0, 1)).all():
        return ["none", "unit", "tfidf"]
    return ["none", "unit", "tfidf", "sqrt", "sqrt-tfidf", "minmax"]


def _gaps(numbers: Matrix) -> Array:
    missing = np.isnan(_entries(numbers))
    return nonzero_counts(with_entries(numbers, missing) if is_sparse(numbers) else missing)


def _medians(numbers: Matrix, columns: Array) -> Array:
    """Of the values that are not missing; 0 for the other columns."""
    medians = np.zeros(numbers.shape[1])
    columns = columns[_gaps(numbers)[columns] < numbers.shape[0]]
    step = 1 + numbers.shape[0] // 50_000
    for part in slices(len(columns), max(16, CELLS_AT_A_TIME * step // max(1, numbers.shape[0]))):
        medians[columns[part]] = np.nanmedian(as_dense(numbers[::step, columns[part]]), axis=0)
    return medians


def _by_columns(measure: Callable[[Array], Array], X: Array) -> Array:
    """A few columns at a time, since NumPy's statistics copy what they are given."""
    parts = slices(max(1, X.shape[1]), max(16, CELLS_AT_A_TIME // max(1, len(X))))
    return np.concatenate([measure(X[:, part]) for part in parts])


def variances(X: Matrix) -> Array:
    if not is_sparse(X):
        return _by_columns(lambda some: some.var(axis=0), X)
    return np.asarray(np.maximum(with_entries(X, X.data**2).mean(axis=0) - X.mean(axis=0) ** 2, 0))


def _inverse(spread: Array) -> Array:
    return np.asarray(1 / np.where(spread > 1e-100, spread, 1))


def _ranks(above_minimum: Array) -> Ranks:
    spans = 1 / _inverse(above_minimum.max(axis=0))
    levels = np.linspace(0, 1, QUANTILES)
    knots, ranks = [], []
    for column, quantiles in enumerate(np.quantile(above_minimum / spans, levels, axis=0).T):
        # Tied values share their mean rank. The last knot closes the curve of a constant column.
        values, tie = np.unique(np.append(quantiles, 1) + 2 * column, return_inverse=True)
        knots.append(values)
        ranks.append(np.bincount(tie, np.append(levels, 1 if quantiles[-1] else 0.5)) / np.bincount(tie) - 0.5)
    return Ranks(spans, np.concatenate(knots), np.concatenate(ranks))


def fit_numbers(numbers: Matrix, scale: Scale) -> NumberBlock:
    rows, width = numbers.shape
    sparse = scale != "rank" and mostly_zero(numbers)
    numbers = as_sparse(numbers) if sparse else as_dense(numbers)
    used = nonzero_counts(numbers)
    fill = _medians(numbers, np.flatnonzero(2 * used >= rows))
    X = filled(numbers, fill)
    if scale in ROW_SCALES:
        idf = 1 + np.log((1 + rows) / (1 + nonzero_counts(signed_root(X))))
        return NumberBlock(scale, sparse, fill, np.zeros(width), idf if scale.endswith("tfidf") else np.ones(width))
    if scale == "rank":
        return NumberBlock(scale, sparse, fill, X.min(axis=0), np.ones(width), _ranks(X - X.min(axis=0)))
    # Centring keeps timestamps precise. The median is a value of the column, so constant ones become exactly 0,
    # and columns that are mostly 0 stay sparse.
    block = NumberBlock(scale, sparse, fill, fill, np.ones(width))
    if scale == "none":
        return block
    X = block.encode(Rows.of_numbers(numbers))
    spread = np.sqrt(variances(X)) if scale == "standard" else as_dense(X.max(axis=0) - X.min(axis=0))
    return replace(block, factor=_inverse(spread))


def date_bounds(schema: Schema, numbers: Matrix) -> Array | None:
    """The span of each date column, to which later and earlier dates are held."""
    bounds = np.tile([[-np.inf], [np.inf]], len(schema.numeric))
    for at in schema.date_columns:
        if not np.isnan(dates := as_dense(numbers[:, [at]])).all():
            bounds[:, at] = np.nanmin(dates), np.nanmax(dates)
    return bounds if np.isfinite(bounds).any() else None


def fit_gaps(numbers: Matrix) -> GapBlock:
    columns = np.flatnonzero(_gaps(numbers))
    return GapBlock(columns, np.ones(len(columns)))


def fit_vector(rows: Rows, span: slice, scale: Scale) -> NumberBlock:
    return replace(fit_numbers(rows.vector(span.start, span.stop - span.start), scale), vector=span.start)


def _commonest(feature: Feature, values: Array) -> list[str]:
    names = (name for cell in values for name in cell.split(JOINER)) if feature.type == "set" else values
    return [name for name, _ in Counter(names).most_common(MOST_CATEGORIES)]


def fit_categories(schema: Schema, rows: Rows, kind: FeatureType = "category") -> CategoryBlock:
    columns = [at for at, feature in enumerate(schema.textual) if feature.type == kind]
    categories = [sorted(_commonest(schema.textual[at], rows.strings[:, at])) for at in columns]
    return CategoryBlock(columns, categories, np.ones(sum(map(len, categories))), sets=kind == "set")


def _middles(X: Array) -> Array:
    """Midway between the quartiles, which is unlikely to repeat a training row; flags take their commoner value."""
    X = filled(X, _medians(X, np.arange(X.shape[1])))
    low, middle, high = np.quantile(X, [0.25, 0.5, 0.75], axis=0, method="nearest")
    return np.asarray(np.where((np.round(X) == X).all(axis=0), middle, (low + high) / 2))


def _typical_numbers(numbers: Matrix) -> Array:
    if not mostly_zero(numbers):
        return _by_columns(_middles, as_dense(numbers))
    # A row of medians would be empty, so show as many of the commonest features as a usual row has.
    used = nonzero_counts(numbers)
    common = np.argsort(-used, kind="stable")[: max(1, round(used.sum() / numbers.shape[0]))]
    typical = np.zeros(numbers.shape[1])
    for column, values in zip(common, as_dense(numbers[:5000, common]).T, strict=True):
        typical[column] = np.median(present) if len(present := values[np.abs(values) > 0]) else 0
    return typical


def _as_sent(feature: Feature, value: float) -> Any:
    if feature.type == "number":
        return int(value) if value.is_integer() and abs(value) < 2**53 else float(f"{value:.6g}")
    return cells.date_text(value) if feature.type == "date" else value > 0.5


def described(schema: Schema, rows: Rows) -> Schema:
    """The schema with typical values and known categories."""
    typical = _typical_numbers(rows.numbers).tolist() if schema.numeric else []
    features = []
    for feature in schema.features:
        at = schema.places[feature.name][1]
        if feature.type == "text":
            features.append(replace(feature, typical=EXAMPLE_TEXT))
        elif feature.type in ("category", "set"):
            names = list(filter(None, _commonest(feature, rows.strings[:, at])))
            usual = names[:1] if feature.type == "set" else next(iter(names), None)
            features.append(replace(feature, typical=usual, categories=sorted(names)))
        elif feature.width:
            middle = _medians(rows.vector(at, feature.width), np.arange(feature.width))
            features.append(replace(feature, typical=[float(f"{value:.6g}") for value in middle]))
        else:
            features.append(replace(feature, typical=_as_sent(feature, typical[at])))
    return replace(schema, features=features)
