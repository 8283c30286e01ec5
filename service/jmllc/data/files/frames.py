"""A pandas, Polars or Arrow frame as an Arrow file in memory, so that it is read as any file is."""

from typing import Any

import pyarrow as pa

from jmllc.data.files.file import File
from jmllc.data.values import column_of
from jmllc.errors import InputError

NAME = "the frame"


def frame_file(frame: Any) -> File:
    table = _arrow_table(frame).combine_chunks()  # so that the digest does not depend on how it was chunked
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return File(NAME, sink.getvalue().to_pybytes(), "arrow")


def is_polars(frame: Any) -> bool:
    """Eager or lazy. Polars need not be installed."""
    return hasattr(frame, "collect_schema") and hasattr(frame, "lazy")


def _arrow_table(frame: Any) -> pa.Table:
    if hasattr(frame, "iloc") and hasattr(frame, "columns"):  # pandas; Arrow would make a column of its index
        columns = [_pandas_column(column) for _, column in frame.items()]
        return pa.Table.from_arrays(columns, [str(name) for name in frame.columns])
    if is_polars(frame):
        return frame.lazy().collect().to_arrow()
    if hasattr(frame, "__arrow_c_stream__") and not hasattr(frame, "dtype"):
        return pa.table(frame)
    raise InputError(f"the data must be a path, or a pandas, Polars or Arrow frame, not a {type(frame).__name__}.")


def _pandas_column(column: Any) -> pa.Array:
    try:
        converted = pa.array(column, from_pandas=True)
        if not isinstance(getattr(converted.type, "value_type", converted.type), pa.ExtensionType):
            return converted
    except (pa.ArrowException, TypeError, OverflowError):
        pass
    # Cells of mixed types, or of pandas' own, such as periods.
    return column_of(column.astype(object).where(column.notna(), None).tolist())
