"""The encoders that a set of training rows allows, each fitted once however often the search asks for it."""

from dataclasses import dataclass, replace

import numpy as np

from jmllc.core.arrays import Array, Matrix
from jmllc.errors import InputError
from jmllc.model.blocks.categories import CategoryBlock
from jmllc.model.blocks.encoder import Block, Encoder
from jmllc.model.blocks.numbers import GapBlock, NumberBlock, Scale
from jmllc.model.blocks.sentences import EmbeddingBlock
from jmllc.model.blocks.text import TextBlock
from jmllc.model.inputs.schema import Rows, Schema
from jmllc.training.encoding.table_blocks import date_bounds, fit_categories, fit_gaps, fit_numbers, variances
from jmllc.training.encoding.vocabulary import fetch_sentence_encoder, fit_text, weighed_by_labels

TableBlock = NumberBlock | GapBlock | CategoryBlock


@dataclass(frozen=True)
class Encoding:
    scale: Scale
    emphasis: tuple[float, ...] = ()  # on each block, beyond the weight that balances it; () is all ones
    relevance: Array | None = None  # a factor for each column of the table's blocks


class Features:
    def __init__(self, schema: Schema, rows: Rows, sentence_encoder: str | None) -> None:
        self.schema, self.rows = schema, rows
        texts = {feature.name: at for at, feature in enumerate(schema.textual) if feature.type == "text"}
        if sentence_encoder and not texts:
            raise InputError("--encoder needs a text column. Name one with --text.")
        self.texts: dict[str, Block] = {}
        if sentence_encoder:
            encoder = fetch_sentence_encoder(sentence_encoder)
            self.texts = {name: EmbeddingBlock(at, encoder.embed([""]).shape[1], encoder) for name, at in texts.items()}
        else:
            self.texts = {name: fit_text(rows.strings[:, at], at) for name, at in texts.items()}
        self.texts = {name: block for name, block in self.texts.items() if block.width}
        self._encoded_texts = [block.encode(rows) for block in self.texts.values()]
        others: dict[str, TableBlock] = {"gaps": fit_gaps(rows.numbers), "categories": fit_categories(schema, rows)}
        self._others = {name: block for name, block in others.items() if block.width}
        self._tables: dict[Scale, tuple[list[TableBlock], list[float]]] = {}
        self.block_names = [*(["numbers"] if schema.numeric else []), *self._others, *self.texts]
        if not self.block_names:
            raise InputError("the texts have no word or piece of a word in common, so nothing can be learned.")

    @property
    def has_terms(self) -> bool:
        return any(isinstance(block, TextBlock) for block in self.texts.values())

    def weigh_terms(self, teachers: Array, Y: Array) -> None:
        """Learn from the labels of the rows marked as `teachers` which terms matter."""
        for at, (name, block) in enumerate(self.texts.items()):
            assert isinstance(block, TextBlock)
            self.texts[name] = weighed_by_labels(block, self._encoded_texts[at][teachers], Y[teachers])
            self._encoded_texts[at] = self.texts[name].encode(self.rows)

    def _table(self, scale: Scale) -> tuple[list[TableBlock], list[float]]:
        """The table's blocks, and weights for all blocks: a category counts as a number, and a text as the table."""
        if scale not in self._tables:
            blocks: list[TableBlock] = []
            if self.schema.numeric:
                bounds = date_bounds(self.schema, self.rows.numbers)
                blocks.append(replace(fit_numbers(self.rows.numbers, scale), bounds=bounds))
            blocks += self._others.values()
            weights = [1.0] * len(self.block_names)
            if len(weights) > 1 and blocks:
                spreads = [variances(block.encode(self.rows[:5000])) for block in blocks]
                varying = spreads[0][spreads[0] > 0] if self.schema.numeric else np.zeros(0)
                column = float(np.median(varying)) if len(varying) else 1.0
                table = [1.0 if isinstance(block, NumberBlock) else column**0.5 for block in blocks]
                total = sum(weight**2 * spread.sum() for weight, spread in zip(table, spreads, strict=True))
                weights = table + [float(total or 1) ** 0.5] * len(self.texts)
            self._tables[scale] = blocks, weights
        return self._tables[scale]

    def table_width(self, scale: Scale) -> int:
        return sum(block.width for block in self._table(scale)[0])

    def encoder(self, encoding: Encoding) -> Encoder:
        table, weights = self._table(encoding.scale)
        if encoding.relevance is not None:
            factors = np.split(encoding.relevance, np.cumsum([block.width for block in table])[:-1])
            table = [replace(block, factor=block.factor * more) for block, more in zip(table, factors, strict=True)]
        return Encoder([*table, *self.texts.values()], (np.array(weights) * (encoding.emphasis or 1)).tolist())

    def encoded(self, encoder: Encoder, rows: Array | None = None) -> Matrix:
        """What `encoder` gives for these training rows, without encoding the texts again."""
        table = encoder.blocks[: len(encoder.blocks) - len(self.texts)]
        some = self.rows if rows is None else self.rows[rows]
        texts = self._encoded_texts if rows is None else [X[rows] for X in self._encoded_texts]
        return encoder.combine([block.encode(some) for block in table] + texts)
