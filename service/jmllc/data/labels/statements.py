"""What some rows say about their labels. Every layout is read into this, and nothing downstream knows which it was."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from jmllc.core.arrays import Array
from jmllc.core.targets import Targets


def _places(names: Sequence[str], among: Sequence[str], key: Callable[[str], str] = str) -> Array:
    """Where each of `names` is, or -1."""
    places = {key(name): at for at, name in enumerate(among)}
    return np.array([places.get(key(name), -1) for name in names], int)


@dataclass(frozen=True)
class Statements:
    """A label is true of a row if the pair is here. It is false if it was checked, or if a list leaves it out."""

    names: list[str]
    rows: Array  # with `labels`, the true pairs
    labels: Array
    checked: Array  # (n, k), boolean: the first k names are those that are answered one by one
    listed: Array  # (n,), boolean: whether the row has a list

    def __len__(self) -> int:
        return len(self.listed)

    @classmethod
    def silent(cls, count: int, listed: bool = False) -> Self:
        return cls([], np.zeros(0, int), np.zeros(0, int), np.zeros((count, 0), bool), np.full(count, listed))

    @classmethod
    def of_flags(cls, names: list[str], flags: Array) -> Self:
        """`flags` is above 0 for yes, and NaN where unknown."""
        rows, labels = np.nonzero(flags > 0)
        return cls(names, rows, labels, ~np.isnan(flags), np.zeros(len(flags), bool))

    @property
    def flagged(self) -> list[str]:
        return self.names[: self.checked.shape[1]]

    @property
    def tagged(self) -> Array:
        return np.bincount(self.rows, minlength=len(self)) > 0

    @property
    def informative(self) -> Array:
        return np.asarray(self.listed | self.checked.any(axis=1))

    def take(self, rows: Array) -> Self:
        """These rows, each at most once."""
        moved = np.full(len(self), -1)
        moved[rows] = np.arange(len(rows))
        kept = moved[self.rows] >= 0
        return type(self)(self.names, moved[self.rows[kept]], self.labels[kept], self.checked[rows], self.listed[rows])

    def only(self, rows: Array) -> Self:
        """With nothing said by the rows that are not marked."""
        kept = rows[self.rows]
        return type(self)(
            self.names, self.rows[kept], self.labels[kept], self.checked & rows[:, None], self.listed & rows
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        flagged = list(dict.fromkeys(name for part in parts for name in part.flagged))
        names = list(dict.fromkeys([*flagged, *(name for part in parts for name in part.names)]))
        place_of = {name: at for at, name in enumerate(names)}
        checked, rows, labels, start = np.zeros((sum(map(len, parts)), len(flagged)), bool), [], [], 0
        for part in parts:
            places = np.array([place_of[name] for name in part.names], int)
            checked[start : start + len(part), places[: part.checked.shape[1]]] = part.checked
            rows.append(start + part.rows)
            labels.append(places[part.labels])
            start += len(part)
        listed = np.concatenate([part.listed for part in parts])
        return cls(names, np.concatenate(rows), np.concatenate(labels), checked, listed)

    def combined(self, owners: Array, turns: Array, apart: Collection[str] = ()) -> Self:
        """One row for each of `owners`, which count from 0 and leave no gap.

        A row overrides those of earlier `turns` on the labels that it sets. A list sets every label except those in
        `apart`.
        """
        order = np.argsort(owners, kind="stable")
        starts = np.flatnonzero(np.diff(owners[order], prepend=-1))
        turns = (1 + np.unique(turns, return_inverse=True)[1]).astype(np.int32)
        last_list = np.maximum.reduceat((self.listed * turns)[order], starts)
        last_check = np.maximum.reduceat((self.checked * turns[:, None])[order], starts)
        rows, flagged = owners[self.rows], self.labels < self.checked.shape[1]
        last_set = last_list[rows] * np.array([name not in apart for name in self.names], bool)[self.labels]
        last_set[flagged] = np.maximum(last_set[flagged], last_check[rows[flagged], self.labels[flagged]])
        kept, width = turns[self.rows] >= last_set, max(1, len(self.names))
        rows, labels = np.divmod(np.unique(rows[kept] * width + self.labels[kept]), width)
        return type(self)(self.names, rows, labels, last_check > 0, last_list > 0)

    def targets(self, label_names: list[str], apart: Collection[str] = (), key: Callable[[str], str] = str) -> Targets:
        """Other labels are left out. Names with one `key` are one label."""
        places = _places(self.names, label_names, key)
        positive = np.zeros((len(self), len(label_names)), bool)
        wanted = places[self.labels] >= 0
        positive[self.rows[wanted], places[self.labels[wanted]]] = True
        known = positive | (self.listed[:, None] & np.array([name not in apart for name in label_names], bool))
        for place, checked in zip(places, self.checked.T, strict=False):
            if place >= 0:
                known[:, place] |= checked
        return Targets(positive, known)
