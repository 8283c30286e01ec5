"""Decide which rows stay together, and which are held out. Leave-one-out, folds and streams all use `Split`."""

import heapq
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Self

import numpy as np
from pandas.util import hash_array
from scipy.sparse.csgraph import connected_components

from jmllc.core.alternation import Loss
from jmllc.core.arrays import (
    Array,
    Matrix,
    among,
    as_dense,
    as_sparse,
    nonzero_counts,
    row_of_entries,
    scrambled,
    slices,
    with_entries,
)
from jmllc.core.solver import Groups
from jmllc.data.dataset import Batch, Dataset, Part
from jmllc.data.files import Map
from jmllc.errors import InputError, use
from jmllc.model.familiarity import PHRASE_WORDS, Words
from jmllc.model.schema import Rows, Schema, content_keys
from jmllc.model.words import word_count

MOST_DISCRETE_VALUES = 50
MOST_NATURAL_REPEATS = 5  # of a text on average. Beside other features, one that repeats more is like a category.
ALL_CHARACTERS, LEAST_OPENING, MOST_OPENING = 2**23, 300, 10_000  # that are compared: in all, and of each text
RAREST_PHRASES, PARTNERS = 8, 24  # a row's rarest phrases, and the rows with each of them that it is compared with
FEWEST_QUOTED = 16  # terms. A shorter text turns up inside another by chance.
SIMILARITIES = (0.7, 0.8, 0.9)
LEAST_STOCK_SHARE = 0.04  # of the rows. Rare rows that someone has copied to balance the labels seldom reach it.
LARGEST_SHARE = 0.25  # of the rows, in one set of near copies
PAIRS_AT_A_TIME = 2**21  # times their terms
_NUMBER = re.compile(r"\b[0-9a-f]{7,}+\b|\d+")
_SYMBOL = re.compile(r"[!-&(-/:-@\[-`{-~]")

LEAST_EVALUABLE_SHARE = 0.1
LARGEST_LEFT_OUT_GROUP = 64
PERIODS = 5
FEWEST_RUNS, LONGEST_RUN = 50, 20
TIME_QUANTILES = 2000  # of the times


# Duplicates and near copies.


def repeats_are_natural(rows: Rows, has_text: bool) -> bool:
    """Return whether so few rows are possible that new ones will repeat these, so that duplicates are no leak."""
    varying = np.flatnonzero(nonzero_counts(rows.numbers))
    if has_text or rows.vectors is not None or len(varying) > 64:
        return False
    counts = [len(np.unique(column)) for column in as_dense(rows.numbers[:, varying]).T]
    if max(counts, default=0) > MOST_DISCRETE_VALUES:
        return False
    possible_rows = math.prod(counts + [len(set(column)) for column in rows.strings.T])
    return possible_rows <= 10 * len(np.unique(content_keys(rows)))


def stock_contents(schema: Schema, rows: Rows) -> Array:
    """Return the sorted content keys of rows that new rows will repeat, such as "no comment" among free answers.

    They are far commoner than most rows, and are either a few words or a large share of all the rows.
    """
    keys, firsts, counts = np.unique(content_keys(rows), return_index=True, return_counts=True)
    common = counts >= max(MOST_NATURAL_REPEATS * np.median(counts), LEAST_STOCK_SHARE * len(rows))
    texts = rows.strings[firsts[common]][:, schema.text_columns].tolist()
    is_short = np.array([bool(own) and word_count(" ".join(own)) < PHRASE_WORDS for own in texts], bool)
    return np.asarray(keys[common][is_short | (counts[common] > LARGEST_SHARE * len(rows))])


def _numbered(values: Array) -> Array:
    """Return each value's place among the distinct values, in sorted order."""
    return np.unique_inverse(values).inverse_indices


def _first_alike(values: Array) -> Array:
    """Return for each value the index of its first occurrence."""
    _, first, places = np.unique(values, return_index=True, return_inverse=True)
    return first[places]


