"""Write predictions in each format."""

from collections.abc import Iterable
from itertools import chain
from typing import IO, Any

import orjson
import pyarrow as pa

from jmllc.data.results.kept import KeptInput
from jmllc.data.results.workbook import write_workbook
from jmllc.data.values import json_cell, spelt
from jmllc.model.csv_output import CsvWriter, apostrophe_warnings
from jmllc.model.results import FLAG_FIELDS, NAME_FIELDS, OutputFormat, Piece, ResultColumns
from jmllc.problems import Message

ROW_GROUP_CELLS = 2**20
ARROW_TYPES = (
    {"id": pa.string()}  # since a later chunk may hold an id that is not a number
    | dict.fromkeys(NAME_FIELDS, pa.list_(pa.string()))
    | {"vector": pa.list_(pa.int8()), "scores": pa.list_(pa.float64()), "probabilities": pa.list_(pa.float64())}
    | dict.fromkeys(FLAG_FIELDS, pa.bool_())
)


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
