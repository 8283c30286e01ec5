"""Word and character TF-IDF."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from unicodedata import normalize

import numpy as np

from jmllc.core.arrays import Array, Matrix, slices, sparse_rows, stacked
from jmllc.model.blocks.pieces import SIZES, PieceFinder
from jmllc.model.blocks.words import KANA_AND_HAN, UNSPACED, word_pattern
from jmllc.model.inputs.cells import LONGEST_TEXT
from jmllc.model.inputs.schema import Rows

CHARACTERS_AT_A_TIME = 2**15


def folded(text: str) -> str:
    return normalize("NFKC", text[:LONGEST_TEXT]).casefold().replace("’", "'")[:LONGEST_TEXT]


def word_terms(text: str, unspaced: str = UNSPACED) -> list[str]:
    """The words, symbols and adjacent pairs of them in a folded text."""
    words = word_pattern(unspaced).findall(text)
    return words + list(map(" ".join, pairwise(words)))


def character_terms(run: str) -> list[str]:
    """The pieces, of 2 to 5 characters, of a run between spaces."""
    padded = f" {run} "
    return [padded[at : at + size] for size in SIZES for at in range(len(padded) - size + 1)]


@dataclass(frozen=True)
class Sharing:
    """Terms that nearly always come together share a column, and uninformative ones have none."""

    columns: Array  # of each term, or -1
    shares: Array  # of each term in its column


@dataclass(frozen=True)
class TextBlock:
    """(1 + log count) × weight for each term; the word part and the character part each have length √½.

    Each term then has a column of its own, unless `sharing` says otherwise.
    """

    column: int
    words: list[str]
    pieces: list[str]
    weights: Array  # each term's idf, times its relevance to the labels if that was learned
    sharing: Sharing | None = None
    unspaced: str = KANA_AND_HAN

    @cached_property
    def width(self) -> int:
        return int(self.sharing.columns.max(initial=-1)) + 1 if self.sharing else len(self.weights)

    @cached_property
    def _finders(self) -> tuple[dict[str, int], PieceFinder]:
        return {term: at for at, term in enumerate(self.words)}, PieceFinder.of(self.pieces)

    def encode(self, rows: Rows) -> Matrix:
        texts = rows.strings[:, self.column]
        size = CHARACTERS_AT_A_TIME * len(texts) // max(1, sum(map(len, texts)))
        return stacked([self._encode(texts[part]) for part in slices(max(1, len(texts)), size)], 0)

    def _occurrences(self, texts: list[str]) -> tuple[Array, Array]:
        """The row and the column of each occurrence of a known term."""
        word_places, pieces = self._finders
        terms = (word_terms(text, self.unspaced) for text in texts)
        words = [[at for at in map(word_places.get, some) if at is not None] for some in terms]
        # A piece has spaces only at its ends, so a window that spans two runs or two texts matches none.
        spaced = [f" {' '.join(text.split())} " for text in texts]
        starts, places = pieces.find("".join(spaced))
        rows = np.arange(len(texts))
        found_in = rows.repeat(list(map(len, words))), rows.repeat(list(map(len, spaced)))[starts]
        return np.concatenate(found_in), np.concatenate([np.fromiter(chain(*words), int), places + len(self.words)])

    def _encode(self, texts: Array) -> Matrix:
        row, term = self._occurrences(list(map(folded, texts)))
        cells, counts = np.unique(row << 32 | term, return_counts=True)
        row, term = cells >> 32, cells & 2**32 - 1
        values = (1 + np.log(counts)) * self.weights[term]
        part = 2 * row + (term >= len(self.words))
        values /= np.sqrt(2 * np.bincount(part, values**2))[part]
        if self.sharing:
            column = self.sharing.columns[term]
            kept = column >= 0
            cells, cell_of = np.unique((row << 32 | column)[kept], return_inverse=True)
            values = np.bincount(cell_of, (values * self.sharing.shares[term])[kept]).astype(np.float64, copy=False)
        pointers = np.searchsorted(cells, np.arange(len(texts) + 1) << 32).astype(np.int32)
        return sparse_rows(values, (cells & 2**32 - 1).astype(np.int32), pointers, self.width)
