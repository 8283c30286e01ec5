"""Parquet, a few row groups at a time."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from jmllc.data.table import Chunk, Table, column_of
from jmllc.model.inputs import cells

SECTION_ROWS = 2**16  # the least that is worth sending to a worker


class Parquet(Table):
    unit = "row"

    @contextmanager
    def _opened(self) -> Iterator[pq.ParquetFile]:
        with self.file.binary(seekable=True) as stream:
            try:
                # Buffered reads keep memory flat even if the file is one huge row group.
                yield pq.ParquetFile(stream, buffer_size=2**16, pre_buffer=False)
            except (pa.ArrowException, OSError) as error:
                raise self.error(f"this is not a readable Parquet file ({error}).") from None

    def survey(self) -> None:
        with self._opened() as file:
            self.names = [cells.string(name) for name in file.schema_arrow.names]
            self.groups: dict[int, list[int]] = {}
            start = rows = 0
            for group in range(file.num_row_groups):
                start = rows if rows - start >= SECTION_ROWS else start
                self.groups.setdefault(start, []).append(group)
                rows += file.metadata.row_group(group).num_rows

    def sections(self) -> list[int]:
        return list(self.groups)

    def chunks(self, start: int = 0) -> Iterator[Chunk]:
        with self._opened() as file:
            for batch in file.iter_batches(self.rows_per_chunk(), self.groups[start], use_threads=False):
                columns = {name: _simple(column) for name, column in zip(self.names, batch.columns, strict=True)}
                yield self.chunk(columns, start + 1 + np.arange(len(batch)))
                start += len(batch)


def _simple(column: pa.Array) -> pa.Array:
    """The column as numbers, booleans or strings, the types that the other formats give."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _simple(column.dictionary_decode())
    if pa.types.is_float16(kind) or (pa.types.is_decimal(kind) and kind.scale > 0):
        return column.cast(pa.float64())
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        return column
    if pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType):
        return column_of(column.to_pylist())
    if pa.types.is_fixed_size_binary(kind):
        return _hexadecimal(column)
    try:
        return column.cast(pa.string())  # whole decimals too: warehouses keep ids in them, too long for a float
    except pa.ArrowInvalid:
        return _hexadecimal(column)


def _hexadecimal(column: pa.Array) -> pa.Array:
    return column_of([value.hex() if isinstance(value, bytes) else value for value in column.to_pylist()])
