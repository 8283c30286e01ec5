"""The first pass over training data: count the labels, and keep a bounded sample of raw rows."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from jmllc.core.arrays import Array, is_sparse
from jmllc.data.dataset import lowest, scrambled
from jmllc.data.labels.reader import LabelCensus, read_labels
from jmllc.data.table import Chunk, Section
from jmllc.model.inputs.reading import LabelLayout

SAMPLE_ROWS = 50_000
SAMPLE_CELLS = 10_000_000


def sample_size(chunk: Chunk) -> int:
    width = len(chunk.columns) + (0 if chunk.matrix is None or is_sparse(chunk.matrix) else chunk.matrix.shape[1])
    return min(SAMPLE_ROWS, max(SAMPLE_ROWS // 10, SAMPLE_CELLS // max(1, width)))


@dataclass
class Survey:
    """Those of sections add up to that of the whole. The sample is the rows whose positions hash lowest."""

    size: int
    seed: int
    census: LabelCensus = field(default_factory=LabelCensus)
    rows_read: int = 0
    pieces: list[tuple[Chunk, Array]] = field(default_factory=list)
    ceiling: int = 2**64 - 1

    def offer(self, chunk: Chunk, positions: Array, kept: Array) -> None:
        rows = np.flatnonzero(kept & (scrambled(positions, self.seed) <= self.ceiling))
        if len(rows):
            self.pieces.append((chunk, positions) if len(rows) == len(chunk) else (chunk.take(rows), positions[rows]))
        if sum(len(piece) for piece, _ in self.pieces) > 1.75 * self.size:
            self.sample()

    def sample(self) -> tuple[Chunk, Array]:
        chunk, positions = (
            Chunk.joined([piece for piece, _ in self.pieces]),
            np.concatenate([p for _, p in self.pieces]),
        )
        if len(chunk) > self.size:
            hashes = scrambled(positions, self.seed)
            rows = lowest(hashes, self.size)
            chunk, positions, self.ceiling = chunk.take(rows), positions[rows], int(hashes[rows].max())
        self.pieces = [(chunk, positions)]
        return chunk, positions

    def __iadd__(self, other: Self) -> Self:
        self.census += other.census
        self.rows_read += other.rows_read
        for chunk, positions in other.pieces:
            self.offer(chunk, positions, np.ones(len(chunk), bool))
        return self


def survey_section(section: Section, layout: LabelLayout, size: int, seed: int) -> Survey:
    survey = Survey(size, seed)
    for chunk, positions in section.chunks():
        survey.offer(chunk, positions, read_labels(chunk, layout, survey.census).kept)
        survey.rows_read += len(chunk)
    return survey
