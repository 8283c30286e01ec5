"""Results as an Excel workbook, where text is typed as text, and so needs no apostrophe and keeps its zeros."""

import io
import math
import tempfile
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import IO, Any

from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError

from jmllc.data.values import spelt
from jmllc.errors import InputError
from jmllc.model.results import Piece, ResultColumns
from jmllc.problems import Place, use

MOST_ROWS, MOST_COLUMNS, LONGEST_CELL, LARGEST_EXACT = 2**20, 2**14, 32_767, 10**15  # Excel's own limits
MOMENTS = {datetime: "yyyy-mm-dd hh:mm:ss", date: "yyyy-mm-dd", time: "hh:mm:ss", timedelta: "[h]:mm:ss"}


class _Sheet:
    def __init__(self, book: Workbook) -> None:
        self.sheet, self.row = book.add_worksheet("predictions"), 0
        self.sheet.freeze_panes(1, 0)
        self.formats = {kind: book.add_format({"num_format": pattern}) for kind, pattern in MOMENTS.items()}

    def append(self, row: Iterable[Any]) -> None:
        if self.row == MOST_ROWS:
            cures = use(output_format="csv"), use(output_format="parquet")
            raise InputError(f"a workbook holds at most {MOST_ROWS:,} rows.", *cures)
        for column, cell in enumerate(row):
            if cell is not None and cell != "":
                self._write(column, cell)
        self.row += 1

    def _write(self, column: int, cell: Any) -> None:
        if isinstance(cell, bool):
            self.sheet.write_boolean(self.row, column, cell)
        elif math.isfinite(cell) if isinstance(cell, float) else isinstance(cell, int) and abs(cell) < LARGEST_EXACT:
            self.sheet.write_number(self.row, column, cell)
        elif type(cell) in self.formats and not getattr(cell, "tzinfo", None) and getattr(cell, "year", 1900) >= 1900:
            self.sheet.write_datetime(self.row, column, cell, self.formats[type(cell)])
        else:
            text = cell if isinstance(cell, str) else spelt(cell)
            if len(text) > LONGEST_CELL:
                cause = f"a workbook's cell holds at most {LONGEST_CELL:,} characters, and this one has {len(text):,}."
                raise InputError(cause, use(output_format="csv"), place=Place(row=self.row + 1))
            if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take it for its own markup
                self.sheet.write_rich_string(self.row, column, text[0], text[1], text[2:])
            else:
                self.sheet.write_string(self.row, column, text)


@dataclass
class _Redirectable:
    file: IO[bytes]

    def __getattr__(self, name: str) -> Any:
        return getattr(self.file, name)


@contextmanager
def _workbook(file: IO[bytes]) -> Iterator[Workbook]:
    target = _Redirectable(file)
    try:
        with (
            tempfile.TemporaryDirectory() as folder,
            Workbook(target, {"constant_memory": True, "tmpdir": folder}) as book,
        ):
            yield book
    except FileCreateError as error:
        # XlsxWriter leaves its zip file open, which would fail again, aloud, when it is collected.
        [cause] = error.args
        target.file = io.BytesIO()
        traceback.clear_frames(cause.__traceback__)
        raise cause from None


def write_workbook(file: IO[bytes], columns: ResultColumns, pieces: Iterable[Piece]) -> None:
    """Write the results as one sheet, and refuse any that Excel could not hold whole."""
    if len(columns.header) > MOST_COLUMNS:
        cures = use(keep=None), use("with fewer names", fields=None)
        raise InputError(f"a workbook holds at most {MOST_COLUMNS:,} columns.", *cures)
    with _workbook(file) as book:
        sheet = _Sheet(book)
        sheet.append(columns.header)
        for piece in pieces:
            for kept, record in piece:
                single, numbers = columns.flat(record)
                sheet.append([*kept, *single, *numbers])
