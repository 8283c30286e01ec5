"""Results as CSV that is safe to open in a spreadsheet."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import orjson

from jmllc.model.inputs.cells import DecimalMark
from jmllc.model.results import Piece, ResultColumns
from jmllc.problems import Message, Problem, quoted, use

_FORMULA = re.compile(r"'*(?:\s*[=+\-@]|[\t\r\n])")
_SIGNED_NUMBER = re.compile(r"[+-][.,]?\d[\d.,]*([eE][+-]?\d+)?%?|-")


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
