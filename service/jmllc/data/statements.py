"""What rows say about their labels, in one form for every layout, and the counts from a pass over them."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from jmllc.core.arrays import Array
from jmllc.core.targets import Targets
from jmllc.errors import InputError, Place, quoted, use
from jmllc.model.card import AgreementReport
from jmllc.model.catalogue import Catalogue
from jmllc.model.schema import MOST_LABELS

MARKED = 2.0  # a yes that makes blanks in its column plainly mean no
OTHER_COLUMNS = use("if other columns hold the labels", labels=None)
MOST_NAMES = 100 * MOST_LABELS  # before the rare ones are dropped


def _distinct_pairs(rows: Array, labels: Array, true: Array, names: int) -> tuple[Array, Array, Array]:
    """Return the distinct (row, label) pairs, each true if any of its repeats is. `names` is the number of labels."""
    pairs, pair_of = np.unique(rows * names + labels, return_inverse=True)
    return *np.divmod(pairs, max(1, names)), np.bincount(pair_of, true, len(pairs)) > 0


@dataclass(frozen=True)
class Statements:
    """Which labels are true, false or unknown for some rows. Every label layout is read into this form.

    The (row, label) pairs that are stored are true or unknown. Any other pair is false if the label was checked for
    that row or the row has a list, and otherwise unknown.
    """

    names: list[str]
    rows: Array  # with `labels`, the pairs
    labels: Array
    true: Array  # of each pair. The others are unknown, as after a tied vote.
    checked: Array  # (n, k), boolean: the first k names are those that are answered one by one
    listed: Array  # (n,), boolean: whether the row has a list

    def __len__(self) -> int:
        return len(self.listed)

    @classmethod
    def silent(cls, count: int, listed: bool = False) -> Self:
        """Return `count` rows that say nothing or, if `listed`, that each have an empty list of labels."""
        said = cls.of_flags([], np.zeros((count, 0)))
        return replace(said, listed=np.full(count, listed))

    @classmethod
    def of_flags(cls, names: list[str], flags: Array) -> Self:
        """Build statements from a (rows, labels) array that is above 0 for yes, and NaN where unknown."""
        rows, labels = np.nonzero(flags > 0)
        return cls(names, rows, labels, np.ones(len(rows), bool), ~np.isnan(flags), np.zeros(len(flags), bool))

    @classmethod
    def of_lists(cls, lists: Sequence[list[str] | None], codes: Array) -> Self:
        """Build statements from lists of names. `codes` says which list each row has, and None is no list."""
        places: dict[str, int] = {}
        found = [
            [places.setdefault(name, len(places)) for name in dict.fromkeys(names or ()) if name] for names in lists
        ]
        rows = np.repeat(np.arange(len(codes)), np.array(list(map(len, found)), int)[codes])
        labels = np.fromiter((label for code in codes.tolist() for label in found[code]), int)
        listed = np.array([names is not None for names in lists], bool)[codes]
        return cls(list(places), rows, labels, np.ones(len(rows), bool), np.zeros((len(codes), 0), bool), listed)

    @property
    def flagged(self) -> list[str]:
        """The names of the labels that are answered one by one, as in a column of their own."""
        return self.names[: self.checked.shape[1]]

    @property
    def tag_counts(self) -> Array:
        """The number of labels that each row has or, as after a tied vote, may have."""
        return np.bincount(self.rows, minlength=len(self))

    @property
    def informative(self) -> Array:
        """A mask of the rows that say something of some label."""
        return np.asarray(self.listed | self.checked.any(axis=1))

    def take(self, rows: Array) -> Self:
        """Return the rows at these indices, which must not repeat."""
        moved = np.full(len(self), -1)
        moved[rows] = np.arange(len(rows))
        kept = moved[self.rows] >= 0
        return type(self)(
            self.names,
            moved[self.rows[kept]],
            self.labels[kept],
            self.true[kept],
            self.checked[rows],
            self.listed[rows],
        )

    def replacing(self, rows: Array, others: Self) -> Self:
        """Return a copy with the `others` in place of some rows, which are given as a mask or as indices."""
        places = np.arange(len(self))
        places[rows] = len(self) + np.arange(len(others))
        return self.joined([self, others]).take(places)

    def only(self, marked: Array) -> Self:
        """Return a copy in which the rows outside a mask say nothing."""
        return self.replacing(~marked, self.silent(int(np.sum(~marked))))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Concatenate the rows of several parts, whose labels may differ."""
        if len(parts) == 1:
            return parts[0]
        flagged = list(dict.fromkeys(name for part in parts for name in part.flagged))
        names = list(dict.fromkeys([*flagged, *(name for part in parts for name in part.names)]))
        place_of = {name: at for at, name in enumerate(names)}
        checked = np.zeros((sum(map(len, parts)), len(flagged)), bool)
        pairs = []
        start = 0
        for part in parts:
            places = np.array([place_of[name] for name in part.names], int)
            checked[start : start + len(part), places[: len(part.flagged)]] = part.checked
            pairs.append((start + part.rows, places[part.labels], part.true))
            start += len(part)
        rows, labels, true = map(np.concatenate, zip(*pairs, strict=True))
        return cls(names, rows, labels, true, checked, np.concatenate([part.listed for part in parts]))

    def combined(self, owners: Array, turns: Array, apart: Collection[str] = ()) -> Self:
        """Merge the rows that have the same number in `owners`, which count from 0 and leave no gap.

        A row overrides those of earlier `turns` on the labels that it sets. A list sets every label except those in
        `apart`.
        """
        order = np.argsort(owners, kind="stable")
        starts = np.flatnonzero(np.diff(owners[order], prepend=-1))
        turns = (1 + np.unique(turns, return_inverse=True)[1]).astype(np.int32)
        last_list = np.maximum.reduceat((self.listed * turns)[order], starts)
        last_check = np.maximum.reduceat((self.checked * turns[:, None])[order], starts)
        rows = owners[self.rows]
        flagged = self.labels < len(self.flagged)
        last_set = last_list[rows] * np.array([name not in apart for name in self.names], bool)[self.labels]
        last_set[flagged] = np.maximum(last_set[flagged], last_check[rows[flagged], self.labels[flagged]])
        kept = turns[self.rows] >= last_set
        pairs = _distinct_pairs(rows[kept], self.labels[kept], self.true[kept], len(self.names))
        return type(self)(self.names, *pairs, last_check > 0, last_list > 0)

    def targets(self, label_names: list[str], apart: Collection[str], key: Callable[[str], str]) -> Targets:
        """Return the targets for `label_names`, leaving out other labels. Names with the same `key` are one label.

        A list says nothing of the labels in `apart` that it omits.
        """
        place_of = {key(name): at for at, name in enumerate(label_names)}
        places = np.array([place_of.get(key(name), -1) for name in self.names], int)
        positive = np.zeros((len(self), len(label_names)), bool)
        wanted = places[self.labels] >= 0
        pairs = self.rows[wanted], places[self.labels[wanted]]
        np.logical_or.at(positive, pairs, self.true[wanted])
        known = self.listed[:, None] & np.array([name not in apart for name in label_names], bool)
        for place, checked in zip(places, self.checked.T, strict=False):
            if place >= 0:
                known[:, place] |= checked
        known[pairs] = False  # of the pairs, only the true ones are known
        return Targets(positive, known | positive)


