"""Encode texts as TF-IDF vectors of words and of character n-grams, which are called pieces here."""

import re
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain, pairwise
from typing import Self
from unicodedata import normalize

import numpy as np

from jmllc.core.arrays import Array, Matrix, slices, sparse_rows, stacked
from jmllc.model.cells import LONGEST_TEXT
from jmllc.model.schema import Rows

KANA_AND_HAN = r"\u3040-\u30ff\u3400-\u9fff"  # all that models up to format 2 took for unspaced
THAI_TO_KHMER = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Burmese and Khmer
UNSPACED = KANA_AND_HAN + THAI_TO_KHMER
_MARKS = r"\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0dff"  # vowel signs, which \w leaves out
_UNSPACED_CHARACTER = re.compile(f"[{UNSPACED}]")
_LETTER = re.compile(f"[{THAI_TO_KHMER}]")

SIZES = range(2, 6)
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)

CHARACTERS_AT_A_TIME = 2**16


# What counts as a word. In scripts that put no spaces between words, each character does.


@cache
def word_pattern(unspaced: str = UNSPACED) -> re.Pattern[str]:
    """Return the pattern that matches a word or a symbol. A model keeps the `unspaced` scripts of its training."""
    if unspaced == KANA_AND_HAN:
        character = f"[{unspaced}]"
        marks = _MARKS + r"\u0e00-\u0eff"
    else:
        character = rf"[{unspaced}](?:(?!\w)[{THAI_TO_KHMER}])*+"  # with its vowel and tone signs
        marks = _MARKS
    return re.compile(rf"{character}|(?:[^\W{unspaced}]+|[{marks}]|(?<=\w)'(?=\w))++|[^\w\s]")


def telling_words(text: str, unspaced: str) -> list[str]:
    """Split a text into words that say something of its subject.

    A Thai or Khmer character is only a letter, which any text may have, so each is joined to the next.
    """
    words = word_pattern(unspaced).findall(text)
    if unspaced == KANA_AND_HAN or text.isascii() or not _LETTER.search(text):
        return words
    letters = [bool(_LETTER.match(word)) for word in words]
    return [word + words[at + 1] if letters[at : at + 2] == [True, True] else word for at, word in enumerate(words)]


def word_count(text: str) -> float:
    """Estimate the number of words in a text. A word in an unspaced script has about two characters."""
    return len(text.split()) + len(_UNSPACED_CHARACTER.findall(text)) / 2


# Find a vocabulary's character n-grams in a text by their hashes, with no Python step for each.


def _window_hashes(text: str) -> Array:
    """Return a 64-bit hash of the window of each size that starts at each character, (sizes, characters)."""
    padded = text + " " * SIZES[-1]  # no piece has two spaces running
    codes = np.frombuffer(padded.encode("utf-32-le", "surrogatepass"), np.uint32) + np.uint64(1)
    hashes = np.empty((len(SIZES), len(text)), np.uint64)
    previous = codes[: len(text)] * _MULTIPLIER
    for row, size in zip(hashes, SIZES, strict=True):
        previous = np.multiply(previous + codes[size - 1 : size - 1 + len(text)], _MULTIPLIER, out=row)
    return hashes


@dataclass(frozen=True)
class PieceFinder:
    """A hash table of a vocabulary's character n-grams, which finds them all in a text at once."""

    hashes: Array  # in order, and then one that none exceeds
    places: Array  # of their pieces in the vocabulary
    shift: int  # that leaves a hash's bucket
    firsts: Array  # the first hash that is in each bucket or a later one

    @classmethod
    def of(cls, pieces: list[str]) -> Self:
        """Build the table for a vocabulary of pieces, each of 2 to 5 characters."""
        sizes = np.fromiter(map(len, pieces), int, len(pieces))
        hashes = _window_hashes("".join(pieces))[sizes - SIZES[0], sizes.cumsum() - sizes]
        order = hashes.argsort()
        bits = len(pieces).bit_length() + 2
        shift = 64 - bits
        counts = np.bincount((hashes >> shift).view(np.int64), minlength=2**bits)
        firsts = (counts.cumsum() - counts).astype(np.int32)
        return cls(np.append(hashes[order], ~np.uint64(0)), order, shift, firsts)

    def find(self, text: str) -> tuple[Array, Array]:
        """Return where each occurrence of a piece starts in the text, and that piece's index in the vocabulary."""
        windows = _window_hashes(text).ravel()
        at = self.firsts.take((windows >> self.shift).view(np.int64))
        later = (self.hashes.take(at) < windows).nonzero()[0]  # few, since most buckets hold one hash or none
        at[later] = self.hashes.searchsorted(windows[later])
        known = (self.hashes.take(at) == windows).nonzero()[0]
        return known % max(1, len(text)), self.places.take(at[known])


# Word and character TF-IDF.


def folded(text: str) -> str:
    """Return a text as the model reads it: Unicode-normalised, case-folded and cut to `LONGEST_TEXT` characters."""
    return normalize("NFKC", text[:LONGEST_TEXT]).casefold().replace("’", "'")[:LONGEST_TEXT]


def word_terms(text: str, unspaced: str = UNSPACED) -> list[str]:
    """Return the words and symbols of a folded text, and then each adjacent pair of them."""
    words = word_pattern(unspaced).findall(text)
    return words + list(map(" ".join, pairwise(words)))


def character_terms(run: str) -> list[str]:
    """Return the n-grams, of 2 to 5 characters, of a run between spaces, with a space added at each end."""
    padded = f" {run} "
    return [padded[at : at + size] for size in SIZES for at in range(len(padded) - size + 1)]


@dataclass(frozen=True)
class Sharing:
    """Maps terms to columns. Terms that nearly always come together share one, and uninformative ones have none."""

    columns: Array  # of each term, or -1
    shares: Array  # of each term in its column


@dataclass(frozen=True)
class TextBlock:
    """Encodes one text column as TF-IDF, with (1 + log count) × weight for each term.

    The word part and the character part each have length √½. Each term then has a column of its own, unless `sharing`
    says otherwise.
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
        """Return the row and the term's index for each occurrence of a known term."""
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
        cells, counts = np.unique(row << 32 | term, return_counts=True)  # one integer for each (row, term)
        row, term = cells >> 32, cells & 2**32 - 1
        values = (1 + np.log(counts)) * self.weights[term]
        part = 2 * row + (term >= len(self.words))  # a row's words and its pieces are normalised apart
        values /= np.sqrt(2 * np.bincount(part, values**2))[part]
        if self.sharing:
            column = self.sharing.columns[term]
            kept = column >= 0
            cells, cell_of = np.unique((row << 32 | column)[kept], return_inverse=True)
            values = np.bincount(cell_of, (values * self.sharing.shares[term])[kept]).astype(np.float64, copy=False)
        pointers = np.searchsorted(cells, np.arange(len(texts) + 1) << 32).astype(np.int32)
        return sparse_rows(values, (cells & 2**32 - 1).astype(np.int32), pointers, self.width)
