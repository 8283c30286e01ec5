"""Reading labels: a column for each, or one column of lists."""

import math
import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from jmllc.core.arrays import Array, as_dense
from jmllc.data.columns.conversion import converted, distinct
from jmllc.data.labels.lists import bracketed
from jmllc.data.table import Chunk
from jmllc.errors import InputError, quoted
from jmllc.model.inputs import cells
from jmllc.model.inputs.reading import LabelLayout
from jmllc.model.inputs.schema import MOST_LABELS

SEPARATORS = ";|,\n"
MARKS = frozenset({"x", "✓", "✔", "☑", "✅", "×", "*", "•", "+", "checked"})
# Spreadsheets write true and false in their own language.
WORDS = (
    cells.TRUTH
    | dict.fromkeys(("wahr", "ja", "vrai", "oui", "verdadero", "sí", "vero", "sì"), 1.0)
    | dict.fromkeys(("falsch", "nein", "faux", "non", "falso"), 0.0)
)
VECTOR_VALUES = frozenset({"0", "1", "-1", "0.0", "1.0", "true", "false"})
MARKED = 2.0  # a yes that makes blanks in its column plainly mean no
NOT_A_FLAG = "is not a label value: 0/1, ±1, true/false, yes/no, or x against blanks"
MOST_NAMES = 100 * MOST_LABELS  # before the rare ones are dropped


def flag(cell: Any) -> float:
    """1, 0 or −1 as written, MARKED, or NaN for a blank."""
    text = cells.string(cell).casefold().replace("−", "-")
    if text in MARKS:
        return MARKED
    if whole := re.fullmatch(r"([+-]?1|0)(?:[.,]0+)?", text):
        return float(whole[1])
    if text not in WORDS and not cells.is_missing(text):
        raise ValueError(NOT_A_FLAG)
    return WORDS.get(text, math.nan)


def holds_flags(chunk: Chunk, name: str) -> bool:
    try:
        found = {flag(value) for value in chunk.column(name).unique().to_pylist()}
    except ValueError:
        return False
    return not (MARKED in found and 1.0 in found)  # "x" beside "y" are two names


@dataclass
class LabelCensus:
    """What a pass over the labels has seen. Those of parts add up to that of the whole."""

    positives: Counter[str] = field(default_factory=Counter)
    rows: int = 0  # those kept
    unlabelled: int = 0
    blank_rows: int = 0
    separators: dict[str, str] = field(default_factory=dict)  # each with the first place it was seen
    blanks: dict[str, str] = field(default_factory=dict)  # likewise, by column
    values: set[tuple[str, float]] = field(default_factory=set)  # (column, flag) for all but plain yeses

    def __iadd__(self, other: Self) -> Self:
        self.positives.update(other.positives)
        self.rows += other.rows
        self.unlabelled += other.unlabelled
        self.blank_rows += other.blank_rows
        self.separators, self.blanks = other.separators | self.separators, other.blanks | self.blanks
        self.values |= other.values
        return self

    def check(self, layout: LabelLayout) -> None:
        """Refuse what can be read in two ways."""
        if len(self.separators) > 1:
            (one, here), (other, there) = list(self.separators.items())[:2]
            raise InputError(
                f"{there}: the label lists have {other!r} here and {one!r} at {here}. "
                "Say which of them separates labels with --label-separator."
            )
        for name in layout.columns:
            if {(name, 0.0), (name, -1.0)} <= self.values:
                raise InputError(f"the label column {quoted(name)} has both 0 and -1, so 0 is ambiguous. Keep one.")
        unexplained = [(name, place) for name, place in self.blanks.items() if (name, MARKED) not in self.values]
        if unexplained and layout.blank is None and any(value <= 0 for _, value in self.values):
            name, place = unexplained[0]
            raise InputError(
                f"{place}, column {quoted(name)}: a blank among explicit label values is ambiguous. "
                "Pass --blank-labels no if blanks mean no, or --blank-labels drop to leave such rows out."
            )