# Voting among several people's opinions of one row.


@dataclass
class Agreement:
    """Counts of how often two people's opinions of one row agree on each label. They add up with `+=`."""

    rows: int = 0  # with several opinions
    pairs: Counter[str] = field(default_factory=Counter)  # ordered pairs of opinions whose first gives the label
    agreeing: Counter[str] = field(default_factory=Counter)  # those whose second gives it too

    def __iadd__(self, other: Self) -> Self:
        self.rows += other.rows
        self.pairs.update(other.pairs)
        self.agreeing.update(other.agreeing)
        return self

    def report(self, names: list[str]) -> AgreementReport | None:
        """Return the agreement on these labels, or None if there is no pair of opinions to compare.

        It is one person's F1 against another's, and so compares with a model's.
        """
        by_label = {name: self.agreeing[name] / self.pairs[name] for name in names if self.pairs[name]}
        if not by_label:
            return None
        agreeing = sum(self.agreeing[name] for name in by_label)
        pairs = sum(self.pairs[name] for name in by_label)
        return AgreementReport(rows=self.rows, overall=agreeing / pairs, per_label=by_label)


def voted(said: Statements, owners: Array, count: int, apart: Collection[str] = ()) -> tuple[Statements, Agreement]:
    """Return the majority's statements for `count` rows, and the agreement between the opinions.

    Each row of `said` is an opinion of the row that `owners` gives for it. A tie is unknown. Lists say nothing of the
    labels in `apart`.
    """
    width = max(1, len(said.names))
    flagged = len(said.flagged)
    in_lists = np.array([name not in apart for name in said.flagged], bool)
    answered = np.column_stack([said.checked | (said.listed[:, None] & in_lists), said.listed])
    answers = np.zeros((count, flagged + 1), int)  # for each flagged label, and then for any other
    np.add.at(answers, owners, answered)

    pairs, pair_of = np.unique(owners[said.rows] * width + said.labels, return_inverse=True)
    rows, labels = np.divmod(pairs, width)
    yeses, abstentions = (np.bincount(pair_of, votes) for votes in (said.true, ~said.true))
    voters = np.maximum(answers[rows, np.minimum(labels, flagged)] - abstentions, yeses)
    kept = 2 * yeses >= voters

    def by_name(counts: Array) -> Counter[str]:
        totals = np.bincount(labels, counts, len(said.names)).astype(int).tolist()
        return Counter(dict(zip(said.names, totals, strict=True)))

    several = int(np.sum(np.bincount(owners, said.informative, count) > 1))
    agreement = Agreement(several, by_name(yeses * (voters - 1)), by_name(yeses * (yeses - 1)))
    majority = Statements(
        said.names, rows[kept], labels[kept], (2 * yeses > voters)[kept], answers[:, :-1] > 0, answers[:, -1] > 0
    )
    return majority, agreement


