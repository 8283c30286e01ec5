"""From typed rows to the vectors that a kernel compares."""

from dataclasses import dataclass
from typing import Protocol

from jmllc.core.arrays import Matrix, stacked
from jmllc.model.inputs.schema import Rows


class Block(Protocol):
    """Encodes one group of features."""

    @property
    def width(self) -> int: ...

    def encode(self, rows: Rows) -> Matrix: ...


@dataclass(frozen=True)
class Encoder:
    """Blocks side by side, each with a weight so that none drowns the others."""

    blocks: list[Block]
    weights: list[float]

    @property
    def width(self) -> int:
        return sum(block.width for block in self.blocks)

    def combine(self, parts: list[Matrix]) -> Matrix:
        return stacked([X if weight == 1 else X * weight for X, weight in zip(parts, self.weights, strict=True)], 1)

    def encode(self, rows: Rows) -> Matrix:
        return self.combine([block.encode(rows) for block in self.blocks])
