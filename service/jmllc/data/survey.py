"""The first pass over training data: count the labels, and keep a bounded sample of raw rows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from jmllc.core.arrays import is_sparse
from jmllc.core.hashing import scrambled
from jmllc.data.labelled import LabelledSource, Lines
from jmllc.data.labels.census import LabelCensus
from jmllc.data.source import Map
from jmllc.data.table import Chunk, Section

SAMPLE_ROWS = 50_000
SAMPLE_CELLS = 10_000_000


def sample_size(chunk: Chunk) -> int:
    width = len(chunk.columns) + (0 if chunk.matrix is None or is_sparse(chunk.matrix) else chunk.matrix.shape[1])
    return min(SAMPLE_ROWS, max(SAMPLE_ROWS // 10, SAMPLE_CELLS // max(1, width)))


@dataclass
class Sample:
    """The rows whose positions hash lowest, so that the samples of sections add up to that of the whole."""

    size: int
    seed: int
    pieces: dict[int, list[Lines]] = field(default_factory=dict)  # by source
    ceiling: int = 2**64 - 1

    def _below_ceiling(self, lines: Lines) -> Lines:
        return lines.where(scrambled(lines.positions, self.seed) <= self.ceiling)

    def offer(self, source: int, lines: Lines) -> None:
        if len(lines := self._below_ceiling(lines)):
            self.pieces.setdefault(source, []).append(lines)
        if sum(len(piece) for pieces in self.pieces.values() for piece in pieces) > 1.75 * self.size:
            self.drawn()

    def drawn(self) -> dict[int, Lines]:
        positions = [piece.positions for pieces in self.pieces.values() for piece in pieces]
        if sum(map(len, positions)) > self.size:
            self.ceiling = int(np.sort(scrambled(np.concatenate(positions), self.seed))[self.size - 1])
        drawn = {at: Lines.joined(list(map(self._below_ceiling, pieces))) for at, pieces in self.pieces.items()}
        self.pieces = {at: [lines] for at, lines in drawn.items() if len(lines)}
        return {at: lines for at, [lines] in self.pieces.items()}


@dataclass(frozen=True)
class Survey:
    sample: dict[int, Lines]  # by source
    censuses: list[LabelCensus]  # likewise
    file_rows: Counter[int]

    @property
    def census(self) -> LabelCensus:
        whole = LabelCensus()
        for census in self.censuses:
            whole += census
        return whole


def _survey_section(
    source: LabelledSource, size: int, seed: int, section: Section
) -> tuple[list[Lines], LabelCensus, int]:
    sample, census, count = Sample(size, seed), LabelCensus(), 0
    for lines in source.lines(section, census):
        count += len(lines)
        if source.has_features:
            sample.offer(0, source.kept(lines, census))
    return list(sample.drawn().values()), census, count


def surveyed(sources: Sequence[LabelledSource], size: int, seed: int, map: Map) -> Survey:
    sample, censuses, file_rows = Sample(size, seed), [], Counter[int]()
    for at, source in enumerate(sources):
        census, sections = LabelCensus(), source.sections
        results = map(partial(_survey_section, source, size, seed), sections)
        for section, (pieces, counted, rows) in zip(sections, results, strict=True):
            census += counted
            file_rows[section.file_number] += rows
            for lines in pieces:
                sample.offer(at, lines)
        census.check()
        censuses.append(census)
    return Survey(sample.drawn(), censuses, file_rows)
