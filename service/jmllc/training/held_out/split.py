"""Which rows must not vouch for each other, and folds that keep them together."""

import heapq
import math

import numpy as np
from pandas.util import hash_array
from scipy.sparse.csgraph import connected_components

from jmllc.core.arrays import Array, as_dense, as_sparse, is_sparse, nonzero_counts, row_of_entries, slices
from jmllc.core.leave_out import Groups
from jmllc.data.dataset import Batch, scrambled
from jmllc.errors import InputError
from jmllc.model.inputs.schema import Rows

MOST_DISCRETE_VALUES = 50


def _cell_keys(values: Array, columns: Array) -> Array:
    bits = np.where(np.isnan(values), np.inf, values).view(np.uint64)
    return np.asarray(scrambled(bits ^ columns, 1) * (values != 0))


def content_keys(rows: Rows) -> Array:
    """A hash of each row's features, the same whether they are stored densely or sparsely."""
    keys = np.zeros(len(rows), np.uint64)
    numbers, columns = rows.numbers, scrambled(np.arange(rows.numbers.shape[1]), 0)
    if is_sparse(numbers):
        for part in slices(len(rows), 4096):
            X = numbers[part]
            np.add.at(keys[part], row_of_entries(X), _cell_keys(X.data, columns[X.indices]))
    else:
        for part in slices(len(rows), 2**15 // max(1, len(columns))):
            keys[part] = _cell_keys(numbers[part], columns).sum(axis=1)
    for column, strings in enumerate(rows.strings.T):
        keys += scrambled(hash_array(strings), column)
    return keys


def repeats_are_natural(rows: Rows, has_text: bool) -> bool:
    """Whether there are so few possible rows that new ones will repeat the training rows, as these do each other."""
    varying = np.flatnonzero(nonzero_counts(rows.numbers))
    if has_text or len(varying) > 64:
        return False
    counts = [len(np.unique(column)) for column in as_dense(rows.numbers[:, varying]).T]
    if max(counts, default=0) > MOST_DISCRETE_VALUES:
        return False
    return math.prod(counts + [len(set(column)) for column in rows.strings.T]) <= 10 * len(
        np.unique(content_keys(rows))
    )


def group_keys(batch: Batch, natural_repeats: bool) -> Array:
    """A key that a row shares with its group, or else with its duplicates, whichever chunk they are in."""
    keys = scrambled(batch.positions, 0) if natural_repeats else content_keys(batch.rows)
    return keys if batch.groups is None else np.where(batch.groups == "", keys, hash_array(batch.groups))


def _codes(keys: Array) -> Array:
    """Counted from 0 in order of appearance, so that they do not depend on the hash."""
    _, first, codes = np.unique(keys, return_index=True, return_inverse=True)
    return np.asarray(np.argsort(np.argsort(first))[codes])


def groups_of(batch: Batch, natural_repeats: bool) -> Groups:
    named = _codes(group_keys(batch, natural_repeats))
    if batch.groups is None:
        return Groups(named if named.any() else np.arange(len(batch)), alike=True)
    if not named.any():
        raise InputError("all rows are in one group, so none can be held out. Check --group.")
    if natural_repeats:
        return Groups(named, alike=False)
    # Duplicates tie their groups together, unless that would leave little outside one of them.
    count = len(batch)
    links = as_sparse((np.ones(count), (named, count + _codes(content_keys(batch.rows)))), (2 * count, 2 * count))
    joined = _codes(connected_components(links, directed=False)[1][named])
    return Groups(joined if np.bincount(joined).max() <= count / 2 else named, alike=False)


def subset(groups: Groups, rows: Array) -> Groups:
    codes = _codes(groups.codes[rows])
    return Groups(codes if codes.any() else np.arange(len(codes)), groups.alike)


def stratified_folds(Y: Array, groups: Groups, count: int, seed: int) -> Array:
    """Each row's fold. Groups are dealt out whole, those with the same rarest label one after another."""
    positives = Y.sum(axis=0)
    by_rarity = np.argsort(positives, kind="stable")
    rarest = np.where(Y.any(axis=1), Y[:, by_rarity].argmax(axis=1), len(positives))
    sizes = np.bincount(groups.codes)
    stratum = np.full(len(sizes), len(positives))
    np.minimum.at(stratum, groups.codes, rarest)
    fold_of, loads = np.zeros(len(sizes), int), [(0, fold) for fold in range(count)]
    for group in np.lexsort([scrambled(np.arange(len(sizes)), seed), stratum]).tolist():
        load, fold = loads[0]
        fold_of[group] = fold
        heapq.heapreplace(loads, (load + int(sizes[group]), fold))
    return np.asarray(fold_of[groups.codes])