@dataclass(frozen=True)
class Labelled:
    """A chunk's labels, as the (row, name) pairs that are positive."""

    names: list[str]
    rows: Array
    labels: Array
    kept: Array

    def matrix(self, label_names: list[str]) -> Array:
        """The kept rows against `label_names`; other labels are left out."""
        places = {name: at for at, name in enumerate(label_names)}
        columns = np.array([places.get(name, -1) for name in self.names], int)[self.labels]
        Y = np.zeros((len(self.kept), len(label_names)), bool)
        Y[self.rows[columns >= 0], columns[columns >= 0]] = True
        return np.asarray(Y[self.kept])


def read_labels(
    chunk: Chunk, layout: LabelLayout, census: LabelCensus, known: frozenset[str] = frozenset()
) -> Labelled:
    """`known` names are a model's labels, which are never split."""
    kept = np.ones(len(chunk), bool)
    if layout.lists:
        names, rows, labels = _lists(chunk, layout, census, known)
    else:
        flags = _flags(chunk, layout.columns, census)
        names, (rows, labels) = layout.columns, np.nonzero(flags > 0)
        if layout.blank == "drop":
            kept &= ~np.isnan(flags).any(axis=1)
            census.blank_rows += int(np.sum(~kept))
    unlabelled = kept & (np.bincount(rows, minlength=len(chunk)) == 0)
    if layout.unlabelled == "drop":
        kept &= ~unlabelled
    census.rows += int(kept.sum())
    census.unlabelled += int(unlabelled.sum())
    census.positives.update(
        dict(zip(names, np.bincount(labels[kept[rows]], minlength=len(names)).tolist(), strict=True))
    )
    if len(census.positives) > MOST_NAMES:
        raise InputError(f"{quoted(layout.columns[0])} has over {MOST_NAMES:,} labels; the limit is {MOST_LABELS:,}.")
    return Labelled(names, rows, labels, kept)


def _flags(chunk: Chunk, names: list[str], census: LabelCensus) -> Array:
    if chunk.matrix is not None and all(name in chunk.matrix_places for name in names):
        flags = as_dense(chunk.matrix[:, [chunk.matrix_places[name] for name in names]])
        if (odd := ~(np.isin(flags, (-1, 0, 1)) | np.isnan(flags))).any():
            row, column = np.argwhere(odd)[0]
            raise chunk.error(int(row), names[column], NOT_A_FLAG + ".")
    else:
        flags = np.column_stack([converted(chunk, name, flag, float) for name in names])
    for value in (-1.0, 0.0, MARKED):
        census.values.update((names[at], value) for at in np.flatnonzero((flags == value).any(axis=0)))
    for at in np.flatnonzero(np.isnan(flags).any(axis=0)):
        census.blanks.setdefault(names[at], chunk.place(int(np.argmax(np.isnan(flags[:, at])))))
    return flags


def _lists(
    chunk: Chunk, layout: LabelLayout, census: LabelCensus, known: frozenset[str]
) -> tuple[list[str], Array, Array]:
    [column] = layout.columns
    values, codes = distinct(chunk.column(column))
    places: dict[str, int] = {}
    lists = []
    for at, value in enumerate(values):
        text = cells.string(value)
        try:
            names = [text] if text in known else bracketed(text)
        except ValueError as error:
            raise chunk.error(int(np.argmax(codes == at)), column, f"{error}.") from None
        if names is None:
            found = [mark for mark in SEPARATORS if mark in text]
            # A model's separator comes first, but a later file may use another.
            if layout.separator and (layout.separator in text or not known):
                found = [layout.separator]
            else:
                for mark in set(found) - set(census.separators):
                    census.separators[mark] = chunk.place(int(np.argmax(codes == at)))
            names = [cells.string(name) for name in text.split(found[0])] if found else [text]
        if len(set(names)) < len(names) and VECTOR_VALUES.issuperset(names):
            problem = "is a vector of flags, not a list of names. List the names, or give each label a column."
            raise chunk.error(int(np.argmax(codes == at)), column, problem)
        lists.append([places.setdefault(name, len(places)) for name in dict.fromkeys(names) if name])
    counts = np.array([len(found) for found in lists])[codes]
    labels = np.fromiter((label for code in codes.tolist() for label in lists[code]), int)
    return list(places), np.repeat(np.arange(len(chunk)), counts), labels
