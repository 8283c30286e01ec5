"""The first pass over training data: count the labels, and keep a bounded sample of raw rows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from jmllc.core.arrays import is_sparse
from jmllc.core.hashing import scrambled
from jmllc.data.files.source import Map
from jmllc.data.formats.table import Chunk, Section
from jmllc.data.labels.census import LabelCensus
from jmllc.data.rows.labelled import LabelledSource, Lines
from jmllc.memory import WORKING_ROOM, room, shortage
from jmllc.problems import Message, without_repeats

SAMPLE_ROWS = 50_000
SAMPLE_CELLS = 10_000_000
FEWEST_SAMPLED = 200  # with fewer, a column's type and scale would be guesswork
COPIES = 4  # of a row that may be in memory at once, as cells, as typed values and encoded


def _sample_size(chunk: Chunk) -> int:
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
) -> tuple[list[Lines], LabelCensus, int, list[Message]]:
    """With the table's notes, since a worker has only a copy of the table."""
    sample, census, count = Sample(size, seed), LabelCensus(), 0
    for lines in source.lines(section, census):
        count += len(lines)
        if source.has_features:
            sample.offer(0, source.kept(lines, census))
    return list(sample.drawn().values()), census, count, section.table.notes


def surveyed(sources: Sequence[LabelledSource], first: Chunk, seed: int, map: Map, memory_limit: int | None) -> Survey:
    """The `first` rows tell how many the sample has room for."""
    row_bytes = COPIES * max(first.size_in_bytes / len(first), 8 * len(first.columns), 1)
    spare = room(memory_limit)
    affordable = int((spare - WORKING_ROOM) / row_bytes)
    size = max(1, min(_sample_size(first), affordable))
    sample, censuses, file_rows = Sample(size, seed), [], Counter[int]()
    for at, source in enumerate(sources):
        census, sections = LabelCensus(), source.sections
        results = map(partial(_survey_section, source, size, seed), sections)
        for section, (pieces, counted, rows, notes) in zip(sections, results, strict=True):
            census += counted
            section.table.notes[:] = without_repeats([*section.table.notes, *notes])
            file_rows[section.file_number] += rows
            for lines in pieces:
                sample.offer(at, lines)
        census.check()
        censuses.append(census)
    if affordable < (fewest := min(FEWEST_SAMPLED, sum(census.rows for census in censuses))):
        raise shortage(f"reading {fewest:,} rows of {sources[0].name}", fewest * row_bytes + WORKING_ROOM, spare)
    return Survey(sample.drawn(), censuses, file_rows)
