"""Check whether a row is like the training rows, by its words, its numbers or its gaps.

Kernel models also use the distance to the support rows: see `jmllc.model.scorer`.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Self
from zlib import crc32

import numpy as np

from jmllc.core.arrays import Array, Matrix, among, as_dense, is_sparse, row_of_entries
from jmllc.model.cells import loose_spelling
from jmllc.model.schema import Rows
from jmllc.model.words import KANA_AND_HAN, UNSPACED, folded, telling_words

OPENING_CHARACTERS = 600  # the characters of a text that are looked at
PHRASE_WORDS = 5
COMMON = 10  # a term that this many training rows had is as familiar as any
PAIR_FACTOR = np.uint32(0x9E3779B1)


@dataclass(frozen=True)
class Words:
    """The words of some rows' texts, as hashes in the order in which they are written."""

    row_of: Array
    hashes: Array

    @classmethod
    def of(cls, texts: Array, opening: int, unspaced: str = UNSPACED) -> Self:
        """Read the `opening` characters of each of the (rows, columns) texts."""
        rows = (telling_words(folded(" ".join(text[:opening] for text in row)), unspaced) for row in texts.tolist())
        # No word holds a space, and encoding a row at once is quicker than encoding each word.
        return cls.joined([list(map(crc32, " ".join(words).encode(errors="replace").split())) for words in rows])

    @classmethod
    def joined(cls, rows: list[list[int]]) -> Self:
        """Lay each row's hashes end to end."""
        return cls(np.arange(len(rows)).repeat(list(map(len, rows))), np.fromiter(chain(*rows), np.uint32))

    def phrases(self, length: int) -> tuple[Array, Array]:
        """Return the place of the first word, and a hash, for each run of `length` words within a row."""
        starts = np.flatnonzero(self.row_of[length - 1 :] == self.row_of[: max(0, len(self.row_of) - length + 1)])
        hashes = self.hashes[starts]
        for later in range(1, length):
            hashes = hashes * PAIR_FACTOR + self.hashes[starts + later]
        return starts, hashes

    def without(self, phrases: Array | None) -> Self:
        """Drop every word that is part of one of these phrases of `PHRASE_WORDS` words, whose hashes are sorted."""
        if phrases is None:
            return self
        starts, hashes = self.phrases(PHRASE_WORDS)
        kept = np.ones(len(self.hashes), bool)
        kept[starts[among(hashes, phrases), None] + np.arange(PHRASE_WORDS)] = False
        return type(self)(self.row_of[kept], self.hashes[kept])

    def terms(self) -> tuple[Array, Array]:
        """Return the row and the hash of each word, and of each pair of adjacent words."""
        starts, pairs = self.phrases(2)
        return np.concatenate([self.row_of, self.row_of[starts]]), np.concatenate([self.hashes, pairs])


def usualness(row_of: Array, counts: Array, rows: int) -> Array:
    """Return each row's mean familiarity of terms, from 0 for new terms to 1 for common ones, or NaN with no term.

    For each term, `row_of` gives its row and `counts` the number of training rows that had it.
    """
    values = np.log1p(2.0 * np.minimum(counts, COMMON)) / np.log1p(2 * COMMON)
    terms = np.bincount(row_of, minlength=rows)
    return np.asarray(np.bincount(row_of, values, rows) / np.where(terms, terms, np.nan))


@dataclass(frozen=True)
class Wording:
    """The words and word pairs of the training texts, as hashes, for finding texts on another subject."""

    columns: list[int]
    hashes: Array  # sorted
    counts: Array  # of the training rows that had each
    least_usual: float
    may_be_blank: bool
    unspaced: str = KANA_AND_HAN
    boilerplate: Array | None = None  # the phrases of banners and footers, which say nothing of a text's subject
    opening: int = OPENING_CHARACTERS

    def unfamiliar(self, rows: Rows) -> Array:
        """Return a mask (n,) of the rows whose texts have too few familiar terms."""
        words = Words.of(rows.strings[:, self.columns], self.opening, self.unspaced)
        row_of, hashes = words.without(self.boilerplate).terms()
        places = np.minimum(self.hashes.searchsorted(hashes), len(self.hashes) - 1)
        found = usualness(row_of, self.counts[places] * (self.hashes[places] == hashes), len(rows))
        return found < self.least_usual if self.may_be_blank else ~(found >= self.least_usual)


@dataclass(frozen=True)
class Spread:
    """The mean and the spread of each numeric column in training, for finding rows that lie far from them."""

    means: Array
    factors: Array  # one over each column's standard deviation, or 0 for a constant column
    farthest: float

    def distances(self, numbers: Matrix) -> Array:
        """Return each row's squared, standardised distance (n,) from the mean. A gap counts as the mean."""
        with np.errstate(over="ignore", invalid="ignore"):
            if not is_sparse(numbers):
                return np.asarray(np.nansum(((numbers - self.means) * self.factors) ** 2, axis=1))
            at_zero = (self.means * self.factors) ** 2
            columns = numbers.indices
            squares = np.nan_to_num(((numbers.data - self.means[columns]) * self.factors[columns]) ** 2)
            changes = np.bincount(row_of_entries(numbers), squares - at_zero[columns], numbers.shape[0])
            return np.asarray(at_zero.sum() + changes)

    def unfamiliar(self, rows: Rows) -> Array:
        """Return a mask (n,) of the rows that lie too far from the mean."""
        return self.distances(rows.all_numbers) > self.farthest


def empty_cells(rows: Rows) -> Array:
    """Return whether each cell is missing: the numbers, those of the vectors, and then the strings."""
    return np.concatenate([np.isnan(as_dense(rows.all_numbers)), rows.strings == ""], axis=1)


@dataclass(frozen=True)
class Gaps:
    """Finds empty cells and new categories of a kind that the training rows never had, or hardly ever."""

    usually_filled: Array  # for each column of `empty_cells`
    most_empty: int  # of one row's cells
    categories: dict[int, list[str]]  # by column of strings, for those where a new one is rare

    @cached_property
    def _known(self) -> dict[int, set[str]]:
        return {column: {*names, *map(loose_spelling, names)} for column, names in self.categories.items()}

    def odd_cells(self, rows: Rows) -> Array:
        """Return a mask of the unusual gaps and categories, laid out as `empty_cells` does.

        The model would take such a cell for typical, or ignore it.
        """
        odd = empty_cells(rows)
        if odd.any():
            odd &= self.usually_filled | (odd.sum(axis=1, keepdims=True) > self.most_empty)
        for column, known in self._known.items():
            names = rows.strings[:, column].tolist()
            if new := {name for name in set(names) - known if loose_spelling(name) not in known}:
                odd[:, column - rows.strings.shape[1]] |= [name in new for name in names]
        return odd

    def unfamiliar(self, rows: Rows) -> Array:
        """Return a mask (n,) of the rows that have an unusual gap or category."""
        return np.asarray(self.odd_cells(rows).any(axis=1))
