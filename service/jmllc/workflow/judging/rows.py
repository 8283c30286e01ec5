"""The rows of a labelled file, and how a report names them."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Self

import numpy as np

from jmllc.core.arrays import Array, slices
from jmllc.data.dataset import FILE_SHIFT, Batch
from jmllc.data.files.source import ENDINGS, Source, ending, path_of, whole_file
from jmllc.data.reading.later import LabelledInput
from jmllc.errors import InputError
from jmllc.model.csv_output import csv_text
from jmllc.model.inputs.identity import content_keys
from jmllc.model.predictor import ROWS_AT_A_TIME, Predictor
from jmllc.model.results import joined_names
from jmllc.problems import option

Line = dict[str, Any]


def small_batches(source: LabelledInput) -> Iterator[Batch]:
    return (batch[part] for batch in source.batches() for part in slices(len(batch), ROWS_AT_A_TIME))


def trained_on(model: Predictor, batch: Batch) -> int:
    return int(model.was_trained_on(content_keys(batch.rows, loose=True)).sum())


def overlap_warnings(seen: int, rows: int) -> list[str]:
    """A few rows repeat in most data."""
    problem = f"{seen:,} of the {rows:,} rows are also in the training data, which flatters the figures."
    return [problem] if seen > 0.05 * rows else []


def names_in(cells: Array, names: Sequence[str]) -> list[str]:
    """Of one row."""
    return [names[label] for label in np.flatnonzero(cells).tolist()]


@dataclass(frozen=True)
class RowNames:
    """What lets a person find a row again: its place and its id, and its texts and categories to know it by."""

    files: list[str]
    has_ids: bool
    textual: list[str]

    @classmethod
    def of(cls, labelled: LabelledInput) -> Self:
        source = labelled.source
        textual = [feature.name for feature in source.reader.schema.textual]
        return cls([table.file.name for table in source.tables], bool(source.id_column), textual)

    def header(self, findings: Sequence[str]) -> list[str]:
        """A feature may be called anything, so its column has a prefix."""
        place = [*["file"] * (len(self.files) > 1), "row", *["id"] * self.has_ids]
        return [*place, *findings, *(f"input:{name}" for name in self.textual)]

    def line(self, batch: Batch, at: int, findings: Line) -> Line:
        """Rows are counted from 1, below the header."""
        file, row = divmod(int(batch.positions[at]), 2**FILE_SHIFT)
        place = [*[self.files[file]] * (len(self.files) > 1), row + 1, *([] if batch.ids is None else [batch.ids[at]])]
        return dict(
            zip(self.header(list(findings)), [*place, *findings.values(), *batch.rows.strings[at]], strict=True)
        )


def report_file(path: Path | None, named_by: str, data: Source) -> AbstractContextManager[IO[bytes] | None]:
    if path is None:
        return nullcontext()
    if ENDINGS.get(ending(path.name), "csv") != "csv":
        raise InputError(option(named_by) + " writes CSV, so end its name with .csv.")
    return whole_file(path, path_of(data))


def csv_lines(lines: Sequence[Line]) -> bytes:
    def spelt(cell: Any) -> Any:
        return joined_names(cell) if isinstance(cell, list) else str(cell).lower() if type(cell) is bool else cell

    return csv_text(list(map(spelt, line.values())) for line in lines).encode()
