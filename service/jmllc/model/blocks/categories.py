"""Categories as one-hot columns."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jmllc.core.arrays import Array, Matrix, as_sparse
from jmllc.model.inputs.cells import loose_spelling
from jmllc.model.inputs.schema import Rows

WIDEST_DENSE_ONE_HOT = 256


@dataclass(frozen=True)
class CategoryBlock:
    """One-hot columns. A missing value is the category "", and an unseen one sets no column."""

    columns: list[int]
    categories: list[list[str]]
    factor: Array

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

    def encode(self, rows: Rows) -> Matrix:
        places = np.array(
            [
                [exact[name] if name in exact else loose.get(loose_spelling(name), -1) for name in rows.strings[:, at]]
                for at, (exact, loose) in zip(self.columns, self._places, strict=True)
            ],
            dtype=int,
        ).T
        hot = np.nonzero(places >= 0)[0], places[places >= 0]
        if self.width > WIDEST_DENSE_ONE_HOT:
            pointers = hot[0].searchsorted(np.arange(len(rows) + 1))
            return as_sparse((self.factor[hot[1]], hot[1], pointers), (len(rows), self.width))
        X = np.zeros((len(rows), self.width))
        X[hot] = self.factor[hot[1]]
        return X
