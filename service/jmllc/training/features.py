"""Fit the encoders of numbers and categories, and weigh all the groups of features against each other."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from jmllc.core.arrays import (
    Array,
    Matrix,
    as_dense,
    as_sparse,
    is_sparse,
    nonzero_counts,
    size_in_bytes,
    slices,
    with_entries,
)
from jmllc.errors import InputError
from jmllc.model import cells
from jmllc.model.card import Encoding
from jmllc.model.cells import JOINER
from jmllc.model.encoding import (
    ENCODED_CELLS,
    ROW_SCALES,
    CategoryBlock,
    Encoder,
    GapBlock,
    NumberBlock,
    Ranks,
    Scale,
    filled,
    signed_root,
)
from jmllc.model.schema import Feature, FeatureType, Rows, Schema
from jmllc.training.text_features import EncodedText

QUANTILES = 129
WIDEST_RANKED = 10_000  # each column's curve takes 2 kB
MOST_CATEGORIES = 2000  # of each column; rarer ones are treated as unseen
EXAMPLE_TEXT = "Write some text here"

TableBlock = NumberBlock | GapBlock | CategoryBlock


# Fit the encoders of numbers and categories, and find each feature's typical value.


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
    for part in slices(len(columns), max(16, ENCODED_CELLS * step // max(1, numbers.shape[0]))):
        medians[columns[part]] = np.nanmedian(as_dense(numbers[::step, columns[part]]), axis=0)
    return medians


def _by_columns(measure: Callable[[Array], Array], X: Array) -> Array:
    """A few columns at a time, since NumPy's statistics copy what they are given."""
    parts = slices(max(1, X.shape[1]), max(16, ENCODED_CELLS // max(1, len(X))))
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


# The encoders that a set of training rows allows, each fitted once however often the search asks for it.


class FeatureSet:
    def __init__(self, schema: Schema, rows: Rows, texts: dict[str, EncodedText]) -> None:
        self.schema, self.rows, self.texts = schema, rows, texts
        others: dict[str, TableBlock] = {
            "gaps": fit_gaps(rows.numbers),
            "categories": fit_categories(schema, rows),
            "sets": fit_categories(schema, rows, "set"),
        }
        self._others = {name: block for name, block in others.items() if block.width}
        self._tables: dict[Scale, tuple[list[TableBlock], list[float]]] = {}
        vectors = [f"{feature.name} (vector)" for feature, _ in schema.vectors]
        self.block_names = [*(["numbers"] if schema.numeric else []), *self._others, *vectors, *self.texts]
        if not self.block_names:
            raise InputError("the texts have no word or piece of a word in common, so nothing can be learned.")

    def _table(self, scale: Scale) -> tuple[list[TableBlock], list[float]]:
        """The blocks that are not texts, and weights for all blocks."""
        if scale not in self._tables:
            blocks: list[TableBlock] = []
            if self.schema.numeric:
                bounds = date_bounds(self.schema, self.rows.numbers)
                blocks.append(replace(fit_numbers(self.rows.numbers, scale), bounds=bounds))
            blocks += self._others.values()
            vectors = [fit_vector(self.rows, span, scale) for _, span in self.schema.vectors]
            weights = self._balanced(blocks, vectors) if len(self.block_names) > 1 else [1.0]
            self._tables[scale] = [*blocks, *vectors], weights
        return self._tables[scale]

    def _balanced(self, blocks: list[TableBlock], vectors: list[NumberBlock]) -> list[float]:
        """A category counts as a number, and a text or a vector as the whole table."""
        some = self.rows[:5000]
        spreads = [variances(block.encode(some)) for block in blocks]
        varying = spreads[0][spreads[0] > 0] if self.schema.numeric else np.zeros(0)
        column = float(np.median(varying)) if len(varying) else 1.0
        table = [1.0 if isinstance(block, NumberBlock) else column**0.5 for block in blocks]
        total = float(sum(weight**2 * spread.sum() for weight, spread in zip(table, spreads, strict=True))) or 1.0
        wholes = [float(variances(block.encode(some)).sum()) or 1.0 for block in vectors] + [1.0] * len(self.texts)
        return table + [(total / spread) ** 0.5 for spread in wholes]

    @property
    def row_bytes(self) -> int:
        """Roughly what a row takes, encoded."""
        parts = [self.rows.numbers, self.rows.vectors, *(text.rows for text in self.texts.values())]
        return 1 + sum(size_in_bytes(part) for part in parts if part is not None) // len(self.rows)

    def table_columns(self, scale: Scale) -> list[str]:
        """Names for the table's encoded columns, which hold when other rows bring other gaps or categories."""
        names = []
        for block in self._table(scale)[0]:
            if isinstance(block, CategoryBlock):
                pairs = zip(block.columns, block.categories, strict=True)
                names += [f"category {column}: {name}" for column, categories in pairs for name in categories]
            elif isinstance(block, GapBlock):
                names += [f"gap {column}" for column in block.columns]
            elif block.vector is None:
                names += [f"number {column}" for column in range(block.width)]
            else:
                names += [f"vector {block.vector + column}" for column in range(block.width)]
        return names

    def aligned(self, scale: Scale, columns: list[str], factors: list[float]) -> Array:
        """Factors for `columns` as factors for this table's. One that is new gets their median."""
        by_name, usual = dict(zip(columns, factors, strict=True)), float(np.median(factors))
        return np.array([by_name.get(name, usual) for name in self.table_columns(scale)])

    def emphasis(self, encoding: Encoding) -> tuple[float, ...]:
        return tuple(encoding.emphasis.get(name, 1.0) for name in self.block_names)

    def encoder(self, encoding: Encoding) -> Encoder:
        weights = encoding.column_weights
        factors = None if weights is None else self.aligned(encoding.scale, weights.columns, weights.factors)
        return self.weighted(encoding.scale, self.emphasis(encoding), factors)

    def weighted(self, scale: Scale, emphasis: tuple[float, ...], factors: Array | None) -> Encoder:
        """With `emphasis` on each block, and `factors` on each column of the table."""
        table, weights = self._table(scale)
        if factors is not None:
            parts = np.split(factors, np.cumsum([block.width for block in table])[:-1])
            table = [replace(block, factor=block.factor * more) for block, more in zip(table, parts, strict=True)]
        blocks = [*table, *(text.block for text in self.texts.values())]
        return Encoder(blocks, (np.array(weights) * emphasis).tolist(), self.schema.text_columns)

    def encoded_table(self, encoder: Encoder, rows: Array | None = None) -> list[Matrix]:
        some = self.rows if rows is None else self.rows[rows]
        return [block.encode(some) for block in encoder.blocks[: len(encoder.blocks) - len(self.texts)]]

    def encoded(self, encoder: Encoder, rows: Array | None = None) -> Matrix:
        """What `encoder` gives for these training rows, without encoding the texts again."""
        texts = [text.rows if rows is None else text.rows[rows] for text in self.texts.values()]
        return encoder.combine(self.encoded_table(encoder, rows) + texts)

    def text_weights(self, encoder: Encoder) -> Array:
        return np.array(encoder.weights[len(encoder.weights) - len(self.texts) :])

    def name_weights(self, encoder: Encoder, names: list[Matrix] | None = None) -> Matrix:
        """Sparse weights (d, L) that score a row by the mean cosine between its texts and each label's name.

        `names` are needed only if the encoder's text blocks are no longer those that were fitted here.
        """
        names = [as_sparse(part) for part in names or (text.names for text in self.texts.values())]
        table = [as_sparse((names[0].shape[0], block.width)) for block in encoder.blocks[: -len(names)]]
        return encoder.combine(table + names).T.tocsr() / np.sum(self.text_weights(encoder) ** 2)
