"""Predictions as a frame of the kind that the rows came in."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from jmllc.data.files.frames import is_polars
from jmllc.data.results.kept import KeptInput
from jmllc.data.results.writers import ARROW_TYPES
from jmllc.data.values import column_of
from jmllc.model.results import NUMBER_FIELDS, Piece, ResultColumns


def result_table(source: KeptInput, columns: ResultColumns, pieces: Iterable[Piece]) -> pa.Table:
    """With the columns of a CSV of results, and the names of labels as lists."""
    single = [name for name in columns.keys if name not in NUMBER_FIELDS]
    cells: dict[str, list[Any]] = {name: [] for name in single}
    numbers: dict[str, list[pa.Array]] = {name: [] for name in columns.keys if name in NUMBER_FIELDS}
    kept: list[list[Any]] = [[] for _ in columns.kept]
    blank = [None] * len(columns.label_names)
    for piece in pieces:
        records = [record or {} for record in piece.records]
        for name, values in cells.items():
            values += [record.get(name) for record in records]
        for name, parts in numbers.items():
            parts.append(pa.array([record.get(name, blank) for record in records], ARROW_TYPES[name]).flatten())
        for at, values in enumerate(kept):
            values += [row[at] for row in piece.kept]
    kinds = [source.table.arrow_types.get(name) for name in source.written_names]
    arrays = [pa.array(values, kind) if kind else column_of(values) for values, kind in zip(kept, kinds, strict=True)]
    arrays += [column_of(cells[name]) if name == "id" else pa.array(cells[name], ARROW_TYPES[name]) for name in single]
    for name, parts in numbers.items():
        flat = pa.chunked_array(parts, ARROW_TYPES[name].value_type).combine_chunks()
        arrays += [flat.take(np.arange(label, len(flat), len(blank))) for label in range(len(blank))]
    return pa.Table.from_arrays(arrays, [*columns.kept_keys, *columns.header[len(columns.kept) :]])


def like(given: Any, table: pa.Table) -> Any:
    """Polars for Polars, Arrow for Arrow, and otherwise pandas, with the index of a pandas frame."""
    if isinstance(given, pa.Table | pa.RecordBatch | pa.RecordBatchReader):
        return table
    if is_polars(given):
        import polars

        return polars.from_arrow(table)
    frame = table.to_pandas()
    for column in table.schema:
        if pa.types.is_list(column.type):  # Arrow would give arrays, which `==` and `if` treat otherwise
            frame[column.name] = pd.Series(table[column.name].to_pylist(), dtype=object)
    return frame.set_axis(given.index) if isinstance(given, pd.DataFrame) else frame
