"""One file or folder of labelled rows, among the several that may make a data set."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from jmllc.core.arrays import Array
from jmllc.data.formats.table import Chunk, Section, Table, sections_of
from jmllc.data.labels.census import LabelCensus
from jmllc.data.labels.reader import LabelReader
from jmllc.data.labels.statements import Statements
from jmllc.model.inputs.reading import Repeated


@dataclass(frozen=True)
class Lines:
    chunk: Chunk
    positions: Array
    said: Statements

    def __len__(self) -> int:
        return len(self.positions)

    def where(self, marked: Array) -> Self:
        if marked.all():
            return self
        rows = np.flatnonzero(marked)
        return type(self)(self.chunk.take(rows), self.positions[rows], self.said.take(rows))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        chunk, said = Chunk.joined([part.chunk for part in parts]), Statements.joined([part.said for part in parts])
        return cls(chunk, np.concatenate([part.positions for part in parts]), said)


def among(positions: Array, ordered: Array) -> Array:
    """As `np.isin`, without a pass over all that is `ordered`."""
    return np.asarray(np.searchsorted(ordered, positions, "right") > np.searchsorted(ordered, positions))


@dataclass(frozen=True)
class Merged:
    """The rows that several lines make. Positions are sorted."""

    lines: Array
    hosts: Array  # the line whose features each row takes
    said: Statements

    def applied(self, lines: Lines) -> Lines:
        lines = lines.where(among(lines.positions, self.hosts) | ~among(lines.positions, self.lines))
        hosting = np.flatnonzero(among(lines.positions, self.hosts))
        rows = np.arange(len(lines))
        rows[hosting] = len(lines) + np.arange(len(hosting))
        merged = self.said.take(np.searchsorted(self.hosts, lines.positions[hosting]))
        return replace(lines, said=Statements.joined([lines.said, merged]).take(rows))


@dataclass(frozen=True)
class LabelledSource:
    tables: list[Table]
    reader: LabelReader
    first_number: int = 0  # of its files, among those of all the sources
    columns: dict[str, str] = field(default_factory=dict)  # its own name for each column of the first source
    id_column: str | None = None
    repeated: Repeated | None = None
    has_features: bool = True  # if not, it only labels the rows of other sources
    drops_unlabelled: bool = False
    complete: bool = True  # whether it sets every label
    unmentioned_have_none: bool = False  # whether a row that no file of labels mentions has no labels
    merged: Merged | None = None

    @property
    def name(self) -> str:
        return self.tables[0].file.name

    @property
    def sections(self) -> list[Section]:
        return sections_of(self.tables, self.first_number)

    def lines(self, section: Section, census: LabelCensus) -> Iterator[Lines]:
        """As the file has them."""
        for chunk, positions in section.chunks():
            if self.unmentioned_have_none:
                yield Lines(chunk, positions, Statements.silent(len(chunk), listed=True))
            else:
                yield Lines(chunk, positions, self.reader.read(chunk, census))

    def kept(self, lines: Lines, census: LabelCensus) -> Lines:
        """The rows to learn from or to judge by."""
        lines = self.merged.applied(lines) if self.merged else lines
        said = lines.said
        # A row of label columns that are all unknown is still a row of the table.
        stays = bool(self.reader.flags) and self.reader.layout.blank != "drop" and not self.drops_unlabelled
        kept = said.informative | (stays and self.repeated != "vote" and not self.reader.is_to_fill_in)
        unlabelled = said.informative & ~said.tagged & (said.listed | (self.complete & said.checked.all(axis=1)))
        if self.reader.is_to_fill_in:
            unlabelled[:] = False  # A person has said that these have none.
            census.unanswered += int(np.sum(~kept))
        else:
            census.unchecked += int(np.sum(~kept))
        census.unlabelled += int(unlabelled.sum())
        lines = lines.where(kept & ~unlabelled if self.drops_unlabelled else kept)
        census.count(lines.said)
        return lines

    def rows(self, section: Section, census: LabelCensus) -> Iterator[Lines]:
        return filter(len, (self.kept(lines, census) for lines in self.lines(section, census)))


def labels_apart(sources: Sequence[LabelledSource], censuses: Sequence[LabelCensus], flagged: list[str]) -> list[str]:
    """The labels that a list leaves unknown: those with a column of their own, unless some list names them too.

    Lists that correct a first file of label columns do set all of those.
    """
    first = next(source for source in sources if source.reader.columns)
    listed = {
        name for source, seen in zip(sources, censuses, strict=True) for name in seen.in_lists if not source.reader.asks
    }
    if not first.reader.lists:
        listed.update(first.reader.flag_names)
    return [name for name in flagged if name not in listed]
