"""Halve a vocabulary's columns at next to no cost: a rare word and most of its pieces occur in the same texts."""

from collections.abc import Iterator

import numpy as np

from jmllc.core.arrays import Array
from jmllc.model.blocks.pieces import SIZES
from jmllc.model.blocks.text import Sharing

ALIKE = 0.66  # the least ratio of two terms' counts in one column


def _nested_pairs(words: list[str], pieces: list[str]) -> Iterator[tuple[int, int]]:
    """Terms, and terms inside them. The inner is in every text that has the outer, so like counts mean like texts."""
    word_at, piece_at = {term: at for at, term in enumerate(words)}, {t: at for at, t in enumerate(pieces, len(words))}
    for word, at in word_at.items():
        if " " in word:
            yield from ((at, word_at[part]) for part in word.split(" ") if part in word_at)
        else:
            windows = (f" {word} "[start : start + SIZES[-1]] for start in range(max(1, len(word) + 3 - SIZES[-1])))
            yield from ((at, piece_at[part]) for part in windows if part in piece_at)
    for piece, at in piece_at.items():
        yield from ((at, piece_at[part]) for part in (piece[1:], piece[:-1]) if part in piece_at)


def shared_columns(words: list[str], pieces: list[str], counts: Array, idf: Array) -> Sharing:
    """Join nested terms, the most alike first. `counts` says how many texts have each term."""
    pairs = np.array(list(_nested_pairs(words, pieces)), int).reshape(-1, 2)
    likeness = counts[pairs].min(axis=1) / counts[pairs].max(axis=1)
    order = np.argsort(-likeness, kind="stable")[: np.sum(likeness >= ALIKE)]
    parent, least, most = list(range(len(counts))), counts.tolist(), counts.tolist()

    def root(term: int) -> int:
        while parent[term] != term:
            parent[term] = parent[parent[term]]
            term = parent[term]
        return term

    for outer, inner in pairs[order].tolist():
        one, other = root(outer), root(inner)
        low, high = min(least[one], least[other]), max(most[one], most[other])
        if low >= ALIKE * high:
            parent[one], least[other], most[other] = other, low, high
    columns = np.unique([root(term) for term in range(len(counts))], return_inverse=True)[1]
    # A row's words and its pieces are each scaled to one length, so a word usually has a larger value than a piece.
    is_piece = (np.arange(len(counts)) >= len(words)).astype(int)
    usual = idf / np.sqrt(np.bincount(is_piece, counts * idf**2))[is_piece]
    # For terms that always come together with their usual values, this leaves every product of two rows as it was.
    shares = usual / np.sqrt(np.bincount(columns, usual**2))[columns]
    return Sharing(columns.astype(np.int32), shares.astype(np.float32))
