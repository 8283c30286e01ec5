"""Word and character TF-IDF."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from unicodedata import normalize

import numpy as np

from jmllc.core.arrays import Array, Matrix, as_sparse, slices, stacked
from jmllc.model.inputs.schema import Rows

LONGEST_TEXT = 50_000  # characters; the rest is not read
_MARKS = r"\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0eff"  # vowel signs, which \w leaves out
_UNSPACED = r"\u3040-\u30ff\u3400-\u9fff"  # kana and Han, where each character counts as a word
WORD = re.compile(rf"[{_UNSPACED}]|(?:[^\W{_UNSPACED}]|[{_MARKS}]|(?<=\w)'(?=\w))+|[^\w\s]")


def folded(text: str) -> str:
    return normalize("NFKC", text[:LONGEST_TEXT]).casefold().replace("’", "'")[:LONGEST_TEXT]


def word_terms(text: str) -> list[str]:
    """The words, symbols and adjacent pairs of them in a folded text."""
    words = WORD.findall(text)
    return words + list(map(" ".join, pairwise(words)))


def character_terms(run: str) -> list[str]:
    """The pieces, of 2 to 5 characters, of a run between spaces."""
    padded = f" {run} "
    return [padded[at : at + size] for size in range(2, 6) for at in range(len(padded) - size + 1)]


@dataclass(frozen=True)
class TextBlock:
    """(1 + log count) × weight for each term; the word part and the character part each have length √½."""

    column: int
    words: list[str]
    pieces: list[str]
    weights: Array  # each term's idf, times its bearing on the labels if that was learned

    @property
    def width(self) -> int:
        return len(self.weights)

    @cached_property
    def _places(self) -> tuple[dict[str, int], dict[str, int]]:
        words = {term: at for at, term in enumerate(self.words)}
        return words, {term: at for at, term in enumerate(self.pieces, len(self.words))}

    def encode(self, rows: Rows) -> Matrix:
        texts = rows.strings[:, self.column]
        size = 200_000 * len(texts) // max(1, sum(map(len, texts)))
        return stacked([self._encode(texts[part]) for part in slices(max(1, len(texts)), size)], 0)

    def _encode(self, texts: Array) -> Matrix:
        word_places, piece_places = self._places
        runs: dict[str, list[int]] = {}
        terms: list[int] = []
        ends = [0]
        for text in map(folded, texts):
            terms += [word_places[term] for term in word_terms(text) if term in word_places]
            for run in text.split():
                if run not in runs:
                    runs[run] = [piece_places[term] for term in character_terms(run) if term in piece_places]
                terms += runs[run]
            ends.append(len(terms))
        starts = np.arange(len(texts) + 1) * self.width
        cells, counts = np.unique(np.repeat(starts[:-1], np.diff(ends)) + np.array(terms, int), return_counts=True)
        row, column = np.divmod(cells, max(1, self.width))
        values = (1 + np.log(counts)) * self.weights[column]
        part = 2 * row + (column >= len(self.words))
        values /= np.sqrt(2 * np.bincount(part, values**2))[part]
        pointers = np.searchsorted(cells, starts).astype(np.int32)
        return as_sparse((values, column.astype(np.int32), pointers), (len(texts), self.width))
