"""The encoders that a set of training rows allows, each fitted once however often the search asks for it."""

from dataclasses import replace

import numpy as np

from jmllc.core.arrays import Array, Matrix, as_sparse, size_in_bytes
from jmllc.errors import InputError
from jmllc.model.blocks.categories import CategoryBlock
from jmllc.model.blocks.encoder import Encoder
from jmllc.model.blocks.numbers import GapBlock, NumberBlock, Scale
from jmllc.model.inputs.schema import Rows, Schema
from jmllc.model.recipe import Encoding
from jmllc.training.encoding.encoded_text import EncodedText
from jmllc.training.encoding.table_blocks import (
    date_bounds,
    fit_categories,
    fit_gaps,
    fit_numbers,
    fit_vector,
    variances,
)

TableBlock = NumberBlock | GapBlock | CategoryBlock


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
