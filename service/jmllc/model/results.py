"""The columns of a file of predictions, and CSV that is safe to open in a spreadsheet."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import orjson

from jmllc.errors import InputError, Message, Problem, option, quoted, suggestion, use
from jmllc.model.cells import DecimalMark

NAME_FIELDS = ("labels", "accepted")  # each a list of label names
# The queue's download has two more, by which it can be read back: `labels` as it was written unless the row was
# checked, and the labels that are still open in a row that is checked in part.
GUESSED, UNANSWERED = "jmllc_guessed", "jmllc_unanswered"
FLAG_FIELDS = ("needs_review", "unfamiliar")
NUMBER_FIELDS = {"vector": "vector", "scores": "score", "probabilities": "probability"}  # and their columns' prefixes
FIELDS = (*NAME_FIELDS, *FLAG_FIELDS, *NUMBER_FIELDS)
REVIEW_FIELDS = ("accepted", "needs_review")  # only a promised precision gives these
USUAL_FIELDS = tuple(name for name in FIELDS if name not in REVIEW_FIELDS)
LABEL_JOINER = ";"
NONE = "none"  # what a person writes for a row that has no labels
CLASH_PREFIX = "predicted_"

FIELDS_HELP = "What to give of each prediction, such as labels,probabilities."

OutputFormat = Literal["csv", "xlsx", "jsonl", "parquet"]
Record = dict[str, Any]

_FORMULA = re.compile(r"'*(?:\s*[=+\-@]|[\t\r\n])")
_SIGNED_NUMBER = re.compile(r"[+-][.,]?\d[\d.,]*([eE][+-]?\d+)?%?|-")


# What a file or an answer of predictions holds: the fields asked for, beside the user's own columns.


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
    """Those of a list, or of a comma-separated text, in their usual order. An id is given without being asked for."""
    offered = FIELDS if with_precision else USUAL_FIELDS
    if wanted is None:
        return offered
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


@dataclass(frozen=True)
class Piece:
    """Some rows of a result. An input row that holds no data has the record None."""

    records: Sequence[Record | None]
    kept: Sequence[Sequence[Any]] = ()  # for each row, the cells that are copied through

    def __iter__(self) -> Iterator[tuple[Sequence[Any], Record | None]]:
        return zip(self.kept or [()] * len(self.records), self.records, strict=True)


@dataclass(frozen=True)
class ResultColumns:
    label_names: list[str]
    fields: tuple[str, ...] = USUAL_FIELDS
    with_ids: bool = False
    kept: list[str] = field(default_factory=list)  # the headers of the columns that are copied through

    def own_name(self, name: str) -> str:
        """The user's columns keep their names, so one of ours that clashes gets a prefix."""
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
        """Of a flat table, where each number has a column."""
        single = [key for name, key in self.keys.items() if name not in NUMBER_FIELDS]
        prefixes = [NUMBER_FIELDS[name] for name in self.fields if name in NUMBER_FIELDS]
        per_label = [self.own_name(f"{prefix}:{label}") for prefix in prefixes for label in self.label_names]
        return [*self.kept, *single, *per_label]

    def flat(self, record: Record | None) -> tuple[list[Any], list[float]]:
        """A record's cells under `header`: the single ones, and then the numbers."""
        if record is None:
            return [None] * (len(self.header) - len(self.kept)), []
        single, numbers, is_download = [], [], GUESSED in self.keys
        for name in self.keys:
            if name in NUMBER_FIELDS:
                numbers += record[name]
            else:
                value = record.get(name)
                is_names = isinstance(value, list) and name != "id"
                single.append(joined_names(record[name], reserves_none=is_download) if is_names else value)
        return single, numbers

    def objects(self, piece: Piece) -> list[Record]:
        """The rows as JSON has them."""
        return [
            dict(zip(self.kept_keys, cells, strict=True))
            | {self.keys[name]: value for name, value in (record or {}).items() if name in self.keys}
            for cells, record in piece
        ]

    def alignment_warnings(self, empty_lines: int) -> list[Message]:
        if not empty_lines or self.kept or self.with_ids:
            return []
        cause = f"{empty_lines:,} lines that hold no data have no prediction, "
        cause += "so the output does not line up with the input."
        return [Problem(cause, use("to get every row back, with its own columns", keep="*"))]


# Results as CSV that is safe to open in a spreadsheet.


def _runs_as_formula(cell: Any) -> bool:
    """Apostrophes that a text has of its own are looked past, so that it gets one more, and `unguarded` is exact."""
    return isinstance(cell, str) and bool(_FORMULA.match(cell)) and not _SIGNED_NUMBER.fullmatch(cell.lstrip("'"))


def unguarded(cell: str) -> str:
    """Return a cell without the apostrophe that `csv_text`, and many other programs, put before a formula."""
    return cell[1:] if cell.startswith("'") and _runs_as_formula(cell) else cell


def csv_text(rows: Iterable[Sequence[Any]], delimiter: str = ",") -> str:
    """A leading apostrophe stops a spreadsheet from running text as a formula."""
    text = io.StringIO()
    guarded = (["'" + cell if _runs_as_formula(cell) else cell for cell in row] for row in rows)
    csv.writer(text, delimiter=delimiter).writerows(guarded)
    return text.getvalue()


@dataclass(frozen=True)
class CsvStyle:
    delimiter: str = ","
    decimal: DecimalMark = "."
    encoding: str = "utf-8"  # utf-8-sig has the byte-order mark


PLAIN = CsvStyle()


class CsvWriter:
    """Gives the bytes of one file: `header()`, and then `lines` for each piece."""

    def __init__(self, columns: ResultColumns, style: CsvStyle = PLAIN) -> None:
        self.columns, self.style = columns, style
        self._encode = codecs.getincrementalencoder(style.encoding)().encode
        self._number_marks = str.maketrans(",.", style.delimiter + style.decimal)

    def header(self) -> bytes:
        return self._encode(csv_text([self.columns.header], self.style.delimiter))

    def lines(self, piece: Piece) -> bytes:
        lines, delimiter = [], self.style.delimiter
        for kept, record in piece:
            single, numbers = self.columns.flat(record)
            if not numbers or delimiter == self.style.decimal:
                lines.append(csv_text([list(map(self._spelt, [*kept, *single, *numbers]))], delimiter))
                continue
            # Numbers need no quoting, and orjson spells them ten times as fast as the csv module.
            start = csv_text([[*map(self._spelt, [*kept, *single]), ""]], delimiter)[:-2] if kept or single else ""
            lines.append(f"{start}{orjson.dumps(numbers)[1:-1].decode().translate(self._number_marks)}\r\n")
        return self._encode("".join(lines))

    def _spelt(self, cell: Any) -> Any:
        if isinstance(cell, bool):
            return "true" if cell else "false"
        if isinstance(cell, list | dict):
            return orjson.dumps(cell, default=str).decode()
        return repr(cell).replace(".", self.style.decimal) if isinstance(cell, float) else cell


def apostrophe_warnings(cells: Iterable[Any]) -> list[Message]:
    """`cells` are the ids and the kept cells."""
    if (changed := next(filter(_runs_as_formula, cells), None)) is None:
        return []
    cause = (
        f"Ids and kept cells such as {quoted(changed)} got a leading apostrophe, so that a spreadsheet does not run "
        "them as formulas."
    )
    return [Problem(cause, use(output_format="xlsx"), use("to join on them", output_format="jsonl"))]
