"""The columns of a file of predictions, and CSV that is safe to open in a spreadsheet."""

import codecs
import csv
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import chain, repeat
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, Any, Literal

import numpy as np
import orjson

from jmllc.core.arrays import Array
from jmllc.errors import InputError, Message, Problem, option, quoted, suggestion, use
from jmllc.model.cells import DecimalMark
from jmllc.options import Command, Option

NAME_FIELDS = ("labels", "accepted")  # each a list of label names
# The queue's download has two more, by which it can be read back: `labels` as it was written unless the row was
# checked, and the labels that are still open in a row that is checked in part.
GUESSED, UNANSWERED = "jmllc_guessed", "jmllc_unanswered"
FLAG_FIELDS = ("needs_review", "unfamiliar")
NUMBER_FIELDS = {"vector": "vector", "scores": "score", "probabilities": "probability"}  # and their columns' prefixes
VERSION_FIELD = "model_version"  # It is given only on request.
FIELDS = (*NAME_FIELDS, *FLAG_FIELDS, VERSION_FIELD, *NUMBER_FIELDS)
REVIEW_FIELDS = ("accepted", "needs_review")  # only a promised precision gives these
USUAL_FIELDS = tuple(name for name in FIELDS if name not in (*REVIEW_FIELDS, VERSION_FIELD))
LABEL_JOINER = ";"
NONE = "none"  # what a person writes for a row that has no labels
CLASH_PREFIX = "predicted_"

FIELDS_HELP = "What to give of each prediction, such as labels,probabilities."

OutputFormat = Literal["csv", "xlsx", "jsonl", "parquet"]
Record = dict[str, Any]
Columns = dict[str, Any]  # by field, a list with an item for each row, or an (n, L) array for one of `NUMBER_FIELDS`

_FORMULA = re.compile(r"'*(?:\s*[=+\-@]|[\t\r\n])")
_SIGNED_NUMBER = re.compile(r"[+-][.,]?\d[\d.,]*([eE][+-]?\d+)?%?|-")


# What a file or an answer of predictions holds: the fields asked for, beside the user's own columns.


@dataclass(frozen=True, kw_only=True)
class Output(Command):
    """The options that say where results are written."""

    output: Annotated[Path | None, Option("Write to this .csv, .xlsx, .jsonl or .parquet file.", short="-o")] = None
    output_format: Annotated[OutputFormat | None, Option("By default the output's ending, or CSV.")] = None


def says_none(text: str) -> bool:
    """Return whether a person has written that a row has no labels."""
    return text.casefold() in (NONE, "-", "–", "—")


def split_names(text: str) -> list[str]:
    """Return the labels in a cell that `joined_names` wrote, or that a person has typed."""
    if text.startswith("["):
        with suppress(orjson.JSONDecodeError):
            if all(isinstance(name, str) for name in orjson.loads(text)):
                return list(orjson.loads(text))
    return [] if says_none(text) else list(filter(None, map(str.strip, text.split(LABEL_JOINER))))


def joined_names(names: list[str], joiner: str = LABEL_JOINER, reserves_none: bool = False) -> str:
    """Return labels as one cell: joined, or as a JSON list where they would not be read back from that.

    `reserves_none` is for a file in which a person writes `none` for no labels.
    """
    text = joiner.join(names)
    is_plain = text.count(joiner) < max(1, len(names)) and not (reserves_none and says_none(text))
    is_plain = is_plain and (not text.startswith("[") or split_names(text) == names)
    return text if is_plain else orjson.dumps(names).decode()


def chosen_fields(wanted: str | Sequence[str] | None, with_precision: bool = False) -> tuple[str, ...]:
    """Return the fields that a list or a comma-separated text names, in their usual order. An id always comes."""
    offered = tuple(name for name in FIELDS if with_precision or name not in REVIEW_FIELDS)
    if wanted is None:
        return tuple(name for name in offered if name != VERSION_FIELD)
    names = [name.strip() for name in (wanted.split(",") if isinstance(wanted, str) else wanted)]
    for name in names:
        if name in FIELDS and name not in offered:
            raise InputError(f"the field {quoted(name)} needs " + option("precision") + ".")
        if name not in (*FIELDS, "id"):
            cause = f" takes {', '.join(offered)}, and not {quoted(name)}.{suggestion(name, offered)}"
            raise InputError(option("fields") + cause)
    if not (chosen := tuple(name for name in offered if name in names)):
        raise InputError(option("fields") + f" needs at least one of {', '.join(offered)}.")
    return chosen


def as_records(columns: Columns) -> list[Record]:
    """Return predictions that are held by field as one record for each row."""
    lists = [values.tolist() if name in NUMBER_FIELDS else values for name, values in columns.items()]
    return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]


