"""Fit a TF-IDF vocabulary."""

import math
from collections import Counter
from dataclasses import replace
from functools import lru_cache

import numpy as np

from jmllc.core.arrays import Array, Matrix, ratio, slices
from jmllc.core.targets import Targets
from jmllc.model.blocks.text import TextBlock, character_terms, folded, word_terms
from jmllc.model.blocks.words import UNSPACED
from jmllc.training.encoding.sharing import shared_columns

MOST_TERMS = 100_000  # of words, and again of character pieces
MOST_COUNTED = 2_000_000  # beyond this many distinct terms, the rarer half is forgotten while counting
COUNTING_BYTES = 800  # for a word and a piece, with room for what Python will not give back
RELEVANCE_POWER = 0.3


def _vocabulary(rows_with: Counter[str], rows: int) -> list[str]:
    least = 2 if rows >= 100 else 1
    terms = sorted((term for term, count in rows_with.items() if count >= least), key=lambda t: (-rows_with[t], t))
    return terms[:MOST_TERMS]


def _forget_rarer(counter: Counter[str], kept: int) -> None:
    for term in sorted(sorted(counter), key=counter.__getitem__)[: len(counter) - kept]:
        del counter[term]


def _counted(texts: Array, with_pieces: bool, most: int) -> tuple[list[str], Array]:
    """The words and the pieces to keep, each as the lines of one text, and the number of texts that have each.

    Strings of their own would lie scattered among the forgotten ones, whose memory could then not be given back.
    """
    pieces_of = lru_cache(most // 64)(character_terms)
    words, pieces = Counter[str](), Counter[str]()
    for text in map(folded, texts):
        words.update(set(word_terms(text)))
        runs = set(text.split()) if with_pieces else ()
        pieces.update(set().union(*((pieces_of if len(run) < 30 else character_terms)(run) for run in runs)))
        for counter in (words, pieces):
            if len(counter) > most:
                _forget_rarer(counter, most // 2)
    kept = _vocabulary(words, len(texts)), _vocabulary(pieces, len(texts))
    return list(map("\n".join, kept)), np.array([words[term] for term in kept[0]] + [pieces[term] for term in kept[1]])


def fit_text(
    texts: Array, column: int, shared: bool = False, with_pieces: bool = True, spare: float = math.inf
) -> TextBlock:
    """If `shared`, terms that nearly always come together get one column. Counting keeps within `spare` bytes."""
    most = int(min(MOST_COUNTED, max(2 * MOST_TERMS, spare / COUNTING_BYTES)))
    listings, counts = _counted(texts, with_pieces, most)
    words, pieces = (listing.split("\n") if listing else [] for listing in listings)
    idf = 1 + np.log((1 + len(texts)) / (1 + counts))
    sharing = shared_columns(words, pieces, counts, idf) if shared else None
    return TextBlock(column, words, pieces, idf, sharing, UNSPACED)


def rows_with_terms(block: TextBlock, fitted: TextBlock, rows: int) -> Array:
    """For each term of `block`, about how many of the `rows` that gave `fitted` had it, going by its idf there."""
    counts = np.clip((1 + rows) * np.exp(1 - fitted.weights) - 1, 1, rows).tolist()
    words = dict(zip(fitted.words, counts[: len(fitted.words)], strict=True))
    pieces = dict(zip(fitted.pieces, counts[len(fitted.words) :], strict=True))
    return np.array([words.get(term, 0) for term in block.words] + [pieces.get(term, 0) for term in block.pieces])


def weighed_by_labels(block: TextBlock, X: Matrix, targets: Targets) -> TextBlock:
    """With more weight on the terms that go with some label in the encoded rows X."""
    centred = (targets.positive - targets.rates) * targets.known
    energy = np.bincount(X.indices, X.data**2, X.shape[1])
    explained = sum(np.square(X.T @ centred[:, part]).sum(axis=1) for part in slices(targets.labels, 32))
    relevance = ratio(explained, energy * centred.var(axis=0).sum())  # about 1 by chance
    factors = (relevance + 0.5) ** RELEVANCE_POWER
    return replace(block, weights=block.weights * (factors[block.sharing.columns] if block.sharing else factors))
