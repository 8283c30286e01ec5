"""A file of labelled rows, and the first pass over it, which counts the labels and keeps a sample."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np

from jmllc.core.arrays import Array, among, scrambled
from jmllc.data.columns import string_column
from jmllc.data.files import File, Map
from jmllc.data.formats import open_table
from jmllc.data.label_cells import LabelValues
from jmllc.data.label_readers import LabelReader, holds_flags
from jmllc.data.read_options import USUAL_COLUMN, download_columns, is_suggestion
from jmllc.data.statements import LabelCensus, Statements
from jmllc.data.table import Chunk, Purpose, Section, Table, sections_of
from jmllc.errors import InputError, Message, NoTagsError, without_repeats
from jmllc.model.predictor import Model
from jmllc.model.reading import Dialect, Repeated
from jmllc.resources import WORKING_ROOM, room, shortage

SAMPLE_ROWS = 50_000
SAMPLE_CELLS = 10_000_000
FEWEST_SAMPLED = 200  # with fewer, a column's type and scale would be guesswork
COPIES = 4  # of a row that may be in memory at once, as cells, as typed values and encoded


# One file or folder of labelled rows, among the several that may make a data set.


@dataclass(frozen=True)
class Lines:
    """Some lines of a labelled file: their cells, their positions, and what each says of the labels."""

    chunk: Chunk
    positions: Array
    said: Statements

    def __len__(self) -> int:
        return len(self.positions)

    def where(self, marked: Array) -> Self:
        """Return the lines that a boolean array marks."""
        if marked.all():
            return self
        rows = np.flatnonzero(marked)
        return type(self)(self.chunk.take(rows), self.positions[rows], self.said.take(rows))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Return several runs of lines as one."""
        if len(parts) == 1:
            return parts[0]
        chunk = Chunk.joined([part.chunk for part in parts])
        said = Statements.joined([part.said for part in parts])
        return cls(chunk, np.concatenate([part.positions for part in parts]), said)


@dataclass(frozen=True)
class Merged:
    """The rows that are each made of several lines. Positions are sorted."""

    lines: Array
    hosts: Array  # the line whose features each row takes
    said: Statements

    def applied(self, lines: Lines) -> Lines:
        """Return these lines with each merged row's host standing for all of its lines."""
        lines = lines.where(among(lines.positions, self.hosts) | ~among(lines.positions, self.lines))
        hosting = among(lines.positions, self.hosts)
        merged = self.said.take(np.searchsorted(self.hosts, lines.positions[hosting]))
        return replace(lines, said=lines.said.replacing(hosting, merged))


@dataclass(frozen=True)
class LabelledSource:
    """One file or folder of labelled rows, with the reader of its labels and how its lines make rows."""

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
        """The name of its first file."""
        return self.tables[0].file.name

    @property
    def sections(self) -> list[Section]:
        """The runs of its rows that can be read on their own."""
        return sections_of(self.tables, self.first_number)

    def chunks(self, section: Section | None = None) -> Iterator[tuple[Chunk, Array]]:
        """Yield the chunks of one section, or else of all, with the positions of their lines."""
        for one in [section] if section else self.sections:
            yield from one.chunks()

    def lines(self, census: LabelCensus, section: Section | None = None) -> Iterator[Lines]:
        """Yield the lines of one section, or else of all, as the file has them. Count what is read in `census`."""
        for chunk, positions in self.chunks(section):
            if self.unmentioned_have_none:
                yield Lines(chunk, positions, Statements.silent(len(chunk), listed=True))
            else:
                yield Lines(chunk, positions, self.reader.read(chunk, census))

    def kept(self, lines: Lines, census: LabelCensus) -> Lines:
        """Return the rows of these lines that are to be learned from or judged by, and count them in `census`."""
        lines = self.merged.applied(lines) if self.merged else lines
        said = lines.said
        # A row of label columns that are all unknown is still a row of the table.
        stays = bool(self.reader.flags) and self.reader.layout.blank != "drop" and not self.drops_unlabelled
        kept = said.informative | (stays and self.repeated != "vote" and not self.reader.is_to_fill_in)
        unlabelled = (
            said.informative & (said.tag_counts == 0) & (said.listed | (self.complete & said.checked.all(axis=1)))
        )
        if self.reader.is_to_fill_in:
            unlabelled[:] = False  # A person has said that these have none.
            census.unanswered += int(np.sum(~kept))
        else:
            census.unchecked += int(np.sum(~kept))
        census.unlabelled += int(unlabelled.sum())
        lines = lines.where(kept & ~unlabelled if self.drops_unlabelled else kept)
        census.count(lines.said)
        return lines

    def rows(self, census: LabelCensus, section: Section | None = None) -> Iterator[Lines]:
        """Yield the rows of one section, or else of all, that are to be learned from or judged by."""
        return filter(len, (self.kept(lines, census) for lines in self.lines(census, section)))


def labels_apart(sources: Sequence[LabelledSource], censuses: Sequence[LabelCensus], flagged: list[str]) -> list[str]:
    """Return the labels that a list leaves unknown: those with a column of their own, unless a list names them too.

    Lists that correct a first file of label columns do set all of those.
    """
    first = next(source for source in sources if source.reader.columns)
    listed = {
        name for source, seen in zip(sources, censuses, strict=True) for name in seen.in_lists if not source.reader.asks
    }
    if not first.reader.lists:
        listed.update(first.reader.flag_names)
    return [name for name in flagged if name not in listed]


# The first pass over training data: count the labels, and keep a bounded sample of raw rows.


