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


def without_repeated_pairs(rows: Array, labels: Array, true: Array, names: int) -> tuple[Array, Array, Array]:
    """A pair is true if any of its repeats is."""
    pairs, pair_of = np.unique(rows * names + labels, return_inverse=True)
    return *np.divmod(pairs, max(1, names)), np.bincount(pair_of, true, len(pairs)) > 0


@dataclass(frozen=True)
class Statements:
    """A label is false of a row if it was checked, or if a list leaves it out, unless their pair is here."""

    names: list[str]
    rows: Array  # with `labels`, the pairs
    labels: Array
    true: Array  # of each pair. The others are unknown, as after a tied vote.
    checked: Array  # (n, k), boolean: the first k names are those that are answered one by one
    listed: Array  # (n,), boolean: whether the row has a list

    def __len__(self) -> int:
        return len(self.listed)

    @classmethod
    def silent(cls, count: int, listed: bool = False) -> Self:
        return cls(
            [],
            np.zeros(0, int),
            np.zeros(0, int),
            np.zeros(0, bool),
            np.zeros((count, 0), bool),
            np.full(count, listed),
        )

    @classmethod
    def of_flags(cls, names: list[str], flags: Array) -> Self:
        """`flags` is above 0 for yes, and NaN where unknown."""
        rows, labels = np.nonzero(flags > 0)
        return cls(names, rows, labels, np.ones(len(rows), bool), ~np.isnan(flags), np.zeros(len(flags), bool))

    @classmethod
    def of_lists(cls, lists: Sequence[list[str] | None], codes: Array) -> Self:
        """`codes` says which list each row has. None is no list."""
        places: dict[str, int] = {}
        found = [
            [places.setdefault(name, len(places)) for name in dict.fromkeys(names or ()) if name] for names in lists
        ]
        rows = np.repeat(np.arange(len(codes)), np.array(list(map(len, found)), int)[codes])
        labels = np.fromiter((label for code in codes.tolist() for label in found[code]), int)
        listed = np.array([names is not None for names in lists], bool)[codes]
        return cls(list(places), rows, labels, np.ones(len(rows), bool), np.zeros((len(codes), 0), bool), listed)

    @property
    def flagged(self) -> list[str]:
        return self.names[: self.checked.shape[1]]

    @property
    def tag_counts(self) -> Array:
        """With the tags that a row may have."""
        return np.bincount(self.rows, minlength=len(self))

    @property
    def tagged(self) -> Array:
        return self.tag_counts > 0

    @property
    def informative(self) -> Array:
        return np.asarray(self.listed | self.checked.any(axis=1))

    def take(self, rows: Array) -> Self:
        """These rows, each at most once."""
        moved = np.full(len(self), -1)
        moved[rows] = np.arange(len(rows))
        kept = moved[self.rows] >= 0
        return type(self)(
            self.names,
            moved[self.rows[kept]],
            self.labels[kept],
            self.true[kept],
            self.checked[rows],
            self.listed[rows],
        )

    def spread(self, marked: Array) -> Self:
        """Return these rows at the marked places of a longer table, whose other rows say nothing."""
        places = np.argsort(np.argsort(~marked, kind="stable"))
        return self.joined([self, self.silent(len(marked) - len(self))]).take(places)

    def only(self, rows: Array) -> Self:
        """With nothing said by the rows that are not marked."""
        kept = rows[self.rows]
        return type(self)(
            self.names,
            self.rows[kept],
            self.labels[kept],
            self.true[kept],
            self.checked & rows[:, None],
            self.listed & rows,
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
        true, listed = np.concatenate([part.true for part in parts]), np.concatenate([part.listed for part in parts])
        return cls(names, np.concatenate(rows), np.concatenate(labels), true, checked, listed)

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
        kept = turns[self.rows] >= last_set
        pairs = without_repeated_pairs(rows[kept], self.labels[kept], self.true[kept], len(self.names))
        return type(self)(self.names, *pairs, last_check > 0, last_list > 0)

    def targets(self, label_names: list[str], apart: Collection[str] = (), key: Callable[[str], str] = str) -> Targets:
        """Other labels are left out. Names with one `key` are one label."""
        places = _places(self.names, label_names, key)
        positive = np.zeros((len(self), len(label_names)), bool)
        true, unknown = ((places[self.labels] >= 0) & kind for kind in (self.true, ~self.true))
        positive[self.rows[true], places[self.labels[true]]] = True
        known = self.listed[:, None] & np.array([name not in apart for name in label_names], bool)
        for place, checked in zip(places, self.checked.T, strict=False):
            if place >= 0:
                known[:, place] |= checked
        known[self.rows[unknown], places[self.labels[unknown]]] = False
        return Targets(positive, known | positive)