@dataclass(frozen=True)
class Piece:
    """Some lines of a result."""

    predicted: Columns  # for the lines that hold data
    kept: Sequence[Sequence[Any]] = ()  # for each line, the cells that are copied through
    filled: Sequence[bool] = ()  # whether each of those lines holds data; by default all do

    @classmethod
    def joined(cls, pieces: Iterable["Piece"]) -> "Piece":
        """Return consecutive pieces as one."""
        parts = defaultdict[str, list[Any]](list)
        kept: list[Sequence[Any]] = []
        filled: list[bool] = []
        for piece in pieces:
            for name, values in piece.predicted.items():
                parts[name].append(values)
            kept += piece.kept
            filled += piece.filled
        whole = {name: np.vstack(some) if name in NUMBER_FIELDS else list(chain(*some)) for name, some in parts.items()}
        return cls(whole, kept, filled)

    def lined_up(self, values: Iterable[Any], blank: Any = None) -> list[Any]:
        """Take a value for each line that holds data, and return one for every line."""
        remaining = iter(values)
        return list(remaining) if all(self.filled) else [next(remaining) if one else blank for one in self.filled]

    def field(self, name: str) -> list[Any]:
        """Return one field of every line, as Python values."""
        values = self.predicted.get(name, ())
        return self.lined_up(values.tolist() if isinstance(values, np.ndarray) else values)

    @property
    def kept_columns(self) -> list[Sequence[Any]]:
        """The kept cells, by column."""
        return list(zip(*self.kept, strict=True))


@dataclass(frozen=True)
class ResultColumns:
    """The columns of a file of results: the user's own that are kept, and then the predictions' fields."""

    label_names: list[str]
    fields: tuple[str, ...] = USUAL_FIELDS
    with_ids: bool = False
    kept: list[str] = field(default_factory=list)  # the headers of the columns that are copied through

    def own_name(self, name: str) -> str:
        """Return the name for one of our columns, with a prefix if one of the user's has that name."""
        while name in self._taken:
            name = CLASH_PREFIX + name
        return name

    @cached_property
    def _taken(self) -> frozenset[str]:
        return frozenset(self.kept)

    @cached_property
    def keys(self) -> dict[str, str]:
        """The name that each field of a record is written under."""
        return {name: self.own_name(name) for name in (*(["id"] if self.with_ids else []), *self.fields)}

    @cached_property
    def kept_keys(self) -> list[str]:
        """The kept headers made distinct, for the formats that need that."""
        keys: dict[str, None] = {}
        for place, header in enumerate(self.kept, 1):
            keys[header if header and header not in keys else f"{header} (column {place})".lstrip()] = None
        return list(keys)

    @cached_property
    def header(self) -> list[str]:
        """The header of a flat table, where each number has a column."""
        single = [key for name, key in self.keys.items() if name not in NUMBER_FIELDS]
        prefixes = [NUMBER_FIELDS[name] for name in self.fields if name in NUMBER_FIELDS]
        per_label = [self.own_name(f"{prefix}:{label}") for prefix in prefixes for label in self.label_names]
        return [*self.kept, *single, *per_label]

    def single_columns(self, piece: Piece) -> list[Sequence[Any]]:
        """Return a piece's columns that come before the numbers in `header`, with each list of labels as one cell."""
        reserves_none = GUESSED in self.keys
        joined = cache(lambda *names: joined_names(list(names), reserves_none=reserves_none))  # Few sets are distinct.
        return piece.kept_columns + [
            [joined(*cell) if type(cell) is list and name != "id" else cell for cell in piece.field(name)]
            for name in self.keys
            if name not in NUMBER_FIELDS
        ]

    def numbers(self, piece: Piece) -> dict[str, Array]:
        """Return by field the (n, L) arrays whose columns end `header`. They lack the lines that hold no data."""
        shape = -1, len(self.label_names)
        return {name: np.reshape(piece.predicted.get(name, ()), shape) for name in self.keys if name in NUMBER_FIELDS}

    def objects(self, piece: Piece) -> list[Record]:
        """Return a piece's lines as JSON objects. One that holds no data has only its kept cells."""
        keys = [*self.kept_keys, *self.keys.values()]
        lines = zip(*piece.kept_columns, *map(piece.field, self.keys), strict=True)
        return [
            dict(zip(keys if is_filled else self.kept_keys, line, strict=False))
            for line, is_filled in zip(lines, piece.filled or repeat(True), strict=False)
        ]

    def alignment_warnings(self, empty_lines: int) -> list[Message]:
        """Return a warning if empty lines were left out and nothing ties the results to the input."""
        if not empty_lines or self.kept or self.with_ids:
            return []
        cause = f"{empty_lines:,} lines that hold no data have no prediction, "
        cause += "so the output does not line up with the input."
        return [Problem(cause, use("to get every row back, with its own columns", keep="*"))]