# Counting and checking.


@dataclass
class LabelCensus:
    """What a pass over the label columns has counted and seen. The censuses of parts add up with `+=`."""

    positives: Counter[str] = field(default_factory=Counter)
    flagged: dict[str, None] = field(default_factory=dict)  # the labels that are answered one by one, in order
    in_lists: set[str] = field(default_factory=set)
    rows: int = 0  # those kept
    unlabelled: int = 0
    unchecked: int = 0  # the rows that say nothing
    unanswered: int = 0  # likewise, in a sheet or a download, where that is to be expected
    separators: dict[str, Place] = field(default_factory=dict)  # each with the first place it was seen
    blanks: dict[str, Place] = field(default_factory=dict)  # likewise, by column, where no option explains them
    values: set[tuple[str, float]] = field(default_factory=set)  # (column, flag) for all but plain yeses
    changed: set[str] = field(default_factory=set)  # the names that the catalogue has replaced or dropped
    agreement: Agreement = field(default_factory=Agreement)

    def __iadd__(self, other: Self) -> Self:
        self.positives.update(other.positives)
        self.flagged |= other.flagged
        self.in_lists |= other.in_lists
        self.rows += other.rows
        self.unlabelled += other.unlabelled
        self.unchecked += other.unchecked
        self.unanswered += other.unanswered
        self.separators = other.separators | self.separators  # the earlier place wins
        self.blanks = other.blanks | self.blanks
        self.values |= other.values
        self.changed |= other.changed
        self.agreement += other.agreement
        return self

    def count(self, kept: Statements) -> None:
        """Add the rows that are kept, and their positives. Raise an error if there are far too many labels."""
        self.rows += len(kept)
        self.flagged |= dict.fromkeys(kept.flagged)
        counts = np.bincount(kept.labels[kept.true], minlength=len(kept.names))
        self.positives.update({kept.names[at]: int(counts[at]) for at in np.flatnonzero(counts)})
        if len(self.positives) > MOST_NAMES:
            raise InputError(f"there are over {MOST_NAMES:,} labels; the limit is {MOST_LABELS:,}.", OTHER_COLUMNS)

    def check(self) -> None:
        """Raise an error for ambiguous labels: two separators, both 0 and -1, or blanks among explicit noes."""
        if len(self.separators) > 1:
            (one, here), (other, there) = list(self.separators.items())[:2]
            raise InputError(
                f"the label lists have {other!r} here and {one!r} at {here}.",
                use(label_separator=one),
                use("to say which separates labels", label_separator=other),
                place=there,
            )
        for name, value in sorted(self.values):
            if value == -1 and (name, 0.0) in self.values:
                raise InputError(
                    f"the label column {quoted(name)} has both 0 and -1, which is ambiguous.",
                    use(unknown_label=-1),
                    use("to say which means that nobody has checked", unknown_label=0),
                )
        unexplained = [(name, place) for name, place in self.blanks.items() if (name, MARKED) not in self.values]
        if unexplained and any(value <= 0 for _, value in self.values):
            name, place = unexplained[0]
            raise InputError(
                "a blank among explicit label values is ambiguous.",
                use("if blanks mean no", blank_labels="no"),
                use("if nobody has checked them", blank_labels="unknown"),
                use("to leave such rows out", blank_labels="drop"),
                place=replace(place, column=name),
            )


