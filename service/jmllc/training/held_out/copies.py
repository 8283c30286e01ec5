"""Rows that copy each other, wholly or nearly, and whether that is a leak or just how the data is."""

import math
import re

import numpy as np
from scipy.sparse.csgraph import connected_components

from jmllc.core.arrays import Array, Matrix, as_dense, as_sparse, nonzero_counts, row_of_entries, slices, with_entries
from jmllc.model.blocks.words import word_count
from jmllc.model.familiarity import PHRASE_WORDS, Words
from jmllc.model.inputs.identity import content_keys
from jmllc.model.inputs.schema import Rows, Schema

MOST_DISCRETE_VALUES = 50
MOST_NATURAL_REPEATS = 5  # of a text on average. Beside other features, one that repeats more is like a category.
ALL_CHARACTERS, LEAST_OPENING, MOST_OPENING = 2**23, 300, 10_000  # that are compared: in all, and of each text
PROBES, PARTNERS = 8, 24  # a row's rarest phrases, and the rows with each of them that it is compared with
FEWEST_QUOTED = 16  # terms. A shorter text turns up inside another by chance.
LIKENESSES = (0.7, 0.8, 0.9)
LARGEST_SHARE = 0.25  # of the rows, in one set of near copies
PAIRS_AT_A_TIME = 2**21  # times their terms
_NUMBER, _SYMBOL = re.compile(r"\b[0-9a-f]{7,}+\b|\d+"), re.compile(r"[!-&(-/:-@\[-`{-~]")


def repeats_are_natural(rows: Rows, has_text: bool) -> bool:
    """Whether there are so few possible rows that new ones will repeat the training rows, as these do each other."""
    varying = np.flatnonzero(nonzero_counts(rows.numbers))
    if has_text or rows.vectors is not None or len(varying) > 64:
        return False
    counts = [len(np.unique(column)) for column in as_dense(rows.numbers[:, varying]).T]
    if max(counts, default=0) > MOST_DISCRETE_VALUES:
        return False
    return math.prod(counts + [len(set(column)) for column in rows.strings.T]) <= 10 * len(
        np.unique(content_keys(rows))
    )


def _incidence(row_of: Array, hashes: Array, rows: int) -> tuple[Matrix, Array]:
    """Return which rows have each distinct hash, as a sparse matrix of ones, and how many do."""
    distinct, columns = np.unique(hashes, return_inverse=True)
    X = as_sparse((np.ones(len(hashes), np.float32), (row_of, columns)), (rows, len(distinct)))
    return with_entries(X, np.ones_like(X.data)), np.bincount(X.indices, minlength=len(distinct))


def _firsts(X: Matrix, priorities: Array, count: int) -> Matrix:
    """Keep `count` entries of each row: those with the lowest priorities."""
    rows = row_of_entries(X)
    order = np.lexsort([priorities, rows])
    kept = order[np.arange(X.nnz) - X.indptr[rows] < count]
    return as_sparse((X.data[kept], (rows[kept], X.indices[kept])), X.shape)


def _candidates(words: Words, rows: int) -> tuple[Array, Array]:
    """Return the pairs of rows in which the second has at least half of the first one's rarest shared phrases."""
    starts, hashes = words.phrases(PHRASE_WORDS)
    X, counts = _incidence(words.row_of[starts], hashes, rows)
    X, counts = X[:, counts > 1], counts[counts > 1]
    probes, by_phrase = _firsts(X, counts[X.indices], PROBES), X.T.tocsr()
    shared = (probes @ _firsts(by_phrase, by_phrase.indices, PARTNERS)).tocoo()
    enough = (2 * shared.data >= np.diff(probes.indptr)[shared.row]) & (shared.row != shared.col)
    return shared.row[enough], shared.col[enough]


def _likeness(words: Words, rows: int, first: Array, second: Array) -> Array:
    """Return the share of the shorter text's terms that the other has. Rare terms count most, and banners least."""
    X, counts = _incidence(*words.terms(), rows)
    weights, lengths = np.log((rows + 1) / counts), np.diff(X.indptr)
    totals, shared = X @ weights, np.zeros(len(first))
    for part in slices(len(first), PAIRS_AT_A_TIME // max(1, lengths.max())):
        shared[part] = X[first[part]].multiply(X[second[part]]) @ weights
    both = totals[first], totals[second]
    may_be_quoted = np.minimum(lengths[first], lengths[second]) >= FEWEST_QUOTED
    return np.asarray(shared / np.where(may_be_quoted, np.minimum(*both), np.maximum(*both)))


def _wording(text: str) -> str:
    """Copies may differ in their punctuation and their numbers. A formula without spaces consists of just those."""
    return _SYMBOL.sub(" ", _NUMBER.sub("0", text)) if word_count(text[:LEAST_OPENING]) > 1 else _SYMBOL.sub("", text)


def _words(texts: Array) -> Words:
    opening = int(np.clip(ALL_CHARACTERS // texts.size, LEAST_OPENING, MOST_OPENING))
    return Words.of(np.array([[_wording(text[:opening]) for text in row] for row in texts.tolist()], object), opening)


def near_copies(schema: Schema, rows: Rows, *, keeps_large: bool = False) -> Array:
    """Return a number for each row, which quoted replies, resent texts and those from one template have in common.

    A chain of likenesses can join unlike texts. So a set with a large share of the rows is divided again by a
    stricter likeness. After the strictest it is given up, unless `keeps_large` is set. The `rows` must be without
    their HTML.
    """
    count, sets = len(rows), np.arange(len(rows))
    columns = [
        at
        for at in schema.text_columns
        if len(schema.features) == 1 or MOST_NATURAL_REPEATS * len(set(rows.strings[:, at])) >= count
    ]
    if not columns or not count:
        return sets
    words = _words(rows.strings[:, columns])
    first, second = _candidates(words, count)
    likeness, undecided = _likeness(words, count, first, second), np.ones(count, bool)
    for least in LIKENESSES:
        alike = likeness >= least
        graph = as_sparse((likeness[alike], (first[alike], second[alike])), (count, count))
        component = connected_components(graph, directed=False)[1]
        largest = count if keeps_large and least == LIKENESSES[-1] else LARGEST_SHARE * count
        fitting = undecided & (np.bincount(component)[component] <= largest)
        sets[fitting] = np.unique(component, return_index=True)[1][component[fitting]]  # its first row
        undecided &= ~fitting
    return sets
