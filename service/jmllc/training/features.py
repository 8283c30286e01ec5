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


# Encoders of numbers and categories, and each feature's typical value.


def mostly_zero(numbers: Matrix) -> bool:
    """Return whether `numbers` (n, d) are wide and mostly zero, and so are best treated as sparse.

    This goes by content, so that the same rows give the same model from a dense file and from a sparse one.
    """
    rows, width = numbers.shape
    return bool(width >= 50 and nonzero_counts(numbers).sum() < 0.3 * rows * width)


def _entries(numbers: Matrix) -> Array:
    return np.asarray(numbers.data if is_sparse(numbers) else numbers)


def candidate_scales(rows: Rows) -> list[Scale]:
    """Return the scalings that the search should try on these rows, without any that would repeat another."""
    numbers = rows.numbers
    if not numbers.shape[1]:
        return ["none"] if rows.vectors is None else ["none", "standard", "unit"]
    if not mostly_zero(numbers):
        if numbers.shape[1] > WIDEST_RANKED:
            return ["standard", "minmax", "none"]
        return ["standard", "rank", "minmax", "none"]
    entries = _entries(numbers)
    if (entries < 0).any():
        return ["none", "unit", "standard"]
    if np.isin(entries, (0, 1)).all():
        return ["none", "unit", "tfidf"]
    return ["none", "unit", "tfidf", "sqrt", "sqrt-tfidf", "minmax"]


def _missing_counts(numbers: Matrix) -> Array:
    missing = np.isnan(_entries(numbers))
    return nonzero_counts(with_entries(numbers, missing) if is_sparse(numbers) else missing)


