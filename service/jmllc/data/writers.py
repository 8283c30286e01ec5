"""Write predictions in each format."""

import io
import math
import tempfile
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from itertools import chain
from typing import IO, Any

import orjson
import pyarrow as pa
from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError

from jmllc.data.kept_columns import KeptInput
from jmllc.data.values import json_cell, spelt
from jmllc.errors import InputError, Message, Place, use
from jmllc.model.results import (
    FLAG_FIELDS,
    NAME_FIELDS,
    CsvWriter,
    OutputFormat,
    Piece,
    ResultColumns,
    apostrophe_warnings,
)

MOST_WORKBOOK_ROWS, MOST_WORKBOOK_COLUMNS, LONGEST_CELL, LARGEST_EXACT = (
    2**20,
    2**14,
    32_767,
    10**15,
)  # Excel's own limits
MOMENTS = {datetime: "yyyy-mm-dd hh:mm:ss", date: "yyyy-mm-dd", time: "hh:mm:ss", timedelta: "[h]:mm:ss"}

ROW_GROUP_CELLS = 2**20
ARROW_TYPES = (
    {"id": pa.string()}  # since a later chunk may hold an id that is not a number
    | dict.fromkeys(NAME_FIELDS, pa.list_(pa.string()))
    | {"vector": pa.list_(pa.int8()), "scores": pa.list_(pa.float64()), "probabilities": pa.list_(pa.float64())}
    | dict.fromkeys(FLAG_FIELDS, pa.bool_())
)


# Results as an Excel workbook, where text is typed as text, and so needs no apostrophe and keeps its zeros.


class _Sheet:
    def __init__(self, book: Workbook) -> None:
        self.sheet, self.row = book.add_worksheet("predictions"), 0
        self.sheet.freeze_panes(1, 0)
        self.formats = {kind: book.add_format({"num_format": pattern}) for kind, pattern in MOMENTS.items()}

    def append(self, row: Iterable[Any]) -> None:
        if self.row == MOST_WORKBOOK_ROWS:
            hints = use(output_format="csv"), use(output_format="parquet")
            raise InputError(f"a workbook holds at most {MOST_WORKBOOK_ROWS:,} rows.", *hints)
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
    if len(columns.header) > MOST_WORKBOOK_COLUMNS:
        hints = use(keep=None), use("with fewer names", fields=None)
        raise InputError(f"a workbook holds at most {MOST_WORKBOOK_COLUMNS:,} columns.", *hints)
    with _workbook(file) as book:
        sheet = _Sheet(book)
        sheet.append(columns.header)
        for piece in pieces:
            for kept, record in piece:
                single, numbers = columns.flat(record)
                sheet.append([*kept, *single, *numbers])


def write_results(
    file: IO[bytes],
    format: OutputFormat,
    version: str,
    source: KeptInput,
    columns: ResultColumns,
    pieces: Iterable[Piece],
) -> list[Message]:
    """Gives the warnings for whoever will open the file."""
    if format == "csv":
        return _write_csv(file, CsvWriter(columns, source.style(columns.label_names)), pieces)
    if format == "xlsx":
        write_workbook(file, columns, map(source.with_numbers, pieces))
    elif format == "parquet":
        _write_parquet(file, version, source, columns, pieces)
    else:
        file.writelines(_json_row(row) + b"\n" for piece in pieces for row in columns.objects(piece))
    return []


def _write_csv(file: IO[bytes], writer: CsvWriter, pieces: Iterable[Piece]) -> list[Message]:
    changed: list[Message] = []
    file.write(writer.header())
    for piece in pieces:
        file.write(writer.lines(piece))
        ids = (record.get("id") for record in piece.records if record and writer.columns.with_ids)
        changed = changed or apostrophe_warnings(chain(ids, *piece.kept))
    return changed


def _json_row(row: dict[str, Any]) -> bytes:
    try:
        return orjson.dumps(row)
    except orjson.JSONEncodeError:
        return orjson.dumps({name: json_cell(cell) for name, cell in row.items()})


def _write_parquet(
    file: IO[bytes], version: str, source: KeptInput, columns: ResultColumns, pieces: Iterable[Piece]
) -> None:
    import pyarrow.parquet as pq

    kept_types = [source.table.arrow_types.get(name, pa.string()) for name in source.written_names]
    types = dict(zip(columns.kept_keys, kept_types, strict=True))
    types |= {columns.keys[name]: kind for name, kind in ARROW_TYPES.items() if name in columns.keys}
    texts = [name for name, kind in types.items() if kind == pa.string()]
    schema = pa.schema(types, {"model_version": version, "label_names": orjson.dumps(columns.label_names)})
    waiting = []
    with pq.ParquetWriter(file, schema) as writer:
        for piece in pieces:
            rows = [row | {name: _text(row.get(name)) for name in texts} for row in columns.objects(piece)]
            waiting.append(pa.Table.from_pylist(rows, schema))
            if sum(map(len, waiting)) * (len(columns.label_names) + len(columns.kept)) >= ROW_GROUP_CELLS:
                writer.write_table(pa.concat_tables(waiting))
                waiting.clear()
        if waiting:
            writer.write_table(pa.concat_tables(waiting))


def _text(cell: Any) -> str | None:
    return cell if cell is None or isinstance(cell, str) else spelt(cell)
