"""One group of a text column's features, with the training rows and the labels' names encoded once."""

from dataclasses import dataclass
from typing import Self

from jmllc.core.arrays import Matrix
from jmllc.model.blocks.encoder import Block
from jmllc.model.inputs.schema import Rows


@dataclass(frozen=True)
class EncodedText:
    block: Block
    rows: Matrix
    names: Matrix  # (L, width), each label's name or description as if it were the text

    @classmethod
    def of(cls, block: Block, rows: Rows, names: Rows) -> Self:
        return cls(block, block.encode(rows), block.encode(names))
