"""The rows of a file that is being tagged, with the cells that `keep` copies through."""

import codecs
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jmllc.core.arrays import Array
from jmllc.core.targets import Targets
from jmllc.data.columns import attempt, named_columns
from jmllc.data.later_data import KnownColumns, ModelInput
from jmllc.data.statements import LabelCensus
from jmllc.data.table import Chunk, Section, notes_of
from jmllc.errors import Message, Problem, option
from jmllc.model import cells
from jmllc.model.cells import DecimalMark
from jmllc.model.results import PLAIN, CsvStyle, Piece, Record, ResultColumns
from jmllc.model.schema import Rows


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
        ids = [given for part in parts for given in part.ids or ()] or None
        filled, kept = np.concatenate([part.filled for part in parts]), [row for part in parts for row in part.kept]
        known = [part.known for part in parts if part.known]
        return cls(
            Rows.joined([part.rows for part in parts]), ids, filled, kept, Targets.joined(known) if known else None
        )

    def beside(self, records: Iterable[Record]) -> Piece:
        """With kept cells, every line has its row in the result. Takes a record for each filled line."""
        if not self.kept:
            return Piece(list(records))
        remaining = iter(records)
        return Piece([next(remaining) if filled else None for filled in self.filled], self.kept)


class KeptInput:
    """`keep` is a comma-separated list of names or globs, or None to copy nothing."""

    def __init__(self, source: ModelInput, keep: str | None, known: KnownColumns | None = None) -> None:
        if known:
            source = replace(source, unknown=[name for name in source.unknown if name not in known.reader.columns])
        self.source, self.table, self.known = source, source.tables[0], known
        named = named_columns(self.table, keep, "keep")
        self.names = list(dict.fromkeys(self.table.paths.get(name, name) for name in named))  # objects are kept whole
        kept = set(self.names)
        self.written_names = [name for name, _ in self.table.headers if name in kept]  # a shared header repeats

    @property
    def notes(self) -> list[Message]:
        if self.names:
            return notes_of(self.source.tables)
        hint = [Problem(option("keep") + " copies columns beside the predictions.")] if self.source.unknown else []
        return [*self.source.notes, *hint]

    def columns(self, label_names: list[str], fields: tuple[str, ...]) -> ResultColumns:
        kept = set(self.names)
        headers = [header for name, header in self.table.headers if name in kept]
        return ResultColumns(label_names, fields, self.source.id_column not in (None, *kept), headers)

    def read(self, section: Section, census: LabelCensus | None = None) -> Iterator[Untagged]:
        """`census` counts the known tags."""
        for chunk in section.table.chunks(section.start):
            filled = ~section.table.fillers(chunk)
            data = chunk if filled.all() else chunk.take(np.flatnonzero(filled))
            kept = [column for name in self.names for column in chunk.as_written(name)]
            known = self.known.read(data, census or LabelCensus()) if self.known and len(data) else None
            rows, ids = self.source.reader.read(data), self.source.ids(data)
            yield Untagged(rows, ids, filled, list(zip(*kept, strict=True)), known)

    def with_numbers(self, piece: Piece) -> Piece:
        """The kept cells that the model reads as numbers, as numbers. Others, such as 007, stay text."""
        reader = self.source.reader
        numeric = {column for name, column in reader.columns.items() if reader.schema.places[name][0].type == "number"}

        def typed(cell: Any, name: str) -> Any:
            if name not in numeric or not isinstance(cell, str) or cells.is_missing(cell):
                return cell
            number = attempt(cells.number, cell, reader.notation.decimal or ".")
            return cell if number is None else number

        return Piece(piece.records, [list(map(typed, row, self.written_names)) for row in piece.kept])

    def style(self, label_names: list[str]) -> CsvStyle:
        """A CSV file whose columns are kept comes back as it went in."""
        dialect = self.table.dialect
        if not self.names or dialect.format not in ("csv", "tsv"):
            return PLAIN
        with self.table.file.binary() as stream:
            marked = stream.read(3) == codecs.BOM_UTF8
        encoding = codecs.lookup(dialect.encoding or "utf-8").name.removesuffix("-sig")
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
        return None if points == commas else "." if points > commas else ","
