"""Calamine holds a sheet as one rectangle, so a stray cell in a far corner would cost gigabytes.

The long runs of empty rows and columns in an .xlsx file are therefore closed up before it is read.
"""

import io
import re
import zipfile
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, Self

from jmllc.data.files.archives import DAMAGE, check_expansion
from jmllc.data.formats.table import Table
from jmllc.errors import InputError

PARSED_EXPANSION = 4  # from a workbook's XML to its cells in Calamine and in Python
AS_CSV = "save the sheet as CSV"
LONGEST_GAP = 100
SMALL_SHEET = 2**20  # cells of the rectangle; 32 bytes each
EMPTIEST = 50  # a larger rectangle may have this many cells for each that is filled
_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^>]*?\br=["']([A-Za-z]{1,3})(\d{1,10})["'][^>]*(?<!/)>""")
_REFERENCE = re.compile(rb"""(\b(?:r|ref)=["']|(?<=\d):)([A-Za-z]{1,3}|)(\d{1,10})(?=["':])""")
_TAG = re.compile(rb"<(?:\w+:)?(?:c|row|mergeCell|dimension)\s[^>]*>")


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters.upper()[::-1]))


def _column_letters(number: int) -> bytes:
    return _column_letters((number - 1) // 26) + bytes([ord("A") + (number - 1) % 26]) if number else b""


@dataclass(frozen=True)
class _Axis:
    """The rows or columns in use: where they are, and where they go."""

    real: list[int]
    closed: list[int]

    @classmethod
    def of(cls, used: set[int]) -> Self:
        real, closed = [0], [0]
        for number in sorted(used):
            closed.append(closed[-1] + min(number - real[-1], LONGEST_GAP))
            real.append(number)
        return cls(real, closed)

    def close(self, number: int) -> int:
        at = bisect_right(self.real, number) - 1
        return self.closed[at] + min(number - self.real[at], LONGEST_GAP - 1)

    def reopen(self, number: int) -> int:
        at = bisect_right(self.closed, number) - 1
        return self.real[at] + number - self.closed[at]


def check_upload(body: bytes, most_bytes: int) -> None:
    """A service takes only the kind of workbook whose size in memory can be known beforehand."""
    try:
        parts = {part.filename: part.file_size for part in zipfile.ZipFile(io.BytesIO(body)).infolist()}
    except DAMAGE:
        parts = {}
    if "xl/workbook.xml" not in parts or "content.xml" in parts or "xl/workbook.bin" in parts:
        raise InputError("this is not an .xlsx workbook, or has a password.", "save it as .xlsx or CSV")
    if sum(parts.values()) > most_bytes:
        raise InputError(f"the workbook expands to over {most_bytes:,} bytes, the limit.", AS_CSV)


def compacted(table: Table, stream: IO[bytes]) -> tuple[IO[bytes], Callable[[int], int]]:
    """The workbook to read, and the real number of each of its rows."""
    file = table.file
    size, is_zip = stream.seek(0, io.SEEK_END), zipfile.is_zipfile(stream)
    try:
        with zipfile.ZipFile(stream if is_zip else io.BytesIO(), "r" if is_zip else "w") as book:
            unpacked = sum(part.file_size for part in book.infolist())
            check_expansion(file.name, unpacked, size, AS_CSV)
            table.require_memory(PARSED_EXPANSION * max(unpacked, 2 * size), AS_CSV)
            sheets = [name for name in book.namelist() if b"sheetData" in book.read(name)]
            extents = [_extent(book.read(name)) for name in sheets]
            if not any(_too_empty(max(rows) * max(columns), filled) for rows, columns, filled in extents):
                stream.seek(0)
                return stream, int
            rows = _Axis.of({row for used, _, _ in extents for row in used})
            columns = _Axis.of({column for _, used, _ in extents for column in used})
            if any(_too_empty(rows.close(max(r)) * columns.close(max(c)), filled, 8) for r, c, filled in extents):
                raise file.error("it has cells scattered far outside its table.", "save the table as CSV")
            copy = io.BytesIO()
            with zipfile.ZipFile(copy, "w") as target:
                for name in dict.fromkeys(book.namelist()):
                    content = book.read(name)
                    target.writestr(name, _closed_up(content, rows, columns) if name in sheets else content)
    except DAMAGE as error:
        raise file.error(f"this is not a readable workbook ({error}).") from None
    copy.seek(0)
    return copy, rows.reopen


def _extent(sheet: bytes) -> tuple[set[int], set[int], int]:
    """The rows and columns that have filled cells, and the number of these."""
    rows, columns, filled = {b"0"}, {b""}, 0
    for match in _FILLED_CELL.finditer(sheet):
        columns.add(match[1])
        rows.add(match[2])
        filled += 1
    return set(map(int, rows)), set(map(_column_number, columns)), filled


def _too_empty(area: int, filled: int, slack: int = 1) -> bool:
    return area > max(slack * SMALL_SHEET, EMPTIEST * filled)


def _closed_up(sheet: bytes, rows: _Axis, columns: _Axis) -> bytes:
    def moved(match: re.Match[bytes]) -> bytes:
        letters = _column_letters(columns.close(_column_number(match[2])))
        return b"%s%s%d" % (match[1], letters, rows.close(int(match[3])))

    return _TAG.sub(lambda tag: _REFERENCE.sub(moved, tag[0]), sheet)
