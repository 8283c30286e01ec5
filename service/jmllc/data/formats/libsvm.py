"""Multi-label LIBSVM, with or without the Extreme Classification header `rows features labels`.

scikit-learn's reader drops the rows that hold nothing, which would misalign predictions, so lines are split here.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa

from jmllc.core.arrays import Array, as_sparse
from jmllc.data.formats.table import MOST_COLUMNS, Chunk, Table
from jmllc.problems import Doubt, quoted, use

LABELS = "labels"
WIDEST = 2_000_000
FEATURE_BYTES = 700  # for a feature's name, type and place
_HEADER = re.compile(r"\s*([0-9]+)\s+([0-9]+)\s+([0-9]+)\s*")
_ROW = re.compile(r"\s*((?:[-+]?[\w.]+(?:\s*,\s*[-+]?[\w.]+)*)(?=\s|$))?(.*)", re.DOTALL)

Row = tuple[int, str, list[int], list[float]]


class Libsvm(Table):
    nameless = True

    def _lines(self) -> Iterator[tuple[int, str]]:
        """An empty line is a row, unless only empty lines follow it and no header counts it."""
        self.header: list[int] | None = None
        rows, waiting = 0, []
        with self.file.text(self.dialect.encoding) as text:
            for at, line in enumerate(text, 1):
                if line == "\n":
                    waiting.append((at, ""))
                elif not rows and not self.header and (header := _HEADER.fullmatch(line)):
                    self.header, waiting = [int(count) for count in header.groups()], []
                elif not line.lstrip().startswith("#"):
                    yield from [*waiting, (at, line.partition("#")[0])]
                    rows, waiting = rows + len(waiting) + 1, []
        if self.header:
            if not rows <= self.header[0] <= rows + len(waiting):
                raise self.error(f"the header promises {self.header[0]:,} rows, but there are {rows:,}.")
            yield from waiting[: self.header[0] - rows]

    def _rows(self) -> Iterator[Row]:
        for at, line in self._lines():
            match = _ROW.fullmatch(line)
            assert match
            indices, values = [], []
            for entry in match[2].split():
                index, _, value = entry.partition(":")
                try:
                    indices.append(int(index))
                    values.append(float(value))
                except ValueError:
                    raise self.error(f"{quoted(entry)} is not index:value, as in `1,4 2:0.5 7:1`.", line=at) from None
            if len(set(indices)) < len(indices) or not all(0 <= index < WIDEST for index in indices):
                raise self.error(f"feature indices must be distinct, from 0 to {WIDEST - 1:,}.", line=at)
            yield at, match[1] or "", indices, values

    def survey(self) -> None:
        seen = np.zeros(WIDEST, bool)
        for _, _, indices, _ in self._rows():
            seen[indices] = True
            self.row_bytes = max(self.row_bytes, 8 * len(indices))
        self.used = np.flatnonzero(seen)
        lowest, highest = int(self.used.min(initial=1)), int(self.used.max(initial=-1))
        schema, declared = self.purpose.schema, self.header[1] if self.header else None
        base = self.dialect.index_base
        if base is None:
            base = int(lowest > 0 and (declared is None or highest == declared))
            if schema and lowest > 0 and highest < len(schema.features):
                guess = f"Took the indices in {self.file.name} to count from {base}."
                self.notes.append(Doubt(guess, use("if they do not", index_base=1 - base)))
        width = self.dialect.width or (len(schema.features) if schema else declared) or highest + 1 - base
        if not 0 < width <= WIDEST:
            raise self.error("the file is empty, or has no features." if width <= 0 else f"over {WIDEST:,} features.")
        if highest >= base + width:
            if schema is None:
                raise self.error(f"there is an index {highest}, but the header promises {width:,} features.")
            ignored = f"Indices above {base + width - 1} in {self.file.name} were not in training: ignored."
            self.notes.append(Doubt(ignored))
        self.dialect = replace(self.dialect, index_base=base, width=width)
        self.indices = self._feature_indices(base, width)
        self.require_memory(FEATURE_BYTES * len(self.indices), "hash the features into fewer indices")
        self.index_range = [base, base + width] if len(self.indices) < width else []
        self.matrix_names = [f"f{index}" for index in self.indices.tolist()]
        self.names, self.own_labels = [LABELS, *self.matrix_names], [LABELS]

    def _feature_indices(self, base: int, width: int) -> Array:
        """All of the range, unless it is vast and mostly unused, as hashing leaves it."""
        if schema := self.purpose.schema:
            return schema.indices if schema.index_range else base + np.arange(width)
        used = self.used if self.purpose.indices is None else self.purpose.indices
        if width <= MOST_COLUMNS or not 0 < len(used) < width / 2:
            return base + np.arange(width)
        self.notes.append(f"Only the {len(used):,} of {width:,} indices that some row uses are features.")
        return used

    def chunks(self, start: int = 0) -> Iterator[Chunk]:
        rows, base, width = self._rows(), self.dialect.index_base or 0, len(self.matrix_names)
        while part := list(islice(rows, min(4096, max(8, self.chunk_bytes // self.row_bytes)))):
            lines, labels, indices, values = zip(*part, strict=True)
            row = np.repeat(np.arange(len(part)), [len(some) for some in indices])
            index = np.concatenate(indices).astype(int)
            if (index < base).any():
                problem = "index 0, but indices count from 1, as in training."
                raise self.error(
                    problem, use("in training, to use it", index_base=0), line=lines[row[np.argmin(index)]]
                )
            column = self.indices.searchsorted(index)
            known = self.indices.take(column, mode="clip") == index
            matrix = as_sparse((np.concatenate(values)[known], (row[known], column[known])), (len(part), width))
            yield self.chunk({LABELS: pa.array(labels, pa.string())}, lines, matrix)
