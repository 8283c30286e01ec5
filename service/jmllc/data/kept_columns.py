"""Read a file's rows without their labels, for tagging, choosing or queueing, with some cells as they are written."""

import codecs
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jmllc.core.arrays import Array
from jmllc.core.targets import Targets
from jmllc.data.columns import named_columns
from jmllc.data.later_data import KnownColumns, ModelInput
from jmllc.data.statements import LabelCensus
from jmllc.data.table import Chunk, Section, Table, notes_of, sections_of
from jmllc.errors import Message, Problem, option
from jmllc.model import cells
from jmllc.model.cells import DecimalMark, attempt
from jmllc.model.results import PLAIN, Columns, CsvStyle, Piece, ResultColumns
from jmllc.model.schema import Rows

PROBED_BYTES = 2**20  # at the start of a file, to see whether it is ASCII


@dataclass(frozen=True)
class Untagged:
    """Some lines of a file. `rows`, `ids` and `known` are of those that are `filled` with data."""

    rows: Rows
    ids: list[Any] | None
    filled: Array
    kept: Sequence[Sequence[Any]]  # for each line; empty if nothing is kept
    known: Targets | None = None

    def __len__(self) -> int:
        return len(self.filled)

    def __getitem__(self, lines: slice) -> Self:
        start = int(np.count_nonzero(self.filled[: lines.start or 0]))
        part = slice(start, start + int(np.count_nonzero(self.filled[lines])))
        ids, known = self.ids and self.ids[part], self.known and self.known[part]
        return type(self)(self.rows[part], ids, self.filled[lines], self.kept[lines], known)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Return several runs of lines as one."""
        ids = [given for part in parts for given in part.ids or ()] or None
        filled = np.concatenate([part.filled for part in parts])
        kept = [row for part in parts for row in part.kept]
        known = [part.known for part in parts if part.known]
        return cls(
            Rows.joined([part.rows for part in parts]), ids, filled, kept, Targets.joined(known) if known else None
        )

    def beside(self, predicted: Columns) -> Piece:
        """Take the predictions of the filled lines, and return a result. With kept cells, empty lines stay too."""
        return Piece(predicted | {"id": self.ids or ()}, self.kept, self.filled.tolist() if self.kept else ())


class KeptInput:
    """Reads a file's rows for a model, with the cells of the columns that `keep` names as the file has them."""

    def __init__(self, source: ModelInput, keep: str | None = None, known: KnownColumns | None = None) -> None:
        if known:
            source = replace(source, unknown=[name for name in source.unknown if name not in known.reader.columns])
        self.source, self.known = source, known
        self.table = source.tables[0]
        named = named_columns(self.table, keep, "keep")
        self.names = list(dict.fromkeys(self.table.paths.get(name, name) for name in named))  # objects are kept whole

    @classmethod
    def keeping_all(cls, source: ModelInput, but: Collection[str] = ()) -> Self:
        """Return a reader that keeps every column except those in `but`."""
        reader = cls(source, "*")
        reader.names = [name for name in reader.names if name not in but]
        return reader

    @cached_property
    def headers(self) -> list[tuple[str, str]]:
        """The name and the written header of each kept column. Columns that share a header each have an entry."""
        kept = set(self.names)
        return [(name, header) for name, header in self.table.headers if name in kept]

    @property
    def notes(self) -> list[Message]:
        """The notes on how the file was read, with a hint at `keep` if it has columns that were ignored."""
        if self.names:
            return notes_of(self.source.tables)
        hint = [Problem(option("keep") + " copies columns beside the predictions.")] if self.source.unknown else []
        return [*self.source.notes, *hint]

    def columns(self, label_names: list[str], fields: tuple[str, ...]) -> ResultColumns:
        """Return the columns of a result that has the kept columns, and then these fields of the predictions."""
        with_ids = self.source.id_column not in (None, *self.names)
        return ResultColumns(label_names, fields, with_ids, [header for _, header in self.headers])

    def _untagged(self, table: Table, chunk: Chunk, census: LabelCensus | None = None) -> Untagged:
        filled = ~table.fillers(chunk)
        data = chunk if filled.all() else chunk.take(np.flatnonzero(filled))
        kept = [column for name in self.names for column in chunk.as_written(name)]
        known = self.known.read(data, census or LabelCensus()) if self.known and len(data) else None
        return Untagged(self.source.read(data), self.source.ids(data), filled, list(zip(*kept, strict=True)), known)

    def read(self, section: Section, census: LabelCensus | None = None) -> Iterator[Untagged]:
        """Yield the lines of one section, a chunk at a time. `census` counts the known tags."""
        return (self._untagged(section.table, chunk, census) for chunk in section.table.chunks(section.start))

    def __iter__(self) -> Iterator[Untagged]:
        """Read all the lines, a chunk at a time."""
        return chain.from_iterable(map(self.read, sections_of(self.source.tables)))

    def at(self, places: Array) -> Iterator[Untagged]:
        """Read only the lines at these ascending places, which count all the lines of all the files from 0."""
        start = 0
        for section in sections_of(self.source.tables):
            for chunk in section.table.chunks(section.start):
                wanted = places[(start <= places) & (places < start + len(chunk))] - start
                if len(wanted):
                    written = {name: chunk.as_written(name) for name in chunk.originals if name in self.names}
                    originals = {name: [[one[at] for at in wanted] for one in some] for name, some in written.items()}
                    yield self._untagged(section.table, replace(chunk.take(wanted), originals=originals))
                start += len(chunk)
                if start > places[-1]:
                    return

    def rows_at(self, places: Array) -> Iterator[Rows]:
        """Read only the typed rows at these ascending places."""
        return (lines.rows for lines in self.at(places))

    def with_numbers(self, piece: Piece) -> Piece:
        """Turn the kept cells that the model reads as numbers into numbers. Others, such as 007, stay text."""
        reader = self.source.reader
        numeric = {column for name, column in reader.columns.items() if reader.schema.places[name][0].type == "number"}

        names = [name for name, _ in self.headers]

        def typed(cell: Any, name: str) -> Any:
            if name not in numeric or not isinstance(cell, str) or cells.is_missing(cell):
                return cell
            number = attempt(cells.number, cell, reader.notation.decimal or ".")
            return cell if number is None else number

        return replace(piece, kept=[[*map(typed, row, names), *row[len(names) :]] for row in piece.kept])

    def style(self, label_names: list[str]) -> CsvStyle:
        """Return the style in which to write CSV, so that a file whose columns are kept comes back as it went in."""
        dialect = self.table.dialect
        if self.names and dialect.format == "xlsx":  # It came from a spreadsheet, which needs the mark to read UTF-8.
            return CsvStyle(encoding="utf-8-sig")
        if not self.names or dialect.format not in ("csv", "tsv"):
            return PLAIN
        with self.table.file.binary() as stream:
            start = stream.read(PROBED_BYTES)
        encoding = codecs.lookup(dialect.encoding or "utf-8").name.removesuffix("-sig")
        if encoding == "utf-8" and start.isascii():  # Nothing shows that its owner's program expects UTF-8.
            encoding = "ascii"
        marked = start.startswith(codecs.BOM_UTF8)
        if marked or any(name.encode(encoding, "replace").decode(encoding) != name for name in label_names):
            encoding = "utf-8-sig"
        first = next(self.table.chunks(), None)
        decimal = dialect.decimal or (first and self._decimal_mark(first))
        # Where no cell shows the mark, semicolons do: spreadsheets use them because the comma is taken.
        return CsvStyle(dialect.delimiter or ",", decimal or ("," if dialect.delimiter == ";" else "."), encoding)

    def _decimal_mark(self, chunk: Chunk) -> DecimalMark | None:
        self.source.reader.infer(chunk)
        if self.source.reader.notation.decimal:
            return self.source.reader.notation.decimal
        texts = pa.concat_arrays(list(chunk.columns.values()))
        points, commas = (
            pc.sum(pc.match_substring_regex(texts, rf"^-?\d+[{mark}](\d\d?|\d{{4,}})$")).as_py() for mark in ".,"
        )
        if points == commas:
            return None
        return "." if points > commas else ","
