"""Which rows stay together, and which are held out. Leave-one-out, folds and streams all use the one `Split`."""

import heapq
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from pandas.util import hash_array
from scipy.sparse.csgraph import connected_components

from jmllc.core.alternation import Loss
from jmllc.core.arrays import Array, as_sparse
from jmllc.core.hashing import scrambled
from jmllc.core.leave_out import Groups
from jmllc.data.dataset import Batch, Dataset, Part
from jmllc.data.files.source import Map
from jmllc.errors import InputError
from jmllc.model.inputs.identity import content_keys
from jmllc.problems import use
from jmllc.training.held_out.repeats import repeats_are_natural

LEAST_EVALUABLE_SHARE = 0.1
LARGEST_LEFT_OUT_GROUP = 64


def _no_keys() -> Array:
    return np.zeros(0, np.uint64)


@dataclass(frozen=True)
class Split:
    """Rows with one key are held out together. A row's key does not depend on the chunk that it arrives in."""

    seed: int
    by_content: bool  # whether duplicates stay together
    by_group: bool
    # Groups that share a duplicate are one group: their keys, sorted, and the key that each takes instead.
    linked: Array = field(default_factory=_no_keys)
    links: Array = field(default_factory=_no_keys)
    # Where that would join most of the rows, those duplicates stay in their own groups, and are not evaluated.
    straddling: Array = field(default_factory=_no_keys)
    reserved_share: float = 0  # if set, only this share is evaluated: the term weights come from the rest

    @classmethod
    def of(cls, dataset: Dataset, seed: int, map: Map = map) -> Self:
        """With both groups and duplicates this reads every row, since any two may be linked."""
        has_text = any(feature.type == "text" for feature in dataset.schema.features)
        split = cls(seed, not repeats_are_natural(dataset.sample.rows, has_text), dataset.sample.groups is not None)
        if not split.by_group:
            return split
        parts = [dataset.batches] if dataset.in_memory else dataset.parts
        groups, contents = np.hstack(list(map(split._key_pairs, parts)))
        if (groups == groups[0]).all():
            raise InputError(
                "all rows are in one group, so none can be held out.", use("with another column", group=None)
            )
        return split._linking(groups, contents) if split.by_content else split

    def _key_pairs(self, part: Part) -> Array:
        pairs = [np.vstack([self.keys(batch), content_keys(batch.rows)]) for batch in part()]
        return np.hstack([np.zeros((2, 0), np.uint64), *pairs])

    def _linking(self, groups: Array, contents: Array) -> Self:
        (names, group_of), (_, first, content_of) = (
            np.unique(groups, return_inverse=True),
            np.unique(contents, return_index=True, return_inverse=True),
        )
        first_group = group_of[first[content_of]]  # the group in which each row's content first occurs
        graph = as_sparse((np.ones(len(groups)), (group_of, first_group)), (len(names), len(names)))
        component = connected_components(graph, directed=False)[1]
        if np.bincount(component[group_of]).max() <= len(groups) / 2:
            links = names[np.unique(component, return_index=True)[1]][component]
            return replace(self, linked=names[links != names], links=links[links != names])
        straddling = np.unique(contents[group_of != first_group])
        if np.isin(contents, straddling).mean() > 1 - LEAST_EVALUABLE_SHARE:
            return replace(self, by_group=False)
        return replace(self, straddling=straddling)

    def keys(self, batch: Batch) -> Array:
        keys = content_keys(batch.rows) if self.by_content else scrambled(batch.positions, 0)
        if self.by_group:
            assert batch.groups is not None
            keys = np.where(batch.groups == "", keys, hash_array(batch.groups))
            moved = np.isin(keys, self.linked)
            keys[moved] = self.links[np.searchsorted(self.linked, keys[moved])]
        return keys

    def _first_rows(self, batch: Batch) -> Array:
        """The first row of each row's group. Unlike a key, it does not depend on the order or units of the columns."""
        _, first, codes = np.unique(self.keys(batch), return_index=True, return_inverse=True)
        return np.asarray(first[codes])

    def groups(self, batch: Batch) -> Groups:
        codes = np.unique(self._first_rows(batch), return_inverse=True)[1]
        return Groups(codes if codes.any() else np.arange(len(batch)), alike=not self.by_group)

    def folds(self, batch: Batch, count: int) -> Array:
        """Each row's fold, drawn without a look at the labels."""
        return (scrambled(self._first_rows(batch), self.seed) % np.uint64(count)).astype(int)

    def stratified_folds(self, batch: Batch, count: int) -> Array:
        return stratified_folds(batch.Y, self.groups(batch), count, self.seed)

    def held_out(self, batch: Batch, share: float) -> Array:
        """About `share` of the rows: those whose keys hash low. A smaller share lies within a larger one."""
        if not share:
            return np.zeros(len(batch), bool)
        return np.asarray(scrambled(self.keys(batch), self.seed + 1) < share * 2.0**64)

    def evaluable(self, batch: Batch) -> Array:
        """The rows whose held-out scores are free of leakage."""
        evaluable = self.held_out(batch, self.reserved_share) if self.reserved_share else np.ones(len(batch), bool)
        return evaluable & ~np.isin(content_keys(batch.rows), self.straddling) if len(self.straddling) else evaluable

    def apart_from(self, batch: Batch, others: Dataset) -> Array:
        """The rows that have neither a duplicate nor a member of their group among `others`."""
        keys, apart = self.keys(batch), self.evaluable(batch)
        for other in others.batches():
            apart &= ~np.isin(keys, self.keys(other))
        return apart

    @property
    def description(self) -> str:
        together = [name for name, used in (("duplicates", self.by_content), ("groups", self.by_group)) if used]
        return f", with {' and '.join(together)} held out together" if together else ""


def needs_refits(loss: Loss, groups: Groups) -> bool:
    """Whether the leave-one-out formula fails, or is too slow."""
    return loss == "logistic" or (not groups.alike and groups.sizes.max() > LARGEST_LEFT_OUT_GROUP)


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
