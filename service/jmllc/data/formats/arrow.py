"""Arrow's own files (Feather, and the streams that Hugging Face saves), and what Parquet shares with them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pyarrow as pa

from jmllc.core.arrays import slices
from jmllc.data import tools
from jmllc.data.formats.table import Chunk, Table
from jmllc.data.values import column_of
from jmllc.model.inputs import cells

SECONDS = {"s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}


class ArrowTable(Table):
    """A file whose columns have Arrow's types."""

    unit = "row"

    def adopt(self, schema: pa.Schema) -> None:
        self.names = [cells.string(name) for name in schema.names]
        self.arrow_types = dict(zip(self.names, schema.types, strict=True))
        self.class_names = tools.class_names(schema) or {}

    def chunk_of(self, batch: pa.RecordBatch, start: int) -> Chunk:
        columns = {name: _simple(column) for name, column in zip(self.names, batch.columns, strict=True)}
        originals = {name: [column] for name, column in zip(self.names, batch.columns, strict=True)}
        return replace(self.chunk(columns, start + 1 + np.arange(len(batch))), originals=originals)


class Arrow(ArrowTable):
    @contextmanager
    def _opened(self) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
        with self.file.binary(seekable=True) as stream:
            is_feather = stream.read(6) == b"ARROW1"
            stream.seek(0)
            try:
                if is_feather:
                    file = pa.ipc.open_file(stream)
                    yield file.schema, map(file.get_batch, range(file.num_record_batches))
                else:
                    batches = pa.ipc.open_stream(stream)
                    yield batches.schema, batches
            except (pa.ArrowException, OSError) as error:
                raise self.error(f"this is not a readable Arrow file ({error}).") from None

    def survey(self) -> None:
        with self._opened() as (schema, _):
            self.adopt(schema)

    def chunks(self, start: int = 0) -> Iterator[Chunk]:
        with self._opened() as (_, batches):
            for batch in batches:
                self.row_bytes = 1 + batch.nbytes // max(1, len(batch))
                for part in slices(len(batch), self.rows_per_chunk()):
                    yield self.chunk_of(batch[part], start + part.start)
                start += len(batch)


def _simple(column: pa.Array) -> pa.Array:
    """The column as numbers, booleans or strings, the types that the other formats give."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _simple(column.dictionary).take(column.indices)
    if pa.types.is_float16(kind) or (pa.types.is_decimal(kind) and kind.scale > 0):
        return column.cast(pa.float64())
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        return column
    if pa.types.is_duration(kind):
        return pa.array(column.cast(pa.int64()).to_numpy(zero_copy_only=False) * SECONDS[kind.unit], from_pandas=True)
    if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType) and pa.types.is_floating(
        kind.value_type
    ):
        return column.cast(pa.list_(kind.value_type))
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
