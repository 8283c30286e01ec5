"""Whether a row is like the training rows, by its words or its numbers. Kernel models also use the support rows."""

from dataclasses import dataclass
from functools import cached_property
from zlib import crc32

import numpy as np

from jmllc.core.arrays import Array, Matrix, as_dense, is_sparse, row_of_entries
from jmllc.model.blocks.text import folded
from jmllc.model.blocks.words import KANA_AND_HAN, UNSPACED, telling_words
from jmllc.model.inputs.cells import loose_spelling
from jmllc.model.inputs.schema import Rows

OPENING = 600  # the characters of a text that are looked at
COMMON = 10  # a term that this many training rows had is as familiar as any
PAIR_FACTOR = np.uint32(0x9E3779B1)


def term_hashes(texts: Array, unspaced: str = UNSPACED) -> tuple[Array, Array]:
    """The row and the hash of each word, and of each pair of adjacent words, in (n, columns) texts."""
    words = [telling_words(folded(" ".join(text[:OPENING] for text in row)), unspaced) for row in texts.tolist()]
    hashes = np.array([crc32(word.encode(errors="replace")) for row in words for word in row], np.uint32)
    row_of = np.arange(len(words)).repeat(list(map(len, words)))
    paired = row_of[1:] == row_of[:-1]
    pairs = hashes[:-1][paired] * PAIR_FACTOR + hashes[1:][paired]
    return np.concatenate([row_of, row_of[1:][paired]]), np.concatenate([hashes, pairs])


def usualness(row_of: Array, counts: Array, rows: int) -> Array:
    """The mean over each row's terms of a number from 0, for a new term, to 1, for a common one. NaN with no term."""
    values = np.log1p(2.0 * np.minimum(counts, COMMON)) / np.log1p(2 * COMMON)
    terms = np.bincount(row_of, minlength=rows)
    return np.asarray(np.bincount(row_of, values, rows) / np.where(terms, terms, np.nan))


@dataclass(frozen=True)
class Wording:
    columns: list[int]
    hashes: Array  # sorted
    counts: Array  # of the training rows that had each
    least_usual: float
    may_be_blank: bool
    unspaced: str = KANA_AND_HAN

    def unfamiliar(self, rows: Rows) -> Array:
        row_of, hashes = term_hashes(rows.strings[:, self.columns], self.unspaced)
        places = np.minimum(self.hashes.searchsorted(hashes), len(self.hashes) - 1)
        found = usualness(row_of, self.counts[places] * (self.hashes[places] == hashes), len(rows))
        return found < self.least_usual if self.may_be_blank else ~(found >= self.least_usual)


@dataclass(frozen=True)
class Spread:
    means: Array
    factors: Array  # one over each column's standard deviation, or 0 for a constant column
    farthest: float

    def distances(self, numbers: Matrix) -> Array:
        """Squared, from the mean. A gap counts as the mean."""
        with np.errstate(over="ignore", invalid="ignore"):
            if not is_sparse(numbers):
                return np.asarray(np.nansum(((numbers - self.means) * self.factors) ** 2, axis=1))
            at_zero, columns = (self.means * self.factors) ** 2, numbers.indices
            squares = np.nan_to_num(((numbers.data - self.means[columns]) * self.factors[columns]) ** 2)
            changes = np.bincount(row_of_entries(numbers), squares - at_zero[columns], numbers.shape[0])
            return np.asarray(at_zero.sum() + changes)

    def unfamiliar(self, rows: Rows) -> Array:
        return self.distances(rows.all_numbers) > self.farthest


def empty_cells(rows: Rows) -> Array:
    """Return whether each cell is missing: the numbers, those of the vectors, and then the strings."""
    return np.concatenate([np.isnan(as_dense(rows.all_numbers)), rows.strings == ""], axis=1)


@dataclass(frozen=True)
class Gaps:
    """The empty cells and the new categories that training rows did not have, or hardly ever."""

    usually_filled: Array  # for each column of `empty_cells`
    most_empty: int  # of one row's cells
    categories: dict[int, list[str]]  # by column of strings, for those where a new one is rare

    @cached_property
    def _known(self) -> dict[int, set[str]]:
        return {column: {*names, *map(loose_spelling, names)} for column, names in self.categories.items()}

    def unfamiliar(self, rows: Rows) -> Array:
        """Return the rows that have such a cell. The model would take it for a typical one, or for nothing."""
        empty, found = empty_cells(rows), np.zeros(len(rows), bool)
        if empty.any():
            found = (empty & self.usually_filled).any(axis=1) | (empty.sum(axis=1) > self.most_empty)
        for column, known in self._known.items():
            names = rows.strings[:, column].tolist()
            if new := {name for name in set(names) - known if loose_spelling(name) not in known}:
                found |= [name in new for name in names]
        return found