# Results as CSV that is safe to open in a spreadsheet.


def _runs_as_formula(cell: Any) -> bool:
    """Return whether a spreadsheet would run a cell, even after its own apostrophes, so `unguarded` is exact."""
    return isinstance(cell, str) and bool(_FORMULA.match(cell)) and not _SIGNED_NUMBER.fullmatch(cell.lstrip("'"))


def unguarded(cell: str) -> str:
    """Return a cell without the apostrophe that `csv_text`, and many other programs, put before a formula."""
    return cell[1:] if cell.startswith("'") and _runs_as_formula(cell) else cell


def _guarded(cell: Any) -> Any:
    return "'" + cell if _runs_as_formula(cell) else cell


def _csv_lines(rows: Iterable[Iterable[Any]], delimiter: str) -> list[str]:
    lines: list[str] = []
    csv.writer(SimpleNamespace(write=lines.append), delimiter=delimiter).writerows(rows)
    return lines


def csv_text(rows: Iterable[Sequence[Any]], delimiter: str = ",") -> str:
    """Return rows as CSV, with an apostrophe before any text that a spreadsheet would run as a formula."""
    return "".join(_csv_lines((map(_guarded, row) for row in rows), delimiter))


@dataclass(frozen=True)
class CsvStyle:
    """The delimiter, decimal mark and encoding in which a CSV file is written."""

    delimiter: str = ","
    decimal: DecimalMark = "."
    encoding: str = "utf-8"  # utf-8-sig has the byte-order mark

    @property
    def codec(self) -> str:
        """The encoding to write with. ASCII is written as UTF-8, so that no unforeseen character is lost."""
        return "utf-8" if self.encoding == "ascii" else self.encoding

    @property
    def media_type(self) -> str:
        """The Content-Type of a file in this style."""
        return f"text/csv; charset={self.codec.removesuffix('-sig')}"


PLAIN = CsvStyle()


def _spelt(cell: Any, decimal: DecimalMark) -> Any:
    if cell is None or cell == "":
        return cell
    if isinstance(cell, bool):
        return "true" if cell else "false"
    if isinstance(cell, list | dict):
        return orjson.dumps(cell, default=str).decode()
    return _guarded(repr(cell).replace(".", decimal) if isinstance(cell, float) else cell)


def _number_lines(numbers: Array, style: CsvStyle) -> list[str]:
    """Return each row of a matrix as CSV. orjson spells numbers ten times as fast as the csv module."""
    exact = np.ascontiguousarray(numbers, float if numbers.dtype.kind == "f" else None)
    text = orjson.dumps(exact, option=orjson.OPT_SERIALIZE_NUMPY).decode()[2:-2]
    if style.delimiter == style.decimal:
        text = re.sub(r"-?\d+\.[^,\]]+", r'"\g<0>"', text)
    return text.translate(str.maketrans(",.", style.delimiter + style.decimal)).split(f"]{style.delimiter}[")


def _csv_piece(columns: ResultColumns, piece: Piece, style: CsvStyle) -> str:
    single = [
        [cell if type(cell) is str and cell[:1].isalnum() else _spelt(cell, style.decimal) for cell in column]
        for column in columns.single_columns(piece)
    ]
    lines = _csv_lines(zip(*single, strict=True), style.delimiter)
    blank = style.delimiter * (len(columns.label_names) - 1)
    parts = [piece.lined_up(_number_lines(numbers, style), blank) for numbers in columns.numbers(piece).values()]
    if not parts:
        return "".join(lines)
    # The csv module quotes a lone empty cell, so that its line is not blank.
    starts = [["" if line == '""\r\n' else line[:-2] for line in lines]] if single else []
    return "\r\n".join([*map(style.delimiter.join, zip(*starts, *parts, strict=True)), ""])


def csv_pieces(columns: ResultColumns, pieces: Iterable[Piece], style: CsvStyle = PLAIN) -> Iterator[bytes]:
    """Yield the bytes of a CSV file of results: its header, and then the lines of each piece."""
    encode = codecs.getincrementalencoder(style.codec)().encode
    yield encode(csv_text([columns.header], style.delimiter))
    for piece in pieces:
        yield encode(_csv_piece(columns, piece, style))


def apostrophe_warnings(cells: Iterable[Any]) -> list[Message]:
    """Return a warning if any of these ids or kept cells gets an apostrophe in CSV."""
    if (changed := next(filter(_runs_as_formula, cells), None)) is None:
        return []
    cause = (
        f"Ids and kept cells such as {quoted(changed)} got a leading apostrophe, so that a spreadsheet does not run "
        "them as formulas."
    )
    return [Problem(cause, use(output_format="xlsx"), use("to join on them", output_format="jsonl"))]
