"""Write predictions in each format."""

import io
import math
import tempfile
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from functools import partial
from itertools import chain, zip_longest
from pathlib import Path
from typing import IO, Any, cast, get_args

import orjson
import pyarrow as pa
from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError

from jmllc.data.files import ENDINGS, ending, whole_file
from jmllc.data.kept_columns import KeptInput
from jmllc.data.values import json_cell, spelt
from jmllc.errors import InputError, Message, Place, use
from jmllc.model.results import (
    FLAG_FIELDS,
    NAME_FIELDS,
    NUMBER_FIELDS,
    PLAIN,
    VERSION_FIELD,
    CsvStyle,
    Output,
    OutputFormat,
    Piece,
    ResultColumns,
    apostrophe_warnings,
    csv_pieces,
)

# These are Excel's own limits.
MOST_WORKBOOK_ROWS = 2**20
MOST_WORKBOOK_COLUMNS = 2**14
LONGEST_CELL = 32_767
LARGEST_EXACT = 10**15

MOMENTS = {datetime: "yyyy-mm-dd hh:mm:ss", date: "yyyy-mm-dd", time: "hh:mm:ss", timedelta: "[h]:mm:ss"}

ROW_GROUP_CELLS = 2**20
WORKBOOK_PIECE_BYTES = 2**17
ARROW_TYPES = (
    {"id": pa.string()}  # since a later chunk may hold an id that is not a number
    | dict.fromkeys(NAME_FIELDS, pa.list_(pa.string()))
    | {"vector": pa.list_(pa.int8()), "scores": pa.list_(pa.float64()), "probabilities": pa.list_(pa.float64())}
    | dict.fromkeys(FLAG_FIELDS, pa.bool_())
    | {VERSION_FIELD: pa.string()}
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
            if (length := len(text.encode("utf-16-le", "surrogatepass")) // 2) > LONGEST_CELL:  # as Excel counts
                cause = f"a workbook's cell holds at most {LONGEST_CELL:,} characters, and this one has {length:,}."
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
            Workbook(target, {"constant_memory": True, "tmpdir": folder, "use_zip64": True}) as book,
        ):
            yield book
    except FileCreateError as error:
        # XlsxWriter leaves its zip file open, which would fail again, aloud, when it is collected.
        [cause] = error.args
        target.file = io.BytesIO()
        traceback.clear_frames(cause.__traceback__)
        raise cause from None


def _write_workbook(file: IO[bytes], columns: ResultColumns, pieces: Iterable[Piece]) -> None:
    """Write the results as one sheet, and refuse any that Excel could not hold whole."""
    if len(columns.header) > MOST_WORKBOOK_COLUMNS:
        hints = use(keep=None), use("with fewer names", fields=None)
        raise InputError(f"a workbook holds at most {MOST_WORKBOOK_COLUMNS:,} columns.", *hints)
    with _workbook(file) as book:
        sheet = _Sheet(book)
        sheet.append(columns.header)
        for piece in pieces:
            numbers = (piece.lined_up(part.tolist(), ()) for part in columns.numbers(piece).values())
            single = ([[cell] for cell in column] for column in columns.single_columns(piece))
            for line in zip(*single, *numbers, strict=True):
                sheet.append(chain(*line))


def encoded(format: OutputFormat, columns: ResultColumns, pieces: Iterable[Piece], style: CsvStyle) -> Iterator[bytes]:
    """Yield the bytes of a file of results as CSV, as JSON Lines or, once it is complete, as a workbook."""
    if format == "csv":
        yield from csv_pieces(columns, pieces, style)
    elif format == "xlsx":
        with tempfile.TemporaryFile() as file:
            _write_workbook(file, columns, pieces)
            file.seek(0)
            yield from iter(partial(file.read, WORKBOOK_PIECE_BYTES), b"")
    else:
        yield from (_json_line(row) for piece in pieces for row in columns.objects(piece))


def _json_line(row: dict[str, Any]) -> bytes:
    try:
        return orjson.dumps(row) + b"\n"
    except orjson.JSONEncodeError:
        return _json_line({name: json_cell(cell) for name, cell in row.items()})


def output_format(options: Output) -> OutputFormat:
    """Return the format that the options name, or that the output's ending implies."""
    named = ending(options.output.name) if options.output else "csv"
    # Of the workbooks that can be read, only .xlsx can be written.
    named = named if ENDINGS.get(named) == "xlsx" else ENDINGS.get(named, "csv")
    if options.output_format is None and named not in get_args(OutputFormat):
        raise InputError(
            f"cannot write {named} to {options.output}.", "end its name with .csv, .xlsx, .jsonl or .parquet"
        )
    return options.output_format or cast(OutputFormat, named)


def write_results(
    options: Output, version: str, source: KeptInput, columns: ResultColumns, pieces: Iterable[Piece]
) -> list[Message]:
    """Write results to the options' output, whole or not at all. Return warnings for whoever will open the file."""
    format = output_format(options)
    warnings: list[Message] = []

    def prepared(piece: Piece) -> Piece:
        if format == "csv" and not warnings:
            ids = piece.field("id") if columns.with_ids else ()
            warnings.extend(apostrophe_warnings(chain(ids, *piece.kept)))
        return source.with_numbers(piece) if format == "xlsx" else piece

    inputs = [Path(table.file.name) for table in source.source.tables]
    with whole_file(options.output, *inputs, format=format) as file:
        if format == "parquet":
            _write_parquet(file, version, source, columns, pieces)
        else:
            style = source.style(columns.label_names) if format == "csv" else PLAIN
            file.writelines(encoded(format, columns, map(prepared, pieces), style))
    return warnings


def _write_parquet(
    file: IO[bytes], version: str, source: KeptInput, columns: ResultColumns, pieces: Iterable[Piece]
) -> None:
    import pyarrow.parquet as pq

    own_types = (source.table.arrow_types.get(name, pa.string()) for name, _ in source.headers)
    types = dict(zip_longest(columns.kept_keys, own_types, fillvalue=pa.string()))  # A sheet adds columns of text.
    fields = [name for name in ARROW_TYPES if name in columns.keys]
    types |= {columns.keys[name]: ARROW_TYPES[name] for name in fields}
    schema = pa.schema(types, {"model_version": version, "label_names": orjson.dumps(columns.label_names)})
    waiting = []
    with pq.ParquetWriter(file, schema) as writer:
        for piece in pieces:
            values = piece.kept_columns
            values += [_number_lists(piece, name) if name in NUMBER_FIELDS else piece.field(name) for name in fields]
            arrays = [
                pa.array(list(map(_text, some)) if kind == pa.string() else some, kind)
                for some, kind in zip(values, schema.types, strict=True)
            ]
            waiting.append(pa.Table.from_arrays(arrays, schema=schema))
            if sum(map(len, waiting)) * (len(columns.label_names) + len(columns.kept)) >= ROW_GROUP_CELLS:
                writer.write_table(pa.concat_tables(waiting))
                waiting.clear()
        if waiting:
            writer.write_table(pa.concat_tables(waiting))


def _number_lists(piece: Piece, name: str) -> Any:
    """Return a field of numbers as a list for each line, without a Python object for each number if that can be."""
    if not all(piece.filled):
        return piece.field(name)
    numbers = piece.predicted[name]
    return pa.FixedSizeListArray.from_arrays(numbers.ravel(), numbers.shape[1])


def _text(cell: Any) -> str | None:
    return cell if cell is None or isinstance(cell, str) else spelt(cell)