def _medians(numbers: Matrix, columns: Array) -> Array:
    """Return (d,): the medians of the given `columns`, skipping missing values, and 0 for the other columns."""
    medians = np.zeros(numbers.shape[1])
    columns = columns[_missing_counts(numbers)[columns] < numbers.shape[0]]
    step = 1 + numbers.shape[0] // 50_000
    for part in slices(len(columns), max(16, ENCODED_CELLS * step // max(1, numbers.shape[0]))):
        medians[columns[part]] = np.nanmedian(as_dense(numbers[::step, columns[part]]), axis=0)
    return medians


def _by_columns(measure: Callable[[Array], Array], X: Array) -> Array:
    """Apply `measure` to a few columns of X at a time, since NumPy's statistics copy what they are given."""
    parts = slices(max(1, X.shape[1]), max(16, ENCODED_CELLS // max(1, len(X))))
    return np.concatenate([measure(X[:, part]) for part in parts])


def variances(X: Matrix) -> Array:
    """Return the variance (d,) of each column of a dense or sparse X (n, d)."""
    if not is_sparse(X):
        return _by_columns(lambda some: some.var(axis=0), X)
    return np.asarray(np.maximum(with_entries(X, X.data**2).mean(axis=0) - X.mean(axis=0) ** 2, 0))


def _inverse(spread: Array) -> Array:
    return 1 / np.where(spread > 1e-100, spread, 1)


def _ranks(above_minimum: Array) -> Ranks:
    """Return each column's quantile curve, from its values (n, d) less their minimum."""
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
    """Fit the block that fills the missing values in `numbers` (n, d) and scales the columns."""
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
    """Return the bounds (2, d) to which each date column is clipped, or None if there are no dates.

    They are the earliest and the latest date in `numbers`. The other columns get infinite bounds.
    """
    bounds = np.tile([[-np.inf], [np.inf]], len(schema.numeric))
    for at in schema.date_columns:
        dates = as_dense(numbers[:, [at]])
        if not np.isnan(dates).all():
            bounds[:, at] = np.nanmin(dates), np.nanmax(dates)
    return bounds if np.isfinite(bounds).any() else None


def _commonest(feature: Feature, values: Array) -> list[str]:
    names = (name for cell in values for name in cell.split(JOINER)) if feature.type == "set" else values
    return [name for name, _ in Counter(names).most_common(MOST_CATEGORIES)]


def fit_categories(schema: Schema, rows: Rows, kind: FeatureType = "category") -> CategoryBlock:
    """Fit the block that one-hot encodes the commonest values of each feature of this `kind`: category or set."""
    columns = [at for at, feature in enumerate(schema.textual) if feature.type == kind]
    categories = [sorted(_commonest(schema.textual[at], rows.strings[:, at])) for at in columns]
    return CategoryBlock(columns, categories, np.ones(sum(map(len, categories))), sets=kind == "set")


def _middles(X: Array) -> Array:
    """Return a typical value (d,) for each column of X.

    It is midway between the quartiles, which is unlikely to repeat a training row. Whole numbers take their median, so
    a flag takes its commoner value.
    """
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
        present = values[np.abs(values) > 0]
        typical[column] = np.median(present) if len(present) else 0
    return typical


def _as_sent(feature: Feature, value: float) -> Any:
    """Return an encoded number, date or flag as the value that a client would send."""
    if feature.type == "number":
        return int(value) if value.is_integer() and abs(value) < 2**53 else float(f"{value:.6g}")
    return cells.date_text(value) if feature.type == "date" else value > 0.5


def described(schema: Schema, rows: Rows) -> Schema:
    """Return the schema with each feature's typical value and known categories, taken from `rows`."""
    typical = _typical_numbers(rows.numbers).tolist() if schema.numeric else []

    def with_typical(feature: Feature) -> Feature:
        at = schema.places[feature.name][1]
        if feature.type == "text":
            return replace(feature, typical=EXAMPLE_TEXT)
        if feature.type in ("category", "set"):
            names = list(filter(None, _commonest(feature, rows.strings[:, at])))
            usual = names[:1] if feature.type == "set" else next(iter(names), None)
            return replace(feature, typical=usual, categories=sorted(names))
        if feature.width:
            middle = _medians(rows.vector(at, feature.width), np.arange(feature.width))
            return replace(feature, typical=[float(f"{value:.6g}") for value in middle])
        return replace(feature, typical=_as_sent(feature, typical[at]))

    return replace(schema, features=list(map(with_typical, schema.features)))


# All the blocks of features together.


class FeatureSet:
    """The encoders that some training rows allow, each fitted once however often the search asks for it.

    The features come in blocks. The table's blocks are first: numbers, missing values, categories, sets and vectors.
    The blocks of `texts` follow, and have been encoded already.
    """

    def __init__(self, schema: Schema, rows: Rows, texts: dict[str, EncodedText]) -> None:
        self.schema, self.rows, self.texts = schema, rows, texts
        with_gaps = np.flatnonzero(_missing_counts(rows.numbers))
        others: dict[str, TableBlock] = {
            "gaps": GapBlock(with_gaps, np.ones(len(with_gaps))),
            "categories": fit_categories(schema, rows),
            "sets": fit_categories(schema, rows, "set"),
        }
        self._others = {name: block for name, block in others.items() if block.width}
        self._tables: dict[Scale, tuple[list[TableBlock], list[float]]] = {}
        vectors = [f"{feature.name} (vector)" for feature, _ in schema.vectors]
        numbers = ["numbers"] if schema.numeric else []
        self.block_names = [*numbers, *self._others, *vectors, *self.texts]
        if not self.block_names:
            raise InputError("the texts have no word or piece of a word in common, so nothing can be learned.")

    def _table(self, scale: Scale) -> tuple[list[TableBlock], list[float]]:
        """Return the table's blocks under this scaling, and a weight for every block, those of texts included."""
        if scale not in self._tables:
            blocks: list[TableBlock] = []
            if self.schema.numeric:
                bounds = date_bounds(self.schema, self.rows.numbers)
                blocks.append(replace(fit_numbers(self.rows.numbers, scale), bounds=bounds))
            blocks += self._others.values()
            vectors = [
                replace(fit_numbers(self.rows.vector(span.start, span.stop - span.start), scale), vector=span.start)
                for _, span in self.schema.vectors
            ]
            weights = self._balanced(blocks, vectors) if len(self.block_names) > 1 else [1.0]
            self._tables[scale] = [*blocks, *vectors], weights
        return self._tables[scale]

    def _balanced(self, blocks: list[TableBlock], vectors: list[NumberBlock]) -> list[float]:
        """Return block weights by which a category counts as one number, and a text or vector as the whole table."""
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
        """Roughly how many bytes one encoded row takes."""
        parts = [self.rows.numbers, self.rows.vectors, *(text.rows for text in self.texts.values())]
        return 1 + sum(size_in_bytes(part) for part in parts if part is not None) // len(self.rows)

    def table_columns(self, scale: Scale) -> list[str]:
        """Return names for the table's encoded columns, which stay the same if other rows add gaps or categories."""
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
        """Return a factor for each of this table's columns, from `factors` for the named `columns` of another.

        A column that the other table lacked gets their median.
        """
        by_name = dict(zip(columns, factors, strict=True))
        usual = float(np.median(factors))
        return np.array([by_name.get(name, usual) for name in self.table_columns(scale)])

    def emphasis(self, encoding: Encoding) -> tuple[float, ...]:
        """Return the extra weight that an encoding puts on each block, in the order of `block_names`."""
        return tuple(encoding.emphasis.get(name, 1.0) for name in self.block_names)

    def encoder(self, encoding: Encoding) -> Encoder:
        """Return the encoder that a recipe's encoding describes."""
        weights = encoding.column_weights
        factors = None if weights is None else self.aligned(encoding.scale, weights.columns, weights.factors)
        return self.weighted(encoding.scale, self.emphasis(encoding), factors)

    def weighted(self, scale: Scale, emphasis: tuple[float, ...], factors: Array | None) -> Encoder:
        """Return the encoder with this scaling, `emphasis` on each block, and any `factors` on the table's columns."""
        table, weights = self._table(scale)
        if factors is not None:
            parts = np.split(factors, np.cumsum([block.width for block in table])[:-1])
            table = [replace(block, factor=block.factor * more) for block, more in zip(table, parts, strict=True)]
        blocks = [*table, *(text.block for text in self.texts.values())]
        return Encoder(blocks, (np.array(weights) * emphasis).tolist(), self.schema.text_columns)

    def encoded_table(self, encoder: Encoder, rows: Array | None = None) -> list[Matrix]:
        """Return each of the table's blocks encoded, before its weight, for the training rows at `rows` or for all."""
        some = self.rows if rows is None else self.rows[rows]
        return [block.encode(some) for block in encoder.blocks[: len(encoder.blocks) - len(self.texts)]]

    def encoded(self, encoder: Encoder, rows: Array | None = None) -> Matrix:
        """Return what `encoder` gives (n, d) for the training rows at `rows` or for all, reusing the encoded texts."""
        texts = [text.rows if rows is None else text.rows[rows] for text in self.texts.values()]
        return encoder.combine(self.encoded_table(encoder, rows) + texts)

    def text_weights(self, encoder: Encoder) -> Array:
        """Return the weight that `encoder` gives to each block of texts."""
        return np.array(encoder.weights[len(encoder.weights) - len(self.texts) :])

    def name_weights(self, encoder: Encoder, names: list[Matrix] | None = None) -> Matrix:
        """Return sparse weights (d, L) that score a row by the mean cosine between its texts and each label's name.

        The encoded `names` are needed only if the encoder's text blocks are no longer those that were fitted here.
        """
        names = [as_sparse(part) for part in names or (text.names for text in self.texts.values())]
        table = [as_sparse((names[0].shape[0], block.width)) for block in encoder.blocks[: -len(names)]]
        return encoder.combine(table + names).T.tocsr() / np.sum(self.text_weights(encoder) ** 2)