@dataclass
class Sample:
    """Keeps the rows whose positions hash lowest, so that the samples of sections add up to that of the whole."""

    size: int
    seed: int
    pieces: dict[int, list[Lines]] = field(default_factory=dict)  # by source
    ceiling: int = 2**64 - 1

    def _below_ceiling(self, lines: Lines) -> Lines:
        return lines.where(scrambled(lines.positions, self.seed) <= self.ceiling)

    def offer(self, source: int, lines: Lines) -> None:
        """Keep those of a source's lines that may belong to the sample."""
        if len(lines := self._below_ceiling(lines)):
            self.pieces.setdefault(source, []).append(lines)
        if sum(len(piece) for pieces in self.pieces.values() for piece in pieces) > 1.75 * self.size:
            self.drawn()

    def drawn(self) -> dict[int, Lines]:
        """Cut the sample down to its size, and return its lines by source."""
        positions = [piece.positions for pieces in self.pieces.values() for piece in pieces]
        if sum(map(len, positions)) > self.size:
            self.ceiling = int(np.sort(scrambled(np.concatenate(positions), self.seed))[self.size - 1])
        drawn = {at: Lines.joined(list(map(self._below_ceiling, pieces))) for at, pieces in self.pieces.items()}
        self.pieces = {at: [lines] for at, lines in drawn.items() if len(lines)}
        return {at: lines for at, [lines] in self.pieces.items()}


@dataclass(frozen=True)
class Survey:
    """What the first pass over the files found."""

    sample: dict[int, Lines]  # by source
    censuses: list[LabelCensus]  # likewise
    file_rows: Counter[int]
    census: LabelCensus  # of all the sources together


def _survey_section(
    source: LabelledSource, size: int, seed: int, section: Section
) -> tuple[list[Lines], LabelCensus, int, list[Message]]:
    """Return a section's sample, counts and lines, and its table's notes, since a worker has only a copy."""
    sample = Sample(size, seed)
    census = LabelCensus()
    count = 0
    for lines in source.lines(census, section):
        count += len(lines)
        if source.has_features:
            sample.offer(0, source.kept(lines, census))
    return list(sample.drawn().values()), census, count, section.table.notes


def surveyed(sources: Sequence[LabelledSource], first: Chunk, seed: int, map: Map, memory_limit: int | None) -> Survey:
    """Count the labels of all the sources, and draw a sample. The `first` rows tell how many it has room for."""
    row_bytes = COPIES * max(first.size_in_bytes / len(first), 8 * len(first.columns), 1)
    spare = room(memory_limit)
    affordable = int((spare - WORKING_ROOM) / row_bytes)
    width = len(first.columns) + (first.matrix.shape[1] if isinstance(first.matrix, np.ndarray) else 0)
    wanted = max(SAMPLE_ROWS // 10, SAMPLE_CELLS // max(1, width))
    size = max(1, min(SAMPLE_ROWS, wanted, affordable))
    sample = Sample(size, seed)
    censuses = []
    whole = LabelCensus()
    file_rows = Counter[int]()
    for at, source in enumerate(sources):
        census = LabelCensus()
        sections = source.sections
        results = map(partial(_survey_section, source, size, seed), sections)
        for section, (pieces, counted, rows, notes) in zip(sections, results, strict=True):
            census += counted
            section.table.notes[:] = without_repeats([*section.table.notes, *notes])
            file_rows[section.file_number] += rows
            for lines in pieces:
                sample.offer(at, lines)
        census.check()
        if census.unanswered and not census.rows:  # The sheet or the download was probably not saved.
            raise NoTagsError(f"no row of {source.name} has been tagged yet.", "fill in its label column first")
        censuses.append(census)
        whole += census
    fewest = min(FEWEST_SAMPLED, whole.rows)
    if affordable < fewest:
        raise shortage(f"reading {fewest:,} rows of {sources[0].name}", fewest * row_bytes + WORKING_ROOM, spare)
    return Survey(sample.drawn(), censuses, file_rows, whole)


# A sheet from `jmllc next`, once it is filled in, as a training file.


def opened_sheet(file: File, given: Dialect) -> Table | None:
    """Open a file if it is a sheet from `jmllc next`, which has a header whatever the options say of other files."""
    if given.no_header or given.header_row:
        with suppress(InputError):
            table = open_table(file, replace(given, no_header=None, header_row=1), Purpose())
            return table if table.added else None
    return None


def sheet_label_columns(table: Table, chunk: Chunk, values: LabelValues) -> list[str]:
    """Return a sheet's label columns: those after the suggestions, unless someone has added others there."""
    places = [at for at, name in enumerate(table.names) if is_suggestion(name)]
    columns = table.names[places[-1] + 1 :] if places else []
    filled = [name for name in columns if (string_column(chunk, name) != "").any()]
    return columns if len(columns) == 1 or all(holds_flags(chunk, name, values) for name in filled) else []


def chosen_rows(sample: Iterable[Lines], size: int) -> int:
    """Estimate how many of `size` rows jmllc chose: those of the queue's download, and those of a sheet.

    A sheet's rows have a suggestion, except in a first batch.
    """
    chunks = [lines.chunk for lines in sample]
    count = 0
    for chunk in chunks:
        if download_columns(chunk.columns):
            count += len(chunk)
            continue
        for name in filter(is_suggestion, chunk.columns):
            count += int(np.sum(string_column(chunk, name) != "")) or len(chunk)
    return round(count * size / sum(map(len, chunks)))


def columns_to_fill_in(model: Model | None, given: str | None = None) -> list[str]:
    """Return the names of a new sheet's label columns, which are those that training will look for."""
    if given or not model or not model.reading.labels.columns:
        return [given or USUAL_COLUMN]
    layout = model.reading.labels
    return [layout.list_columns[0], *layout.flags] if layout.lists else model.label_names