def _first_connected(ones: Array, others: Array, count: int) -> Array:
    """Return for each of `count` items the first that it is connected to, through the pairs of `ones` and `others`."""
    graph = as_sparse((np.ones(len(ones)), (ones, others)), (count, count))
    return _first_alike(connected_components(graph, directed=False)[1])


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
    probes = _firsts(X, counts[X.indices], RAREST_PHRASES)
    by_phrase = X.T.tocsr()
    shared = (probes @ _firsts(by_phrase, by_phrase.indices, PARTNERS)).tocoo()
    enough = (2 * shared.data >= np.diff(probes.indptr)[shared.row]) & (shared.row != shared.col)
    return shared.row[enough], shared.col[enough]


def _similarity(words: Words, rows: int, first: Array, second: Array) -> Array:
    """Return for each pair of rows the share of the shorter text's terms that the other has.

    Rare terms count most, and banners least. If one text is too short to be a quotation, the share is of the longer.
    """
    X, counts = _incidence(*words.terms(), rows)
    weights = np.log((rows + 1) / counts)
    lengths = np.diff(X.indptr)
    totals = X @ weights
    shared = np.zeros(len(first))
    for part in slices(len(first), PAIRS_AT_A_TIME // max(1, lengths.max())):
        shared[part] = X[first[part]].multiply(X[second[part]]) @ weights
    both = totals[first], totals[second]
    may_be_quoted = np.minimum(lengths[first], lengths[second]) >= FEWEST_QUOTED
    return np.asarray(shared / np.where(may_be_quoted, np.minimum(*both), np.maximum(*both)))


def _normalised(text: str) -> str:
    """Return a text without punctuation and with every number as 0, since copies may differ in those.

    A formula without spaces consists of little else, so it keeps its numbers and stays one word.
    """
    return _SYMBOL.sub(" ", _NUMBER.sub("0", text)) if word_count(text[:LEAST_OPENING]) > 1 else _SYMBOL.sub("", text)


def _words(texts: Array) -> Words:
    opening = int(np.clip(ALL_CHARACTERS // texts.size, LEAST_OPENING, MOST_OPENING))
    return Words.of(
        np.array([[_normalised(text[:opening]) for text in row] for row in texts.tolist()], object), opening
    )


def _spelling(text: str) -> str:
    return " ".join(_normalised(text).casefold().split())


def _quotations(texts: Array) -> Array:
    """Return (2, pairs) of rows that quote the same text, or of which one has all of the other as a line.

    These find the texts that are too short to be told from chance by their words alone.
    """
    sources: dict[str, int] = {}
    for (row, _), text in np.ndenumerate(texts):
        if len(text) <= LEAST_OPENING:
            sources.setdefault(_spelling(text), row)
    pairs = []
    for (row, _), text in np.ndenumerate(texts):
        lines = text[:MOST_OPENING].splitlines() if "\n" in text else []
        if quoted := _spelling(" ".join(line for line in lines if line.startswith(">"))):
            pairs.append((row, sources.setdefault(quoted, row)))
        spellings = (_spelling(line) for line in lines if len(line) <= LEAST_OPENING)
        pairs += [(row, sources[line]) for line in spellings if line in sources and line.count(" ") >= 2]
    return np.array(pairs, int).reshape(-1, 2).T


def near_copies(schema: Schema, rows: Rows, *, keeps_large: bool = False) -> Array:
    """Return a number for each row, which quoted replies, resent texts and those from one template have in common.

    A chain of similar pairs can join unlike texts. So a set with a large share of the rows is divided again at a
    higher similarity. After the highest it is given up, unless `keeps_large` is set. The `rows` must be without
    their HTML.
    """
    count = len(rows)
    sets = np.arange(count)
    columns = [
        at
        for at in schema.text_columns
        if len(schema.features) == 1 or MOST_NATURAL_REPEATS * len(set(rows.strings[:, at])) >= count
    ]
    if not columns or not count:
        return sets
    words = _words(rows.strings[:, columns])
    first, second = _candidates(words, count)
    quoting, quoted = _quotations(rows.strings[:, columns])
    similarity = np.append(_similarity(words, count, first, second), np.ones(len(quoted)))
    first, second = np.append(first, quoting), np.append(second, quoted)
    undecided = np.ones(count, bool)
    for least in SIMILARITIES:
        alike = similarity >= least
        component = _first_connected(first[alike], second[alike], count)
        largest = count if keeps_large and least == SIMILARITIES[-1] else LARGEST_SHARE * count
        fitting = undecided & (np.bincount(component)[component] <= largest)
        sets[fitting] = component[fitting]
        undecided &= ~fitting
    return sets


# The split.


@dataclass(frozen=True)
class KeyTable:
    """A mapping from keys to values, held in two arrays so that many keys can be looked up at once."""

    keys: Array  # sorted
    values: Array

    def get(self, keys: Array, defaults: Array) -> Array:
        """Return each key's value, or its default if it has none."""
        values = defaults.copy()
        found = np.isin(keys, self.keys)
        values[found] = self.values[self.keys.searchsorted(keys[found])]
        return values


NO_KEYS = KeyTable(*np.zeros((2, 0), np.uint64))


def _links(keys: Array, kinds: Array) -> KeyTable | None:
    """Return new keys, so that rows of one kind have one key. Return None if that would join most of the rows."""
    names, key_of = np.unique(keys, return_inverse=True)
    component = _first_connected(key_of, key_of[_first_alike(kinds)], len(names))
    if np.bincount(component[key_of]).max() > len(keys) / 2:
        return None
    links = names[component]
    return KeyTable(names[links != names], links[links != names])


@dataclass(frozen=True)
class Periods:
    """Divides rows into periods by time. Rows that must stay together all take the time of the earliest."""

    quantiles: Array
    earliest: KeyTable = NO_KEYS

    @classmethod
    def of(cls, keys: Array, times: Array) -> Self | None:
        """Return the periods of rows with these keys and times (n,).

        The result is None if nearly all rows have one time, or if most would have to leave their own period.
        """
        unmoved = cls(np.sort(times)[:: 1 + len(times) // TIME_QUANTILES])
        order = np.argsort(times, kind="stable")
        names, first, counts = np.unique(keys[order], return_index=True, return_counts=True)
        periods = replace(unmoved, earliest=KeyTable(names[counts > 1], times[order[first[counts > 1]]]))
        numbers = periods.numbers(keys, times)
        is_lopsided = np.bincount(numbers).max() > (1 - LEAST_EVALUABLE_SHARE) * len(times)
        return None if is_lopsided or np.mean(numbers != unmoved.numbers(keys, times)) > 0.5 else periods

    def ages(self, keys: Array, times: Array) -> Array:
        """Return the share of all rows that are newer than each of these. A tie counts as a half."""
        times = self.earliest.get(keys, times)
        older = self.quantiles.searchsorted(times, "left") + self.quantiles.searchsorted(times, "right")
        return 1 - older / (2 * len(self.quantiles))

    def numbers(self, keys: Array, times: Array) -> Array:
        """Return each row's period, counted from 0 for the newest."""
        return np.asarray(np.minimum(self.ages(keys, times) * PERIODS, PERIODS - 1).astype(int))


@dataclass(frozen=True)
class Split:
    """Gives each row a key, and holds out the rows with one key together.

    A row's key does not depend on the chunk that it arrives in. Rows that have times are held out a whole period at a
    time, since neighbours in time resemble each other.
    """

    seed: int
    by_content: bool  # whether duplicates stay together
    by_group: bool
    stock: Array  # the contents whose duplicates need not stay together
    # Groups that share a duplicate are one group, and near copies join too. Each table is applied in turn.
    group_links: KeyTable = NO_KEYS
    copy_links: KeyTable = NO_KEYS
    # Where that would join most of the rows, those duplicates stay in their own groups, and are not evaluated.
    straddling: Array | None = None
    periods: Periods | None = None
    reserved_share: float = 0  # if set, only this share is evaluated: the term weights come from the rest

    @classmethod
    def of(cls, dataset: Dataset, seed: int, map: Map = map) -> Self:
        """Return the split for a dataset.

        Groups and times take a pass over every row, which `map` runs part by part. Near copies are looked for only in
        the sample.
        """
        sample, schema = dataset.sample, dataset.schema
        by_content = not repeats_are_natural(sample.rows, bool(schema.text_columns))
        split = cls(seed, by_content, sample.groups is not None, stock_contents(schema, sample.rows))
        if split.by_group:
            split = split._with_groups(*_of_all_rows(dataset, split._keys_and_contents, map))
        if schema.text_columns and (links := _links(split.keys(sample), near_copies(schema, dataset.visible_rows))):
            split = replace(split, copy_links=links)
        if sample.times is not None:
            split = replace(split, periods=Periods.of(*_of_all_rows(dataset, split._keys_and_times, map)))
        return split

    def recurring(self, contents: Array) -> Array:
        """Mark the content keys that new rows will have too, and that therefore do not identify a row."""
        return among(contents, self.stock) | (not self.by_content)

    def _contents(self, batch: Batch) -> Array:
        """Return a key (n,) for each row, which only its copies share."""
        keys = content_keys(batch.rows)
        return np.where(self.recurring(keys), scrambled(batch.positions, 0), keys)

    def _keys_and_contents(self, batch: Batch) -> tuple[Array, Array]:
        return self.keys(batch), self._contents(batch)

    def _keys_and_times(self, batch: Batch) -> tuple[Array, Array]:
        assert batch.times is not None
        return self.keys(batch), batch.times

    def _with_groups(self, groups: Array, contents: Array) -> Self:
        """Return the split with groups that share a duplicate joined, or failing that with those duplicates marked."""
        if (groups == groups[0]).all():
            raise InputError(
                "all rows are in one group, so none can be held out.", use("with another column", group=None)
            )
        if links := _links(groups, contents):
            return replace(self, group_links=links)
        straddling = np.unique(contents[groups != groups[_first_alike(contents)]])
        if np.isin(contents, straddling).mean() > 1 - LEAST_EVALUABLE_SHARE:
            return replace(self, by_group=False)
        return replace(self, straddling=straddling)

    def keys(self, batch: Batch) -> Array:
        """Return a key (n,) for each row, which is equal for rows that must be held out together."""
        keys = self._contents(batch)
        if self.by_group:
            assert batch.groups is not None
            keys = np.where(batch.groups == "", keys, hash_array(batch.groups))
        for links in (self.group_links, self.copy_links):
            keys = links.get(keys, keys)
        return keys

    @property
    def timeless(self) -> Self:
        """The same split without its periods, so that only copies and groups stay together."""
        return replace(self, periods=None)

    def period_of(self, batch: Batch) -> Array:
        """Return each row's period, counted from 0 for the newest among them. Without periods, all are 0."""
        if not self.periods:
            return np.zeros(len(batch), int)
        return _numbered(self.periods.numbers(*self._keys_and_times(batch)))

    def _first_rows(self, batch: Batch) -> Array:
        """Return the first row of each row's group, which unlike a key ignores the columns' order and units."""
        return _first_alike(self.keys(batch))

    def groups(self, batch: Batch) -> Groups:
        """Return the groups that leave-one-out leaves out whole: the periods, or else the rows with one key.

        If all the rows would be in one group, each is a group of its own.
        """
        periods = self.period_of(batch)
        if periods.any():
            return Groups(periods, alike=False)
        codes = _numbered(self._first_rows(batch))
        alike = not self.by_group and not len(self.copy_links.keys)
        return Groups(codes if codes.any() else np.arange(len(batch)), alike)

    def related(self, batch: Batch) -> Array:
        """Return a number for each row, from 0, that rows whose errors may be correlated have in common.

        These are copies, groups and runs of neighbours in time. Five periods would be too few to judge by.
        """
        codes = self.timeless.groups(batch).codes
        if not self.periods:
            return codes
        order = np.argsort(self.periods.ages(*self._keys_and_times(batch)), kind="stable")
        first_ranks = np.unique(codes[order], return_index=True)[1]
        length = np.clip(len(batch) // FEWEST_RUNS, 1, LONGEST_RUN)
        return _numbered(first_ranks[codes] // length)

    def folds(self, batch: Batch, count: int) -> Array:
        """Return each row's fold (n,), drawn without regard to the labels. Periods stay in order, the newest first."""
        periods = self.period_of(batch)
        if periods.any():
            return np.asarray(periods * min(count, periods.max() + 1) // (periods.max() + 1))
        return (scrambled(self._first_rows(batch), self.seed) % np.uint64(count)).astype(int)

    def stratified_folds(self, batch: Batch, count: int) -> Array:
        """Return each row's fold (n,), with every label spread over the folds, unless the rows go by period."""
        if self.period_of(batch).any():
            return self.folds(batch, count)
        return stratified_folds(batch.Y, self.groups(batch), count, self.seed)

    def held_out(self, batch: Batch, share: float) -> Array:
        """Mark about `share` of the rows: the newest, or those whose keys hash lowest.

        The rows of a smaller share are among those of a larger one.
        """
        if not share:
            return np.zeros(len(batch), bool)
        if self.periods:
            return self.periods.ages(*self._keys_and_times(batch)) < share
        return scrambled(self.keys(batch), self.seed + 1) < share * 2.0**64

    def evaluable(self, batch: Batch) -> Array:
        """Mark the rows whose held-out scores are free of leakage."""
        evaluable = self.held_out(batch, self.reserved_share) if self.reserved_share else np.ones(len(batch), bool)
        return evaluable if self.straddling is None else evaluable & ~np.isin(content_keys(batch.rows), self.straddling)

    @property
    def description(self) -> str:
        """The clause for the model's card that says which rows were held out together. It may be empty."""
        used = {"duplicates": self.by_content, "near copies": len(self.copy_links.keys), "groups": self.by_group}
        together = [name for name, is_used in used.items() if is_used]
        return f", with {' and '.join(together)} held out together" if together else ""


def _of_part(find: Callable[[Batch], tuple[Array, Array]], part: Part) -> list[tuple[Array, Array]]:
    return list(map(find, part()))


def _of_all_rows(dataset: Dataset, find: Callable[[Batch], tuple[Array, Array]], map: Map) -> tuple[Array, Array]:
    """Apply `find` to every batch of a dataset, and return its two results concatenated over the batches."""
    found = [[find(dataset.sample)]] if dataset.in_memory else map(partial(_of_part, find), dataset.parts)
    firsts, seconds = zip(*chain.from_iterable(found), strict=True)
    return np.concatenate(firsts), np.concatenate(seconds)


def needs_refits(loss: Loss, groups: Groups) -> bool:
    """Return whether held-out scores need folds, because the leave-one-out formula does not hold or is too slow."""
    return loss == "logistic" or (not groups.alike and groups.sizes.max() > LARGEST_LEFT_OUT_GROUP)


def stratified_folds(Y: Array, groups: Groups, count: int, seed: int) -> Array:
    """Return each row's fold (n,), given the labels Y (n, L).

    Groups are taken in the order of their rarest label, and each goes whole to the fold that is smallest so far.
    """
    positives = Y.sum(axis=0)
    by_rarity = np.argsort(positives, kind="stable")
    rarest = np.where(Y.any(axis=1), Y[:, by_rarity].argmax(axis=1), len(positives))
    sizes = np.bincount(groups.codes)
    stratum = np.full(len(sizes), len(positives))
    np.minimum.at(stratum, groups.codes, rarest)
    fold_of = np.zeros(len(sizes), int)
    loads = [(0, fold) for fold in range(count)]
    for group in np.lexsort([scrambled(np.arange(len(sizes)), seed), stratum]).tolist():
        load, fold = loads[0]
        fold_of[group] = fold
        heapq.heapreplace(loads, (load + int(sizes[group]), fold))
    return fold_of[groups.codes]
