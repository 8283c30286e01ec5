"""From typed rows to the vectors that a kernel compares."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from jmllc.core.arrays import Array, Matrix, is_sparse, stacked
from jmllc.model.blocks.sentences import SentenceEncoder
from jmllc.model.blocks.tokens import EncoderBlock
from jmllc.model.inputs.schema import Rows


class Block(Protocol):
    """Encodes one group of features."""

    @property
    def width(self) -> int: ...

    def encode(self, rows: Rows) -> Matrix: ...


@dataclass(frozen=True)
class Encoder:
    """Blocks side by side, each with a weight so that none dominates the distances."""

    blocks: list[Block]
    weights: list[float]
    html_columns: list[int] = field(default_factory=list)  # texts whose markup is not read; none before format 4

    @property
    def width(self) -> int:
        return sum(block.width for block in self.blocks)

    @property
    def sentences(self) -> SentenceEncoder | None:
        """Its blocks share one."""
        return next((block.encoder for block in self.blocks if isinstance(block, EncoderBlock)), None)

    def reading_with(self, sentences: SentenceEncoder) -> Self:
        """With another sentence encoder, which must give the same."""
        blocks = [
            replace(block, encoder=sentences) if isinstance(block, EncoderBlock) else block for block in self.blocks
        ]
        return replace(self, blocks=blocks)

    @cached_property
    def _column_weights(self) -> Array:
        return np.repeat(self.weights, [block.width for block in self.blocks])

    def combine(self, parts: list[Matrix]) -> Matrix:
        if len(parts) == 1:
            return parts[0] if self.weights[0] == 1 else parts[0] * self.weights[0]
        X = stacked(parts, 1)
        if is_sparse(X):
            X.data *= self._column_weights.take(X.indices)
        else:
            X *= self._column_weights
        return X

    def encode(self, rows: Rows) -> Matrix:
        rows = rows.without_html(self.html_columns)
        return self.combine([block.encode(rows) for block in self.blocks])