# Applying a catalogue.


def catalogued(said: Statements, catalogue: Catalogue) -> Statements:
    """Return the statements under the catalogue's current names, with the parents that their labels imply.

    Where an old label was split, its parts are unknown.
    """
    meanings = [catalogue.meaning(name) for name in said.names]
    if all(meaning == {name: True} for name, meaning in zip(said.names, meanings, strict=True)):
        return said
    names = list(dict.fromkeys(name for meaning in meanings for name in meaning))  # the flagged ones stay first
    place_of = {name: at for at, name in enumerate(names)}
    sources = np.repeat(np.arange(len(meanings)), list(map(len, meanings)))
    targets = np.array([place_of[name] for meaning in meanings for name in meaning], int)
    sure = np.array([is_sure for meaning in meanings for is_sure in meaning.values()], bool)

    # One pair for each name that an old pair's label means.
    counts = np.bincount(sources, minlength=len(meanings))[said.labels]
    pairs = np.repeat(np.arange(len(said.rows)), counts)
    links = sources.searchsorted(said.labels)[pairs] + np.arange(len(pairs)) - (counts.cumsum() - counts)[pairs]
    rows, labels, true = _distinct_pairs(said.rows[pairs], targets[links], said.true[pairs] & sure[links], len(names))

    # A label is checked if its own column is, or else all of those that it stands for.
    from_flags = sources < len(said.flagged)
    checked = np.zeros((len(said), targets[from_flags].max(initial=-1) + 1), bool)
    for label in range(checked.shape[1]):
        columns = sources[from_flags & (targets == label)].tolist()
        own = [at for at in columns if said.names[at] == names[label]]
        others = [at for at in columns if at not in own]
        answered = np.asarray(said.checked[:, own].any(axis=1))
        checked[:, label] = answered | (said.checked[:, others].all(axis=1) & bool(others))
        kept = true | (labels != label) | ~answered[rows]
        rows, labels, true = rows[kept], labels[kept], true[kept]
    flagged = labels < checked.shape[1]
    checked[rows[flagged], labels[flagged]] = True
    return Statements(names, rows, labels, true, checked, said.listed)
