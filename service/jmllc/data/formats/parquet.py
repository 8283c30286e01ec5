"""Parquet, a few row groups at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from jmllc.data.formats.arrow import ArrowTable
from jmllc.data.formats.table import Chunk

SECTION_ROWS = 2**16  # the least that is worth sending to a worker


class Parquet(ArrowTable):
    @contextmanager
    def _opened(self) -> Iterator[Any]:
        import pyarrow.parquet as pq

        with self.file.binary(seekable=True) as stream:
            try:
                # Buffered reads keep memory flat even if the file is one huge row group.
                yield pq.ParquetFile(stream, buffer_size=2**16, pre_buffer=False)
            except (pa.ArrowException, OSError) as error:
                raise self.error(f"this is not a readable Parquet file ({error}).") from None

    def survey(self) -> None:
        with self._opened() as file:
            self.adopt(file.schema_arrow)
            self.groups: dict[int, list[int]] = {}
            start = rows = 0
            for group in range(file.num_row_groups):
                start = rows if rows - start >= SECTION_ROWS else start
                self.groups.setdefault(start, []).append(group)
                about = file.metadata.row_group(group)
                rows += about.num_rows
                self.row_bytes = max(self.row_bytes, about.total_byte_size // max(1, about.num_rows))

    def sections(self) -> list[int]:
        return list(self.groups)

    def chunks(self, start: int = 0) -> Iterator[Chunk]:
        with self._opened() as file:
            for batch in file.iter_batches(self.rows_per_chunk(), self.groups[start], use_threads=False):
                yield self.chunk_of(batch, start)
                start += len(batch)
