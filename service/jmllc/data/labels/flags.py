"""Layouts that answer for each label in turn: a column for each, a vector of flags, or an object of them."""

import math
import re
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from jmllc.core.arrays import Array, as_dense
from jmllc.data.columns.conversion import attempt, codes_of, converted
from jmllc.data.formats.table import Chunk
from jmllc.data.labels.census import MARKED, LabelCensus
from jmllc.data.labels.lists import flag_object, plain_list
from jmllc.data.labels.statements import Statements
from jmllc.model.inputs import cells
from jmllc.model.inputs.reading import LabelLayout
from jmllc.problems import use

MARKS = frozenset({"x", "✓", "✔", "☑", "✅", "×", "*", "•", "+", "checked", "selected"})
# Spreadsheets write true and false in their own language.
WORDS = (
    cells.TRUTH
    | dict.fromkeys(("wahr", "ja", "vrai", "oui", "verdadero", "sí", "vero", "sì"), 1.0)
    | dict.fromkeys(("falsch", "nein", "faux", "non", "falso", "unchecked", "unselected", "not selected", "☐"), 0.0)
)
UNKNOWN = -2.0
NOT_A_FLAG = "is not a label value: 0/1, ±1, true/false, yes/no, or x against blanks"
UNKNOWN_CURE = use("with that value if it means that nobody has checked", unknown_label=None)


def _folded(cell: Any) -> str:
    return re.sub(r"(?<=\d)[.,]0*$", "", cells.string(cell).casefold().replace("−", "-"))


def is_unknown(cell: Any, unknown: str | None) -> bool:
    return unknown is not None and _folded(cell) == _folded(unknown)


def flag(cell: Any, unknown: str | None = None, option: str | None = None) -> float:
    """1, 0 or −1 as written, MARKED, UNKNOWN, or NaN for a blank. A form may tick a box by writing its `option`."""
    text = _folded(cell)
    if is_unknown(cell, unknown):
        return UNKNOWN
    if text in MARKS or (text and option and text == _folded(option)):
        return MARKED
    if text in ("-1", "+1"):
        return float(text)
    if text in WORDS or cells.is_missing(text):
        return WORDS.get(text, math.nan)
    if option == "":  # its text has not been seen yet
        return MARKED
    raise ValueError(NOT_A_FLAG)


def holds_flags(chunk: Chunk, name: str, unknown: str | None = None) -> bool:
    try:
        found = {flag(value, unknown) for value in chunk.column(name).unique().to_pylist()}
    except ValueError:
        return False
    return not (MARKED in found and 1.0 in found)  # "x" beside "y" are two names


def is_label_column(chunk: Chunk, name: str) -> bool:
    """Whether it holds flags, and not only blanks."""
    return holds_flags(chunk, name) and any(flag(cell) >= 0 for cell in chunk.column(name).unique().to_pylist())


def vector_of(cell: Any, unknown: str | None) -> list[float] | None:
    """The flags of [0, 1, 1], [0. 1. 1.], 0;1;1 or 011."""
    text = re.sub(r"^(tensor|c)?[\[({]+|[\])}]+$", "", plain_list(cells.string(cell))).strip()
    items = list(text) if re.fullmatch("[01]{2,}", text) else re.split(r"\s*[,;|]\s*|\s+", text)
    flags = [attempt(flag, item.strip("'\""), unknown) for item in items]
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
    options: dict[str, str] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return list(self.labels.values())

    def read(self, chunk: Chunk, census: LabelCensus) -> Statements:
        columns, unknown = list(self.labels), self.layout.unknown
        if chunk.matrix is not None and all(name in chunk.matrix_places for name in columns):
            flags = np.array(as_dense(chunk.matrix[:, [chunk.matrix_places[name] for name in columns]]), float)
            marked = flags == attempt(cells.number, unknown)
            if (odd := ~(np.isin(flags, (-1, 0, 1)) | np.isnan(flags) | marked)).any():
                row, column = np.argwhere(odd)[0]
                raise chunk.error(int(row), columns[column], f"{NOT_A_FLAG}.", UNKNOWN_CURE)
            flags[marked | (np.isnan(flags) & (unknown == "?"))] = UNKNOWN
        else:
            readers = {name: partial(flag, unknown=unknown, option=self.options.get(name)) for name in columns}
            flags = np.column_stack([converted(chunk, name, readers[name], float, UNKNOWN_CURE) for name in columns])
        return _statements(chunk, self.names, columns, flags, self.layout, census)


@dataclass(frozen=True)
class FlagVector:
    column: str
    names: list[str]
    layout: LabelLayout

    def _flags(self, cell: Any) -> list[float]:
        if is_unknown(cell, self.layout.unknown):
            return [UNKNOWN] * len(self.names)
        if cells.is_missing(cell) or cell == "[]":
            return [math.nan] * len(self.names)
        if len(flags := vector_of(cell, self.layout.unknown) or []) != len(self.names):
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
    names: list[str] = field(default_factory=list)  # only the cells tell

    def _flags(self, cell: Any) -> dict[str, float]:
        if (found := {} if cells.is_missing(cell) else flag_object(cells.string(cell))) is None:
            raise ValueError("is not an object of true and false values")
        return {name: flag(value, self.layout.unknown) for name, value in found.items()}

    def read(self, chunk: Chunk, census: LabelCensus) -> Statements:
        objects = converted(chunk, self.column, self._flags, object)
        codes = codes_of(chunk.column(self.column))
        objects = objects[np.unique(codes, return_index=True)[1]]
        names = sorted({name for found in objects for name in found})
        flags = np.array([[found.get(name, UNKNOWN) for name in names] for found in objects], float)[codes]
        return _statements(chunk, names, [self.column] * len(names), flags, self.layout, census)
