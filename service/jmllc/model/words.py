"""Encode texts as TF-IDF vectors of words and of character n-grams, which are called pieces here."""

import re
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain, pairwise, repeat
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
_ASCII_WORD = re.compile(r"\w++(?:'\w++)*+|[^\s\x1c-\x1f]", re.ASCII)  # as `word_pattern`, in half the time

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


def words_of(text: str, unspaced: str = UNSPACED) -> list[str]:
    """Split a text into its words and symbols."""
    return (_ASCII_WORD if text.isascii() else word_pattern(unspaced)).findall(text)


def telling_words(text: str, unspaced: str) -> list[str]:
    """Split a text into words that say something of its subject.

    A Thai or Khmer character is only a letter, which any text may have, so each is joined to the next.
    """
    words = words_of(text, unspaced)
    if unspaced == KANA_AND_HAN or text.isascii() or not _LETTER.search(text):
        return words
    letters = [bool(_LETTER.match(word)) for word in words]
    return [word + words[at + 1] if letters[at : at + 2] == [True, True] else word for at, word in enumerate(words)]


def word_count(text: str) -> float:
    """Estimate the number of words in a text. A word in an unspaced script has about two characters."""
    return len(text.split()) + len(_UNSPACED_CHARACTER.findall(text)) / 2


# Find a vocabulary's pieces and pairs of words in a text by their hashes, with no Python step for each.


def _window_hashes(text: str) -> Array:
    """Return a 64-bit hash of the window of each size that starts at each character, (sizes, characters)."""
    padded = text + " " * SIZES[-1]  # no piece has two spaces running
    codes = np.frombuffer(padded.encode("utf-32-le", "surrogatepass"), np.uint32) + np.uint64(1)
    hashes = np.empty((len(SIZES), len(text)), np.uint64)
    previous = codes[: len(text)] * _MULTIPLIER
    for row, size in zip(hashes, SIZES, strict=True):
        previous = np.multiply(previous + codes[size - 1 : size - 1 + len(text)], _MULTIPLIER, out=row)
    return hashes


def _pair_hashes(first: Array, second: Array) -> Array:
    """Return a distinct 64-bit hash for each pair of words, which are given by their numbers."""
    return np.asarray((first << 32 | second).view(np.uint64) * _MULTIPLIER)


class _HashTable:
    """Looks up many 64-bit hashes at once among a vocabulary's, each of which stands for the term at some place."""

    def __init__(self, hashes: Array, places: Array) -> None:
        order = hashes.argsort()
        self.hashes, self.places = np.append(hashes[order], ~np.uint64(0)), places[order]  # None exceeds the last.
        bits = len(hashes).bit_length() + 2
        self.shift = 64 - bits  # which leaves a hash's bucket
        counts = np.bincount((hashes >> self.shift).view(np.int64), minlength=2**bits)
        self.firsts = (counts.cumsum() - counts).astype(np.int32)  # the first hash in each bucket, or in a later one

    def find(self, wanted: Array) -> tuple[Array, Array]:
        """Return the indices of the wanted hashes that the vocabulary has, and the places of their terms."""
        at = self.firsts.take((wanted >> self.shift).view(np.int64))
        later = (self.hashes.take(at) < wanted).nonzero()[0]  # few, since most buckets hold one hash or none
        while len(later):
            at[later] += 1
            later = later[self.hashes[at[later]] < wanted[later]]
        known = (self.hashes.take(at) == wanted).nonzero()[0]
        return known, self.places.take(at[known])


# Word and character TF-IDF.


def folded(text: str) -> str:
    """Return a text as the model reads it: Unicode-normalised, case-folded and cut to `LONGEST_TEXT` characters."""
    return normalize("NFKC", text[:LONGEST_TEXT]).casefold().replace("’", "'")[:LONGEST_TEXT]


def word_terms(text: str) -> list[str]:
    """Return the words and symbols of a folded text, and then each adjacent pair of them."""
    words = words_of(text)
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
    def _word_tables(self) -> tuple[dict[str, int], _HashTable]:
        """A number for each word, and a table of the pairs.

        A word's number is its place, or lies beyond all the places if the word is only known as half of a pair.
        """
        numbers = {term: at for at, term in enumerate(self.words) if " " not in term}
        pairs = [at for at, term in enumerate(self.words) if " " in term]
        halves = (word for at in pairs for word in self.words[at].split(" "))
        found = np.fromiter((numbers.setdefault(word, len(self.words) + len(numbers)) for word in halves), np.int64)
        return numbers, _HashTable(_pair_hashes(found[::2], found[1::2]), np.array(pairs, int))

    @cached_property
    def _piece_table(self) -> _HashTable:
        sizes = np.fromiter(map(len, self.pieces), int)
        hashes = _window_hashes("".join(self.pieces))[sizes - SIZES[0], sizes.cumsum() - sizes]
        return _HashTable(hashes, len(self.words) + np.arange(len(sizes)))

    def encode(self, rows: Rows) -> Matrix:
        texts = rows.strings[:, self.column]
        size = CHARACTERS_AT_A_TIME * len(texts) // max(1, sum(map(len, texts)))
        return stacked([self._encode(texts[part]) for part in slices(max(1, len(texts)), size)], 0)

    def _occurrences(self, texts: list[str]) -> tuple[Array, Array]:
        """Return the row and the term's index for each occurrence of a known term."""
        numbers, pair_table = self._word_tables
        split = [[*words_of(text, self.unspaced), ""] for text in texts]  # The blank parts a text from the next.
        words = np.fromiter(map(numbers.get, chain(*split), repeat(-1)), np.int64)
        singles = ((words >= 0) & (words < len(self.words))).nonzero()[0]
        firsts, pairs = pair_table.find(_pair_hashes(words[:-1], words[1:]))
        # A piece has spaces only at its ends, so a window that spans two runs or two texts matches none.
        spaced = [f" {' '.join(text.split())} " for text in texts]
        windows, pieces = self._piece_table.find(_window_hashes("".join(spaced)).ravel())
        of_word, of_character = (np.arange(len(texts)).repeat(list(map(len, some))) for some in (split, spaced))
        rows = of_word[singles], of_word[firsts], of_character.take(windows, mode="wrap")
        return np.concatenate(rows), np.concatenate([words[singles], pairs, pieces])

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
