"""Layouts that answer for each label in turn: a column for each, a vector of flags, or an object of them."""

import math
import re
from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow.compute as pc

from jmllc.core.arrays import Array, as_dense
from jmllc.data.columns.conversion import attempt, codes_of, converted
from jmllc.data.formats.table import Chunk
from jmllc.data.labels.census import MARKED, LabelCensus
from jmllc.data.labels.lists import flag_object, plain_list
from jmllc.data.labels.statements import Statements
from jmllc.data.labels.values import UNKNOWN, USUAL_VALUES, VALUES_CONSULTED, LabelValues, plain_value
from jmllc.errors import CellError
from jmllc.model.inputs import cells
from jmllc.model.inputs.reading import LabelLayout


def holds_flags(chunk: Chunk, name: str, values: LabelValues = USUAL_VALUES) -> bool:
    try:
        found = {values.flag(value) for value in chunk.column(name).unique().to_pylist()}
    except ValueError:
        return False
    return not (MARKED in found and 1.0 in found)  # "x" beside "y" are two names


def is_label_column(chunk: Chunk, name: str) -> bool:
    """Whether it holds flags, and not only blanks."""
    return holds_flags(chunk, name) and any(
        USUAL_VALUES.flag(cell) >= 0 for cell in chunk.column(name).unique().to_pylist()
    )


def vector_of(cell: Any, values: LabelValues) -> list[float] | None:
    """The flags of [0, 1, 1], [0. 1. 1.], 0;1;1 or 011."""
    text = re.sub(r"^(tensor|c)?[\[({]+|[\])}]+$", "", plain_list(cells.string(cell))).strip()
    items = list(text) if re.fullmatch("[01]{2,}", text) else re.split(r"\s*[,;|]\s*|\s+", text)
    flags = [attempt(values.flag, item.strip("'\"")) for item in items]
    plain = len(flags) > 1 and None not in flags and MARKED not in flags
    return [value for value in flags if value is not None] if plain else None


def _statements(
    chunk: Chunk, names: list[str], columns: list[str], flags: Array, layout: LabelLayout, census: LabelCensus
) -> Statements:
    for value in (-1.0, 0.0, MARKED):
        census.values.update((columns[at], value) for at in np.flatnonzero((flags == value).any(axis=0)))
    blank = np.isnan(flags)
    for at in np.flatnonzero(blank.any(axis=0)) if layout.blank is None else ():
        census.blanks.setdefault(columns[at], chunk.place(int(np.argmax(blank[:, at]))))
    if layout.blank == "drop":
        flags[blank.any(axis=1)] = np.nan
    elif layout.blank != "unknown":
        flags[blank] = 0
    flags[flags == UNKNOWN] = np.nan
    return Statements.of_flags(names, flags)


@dataclass(frozen=True)
class FlagColumns:
    labels: dict[str, str]  # by column
    layout: LabelLayout
    values: LabelValues
    options: dict[str, str] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return list(self.labels.values())

    def _plain_numbers(self, chunk: Chunk) -> Array | None:
        """Where the columns are stored together, and need no closer look."""
        columns, unknown = list(self.labels), self.values.unknown
        if (
            chunk.matrix is None
            or self.values.yes | self.values.no
            or not all(name in chunk.matrix_places for name in columns)
        ):
            return None
        flags = np.array(as_dense(chunk.matrix[:, [chunk.matrix_places[name] for name in columns]]), float)
        unchecked = (flags == attempt(cells.number, unknown)) | (np.isnan(flags) & (unknown == "?"))
        is_plain = (np.isin(flags, (-1, 0, 1)) | np.isnan(flags) | unchecked).all()
        return np.where(unchecked, UNKNOWN, flags) if is_plain else None

    def _cells(self, chunk: Chunk) -> Array:
        readers = {name: partial(self.values.flag, ticked=self.options.get(name)) for name in self.labels}
        try:
            return np.column_stack([converted(chunk, name, read, float) for name, read in readers.items()])
        except CellError as error:
            counts = Counter[str]()
            for name in self.labels:
                for found in pc.value_counts(chunk.column(name))[:VALUES_CONSULTED].to_pylist():
                    counts[plain_value(found["values"])] += found["counts"]
            raise error.with_cures(*self.values.cures(counts)) from None

    def read(self, chunk: Chunk, census: LabelCensus) -> Statements:
        flags = self._cells(chunk) if (plain := self._plain_numbers(chunk)) is None else plain
        return _statements(chunk, self.names, list(self.labels), flags, self.layout, census)


@dataclass(frozen=True)
class FlagVector:
    column: str
    names: list[str]
    layout: LabelLayout
    values: LabelValues

    def _flags(self, cell: Any) -> list[float]:
        if self.values.is_unknown(cell):
            return [UNKNOWN] * len(self.names)
        if cells.is_missing(cell) or cell == "[]":
            return [math.nan] * len(self.names)
        if len(flags := vector_of(cell, self.values) or []) != len(self.names):
            raise ValueError(f"is not a vector of {len(self.names)} flags, one for each label")
        return flags

    def read(self, chunk: Chunk, census: LabelCensus) -> Statements:
        flags = converted(chunk, self.column, self._flags, (float, len(self.names)))
        return _statements(chunk, self.names, [self.column] * len(self.names), flags, self.layout, census)


@dataclass(frozen=True)
class FlagObjects:
    """{"a": true, "b": false}, where a label that is absent or null is unknown."""

    column: str
    layout: LabelLayout
    values: LabelValues
    names: list[str] = field(default_factory=list)  # only the cells tell

    def _flags(self, cell: Any) -> dict[str, float]:
        if (found := {} if cells.is_missing(cell) else flag_object(cells.string(cell))) is None:
            raise ValueError("is not an object of true and false values")
        return {name: self.values.flag(value) for name, value in found.items()}

    def read(self, chunk: Chunk, census: LabelCensus) -> Statements:
        objects = converted(chunk, self.column, self._flags, object)
        codes = codes_of(chunk.column(self.column))
        objects = objects[np.unique(codes, return_index=True)[1]]
        names = sorted({name for found in objects for name in found})
        flags = np.array([[found.get(name, UNKNOWN) for name in names] for found in objects], float)[codes]
        return _statements(chunk, names, [self.column] * len(names), flags, self.layout, census)
