"""Categories, and sets of them, as a column for each."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from jmllc.core.arrays import Array, Matrix, as_sparse
from jmllc.model.inputs.cells import loose_spelling
from jmllc.model.inputs.lists import JOINER, SEPARATORS
from jmllc.model.inputs.schema import Rows

WIDEST_DENSE_ONE_HOT = 256


@dataclass(frozen=True)
class CategoryBlock:
    """One-hot columns. A missing value is the category "", and an unseen one sets no column.

    A set has the length of one category, shared among its members.
    """

    columns: list[int]
    categories: list[list[str]]
    factor: Array
    sets: bool = False

    @property
    def width(self) -> int:
        return len(self.factor)

    @cached_property
    def _places(self) -> list[tuple[dict[str, int], dict[str, int]]]:
        places, start = [], 0
        for names in self.categories:
            exact = {name: start + at for at, name in enumerate(names)}
            loose: dict[str, int] = {}
            for name, place in exact.items():
                loose[loose_spelling(name)] = -1 if loose_spelling(name) in loose else place
            places.append((exact, loose))
            start += len(names)
        return places

    def _single(self, rows: Rows) -> tuple[Array, Array, Array | float]:
        places = np.array(
            [
                [exact[name] if name in exact else loose.get(loose_spelling(name), -1) for name in rows.strings[:, at]]
                for at, (exact, loose) in zip(self.columns, self._places, strict=True)
            ],
            dtype=int,
        ).T
        return np.nonzero(places >= 0)[0], places[places >= 0], 1.0

    def _several(self, rows: Rows) -> tuple[Array, Array, Array | float]:
        found = [
            _member_places(cell, *places)
            for row in rows.strings[:, self.columns].tolist()
            for cell, places in zip(row, self._places, strict=True)
        ]
        counts = np.array(list(map(len, found)), int)
        row_of = np.arange(len(found)).repeat(counts) // len(self.columns)
        return row_of, np.fromiter(chain.from_iterable(found), int), counts.repeat(counts) ** -0.5

    def encode(self, rows: Rows) -> Matrix:
        row_of, places, shares = self._several(rows) if self.sets else self._single(rows)
        values = self.factor[places] * shares
        if self.width > WIDEST_DENSE_ONE_HOT:
            return as_sparse((values, places, row_of.searchsorted(np.arange(len(rows) + 1))), (len(rows), self.width))
        X = np.zeros((len(rows), self.width))
        X[row_of, places] = values
        return X


def _member_places(cell: str, exact: dict[str, int], loose: dict[str, int]) -> list[int]:
    """A member that is unknown may be several, joined by another separator than in training."""
    places = set()
    for member in cell.split(JOINER):
        whole = member in exact or loose_spelling(member) in loose
        for name in [member] if whole else filter(None, map(str.strip, re.split(f"[{SEPARATORS}]", member))):
            places.add(exact[name] if name in exact else loose.get(loose_spelling(name), -1))
    return sorted(places - {-1})
