"""What rows say about their labels, whatever the layout, and what a pass over them has counted."""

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


# What some rows say about their labels. Every layout is read into this, and nothing downstream knows which it was.


def _places(names: Sequence[str], among: Sequence[str], key: Callable[[str], str] = str) -> Array:
    """Where each of `names` is, or -1."""
    places = {key(name): at for at, name in enumerate(among)}
    return np.array([places.get(key(name), -1) for name in names], int)


def without_repeated_pairs(rows: Array, labels: Array, true: Array, names: int) -> tuple[Array, Array, Array]:
    """A pair is true if any of its repeats is."""
    pairs, pair_of = np.unique(rows * names + labels, return_inverse=True)
    return *np.divmod(pairs, max(1, names)), np.bincount(pair_of, true, len(pairs)) > 0


@dataclass(frozen=True)
class Statements:
    """A label is false of a row if it was checked, or if a list leaves it out, unless their pair is here."""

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
        return cls(
            [],
            np.zeros(0, int),
            np.zeros(0, int),
            np.zeros(0, bool),
            np.zeros((count, 0), bool),
            np.full(count, listed),
        )

    @classmethod
    def of_flags(cls, names: list[str], flags: Array) -> Self:
        """`flags` is above 0 for yes, and NaN where unknown."""
        rows, labels = np.nonzero(flags > 0)
        return cls(names, rows, labels, np.ones(len(rows), bool), ~np.isnan(flags), np.zeros(len(flags), bool))

    @classmethod
    def of_lists(cls, lists: Sequence[list[str] | None], codes: Array) -> Self:
        """`codes` says which list each row has. None is no list."""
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
        return self.names[: self.checked.shape[1]]

    @property
    def tag_counts(self) -> Array:
        """With the tags that a row may have."""
        return np.bincount(self.rows, minlength=len(self))

    @property
    def tagged(self) -> Array:
        return self.tag_counts > 0

    @property
    def informative(self) -> Array:
        return np.asarray(self.listed | self.checked.any(axis=1))

    def take(self, rows: Array) -> Self:
        """These rows, each at most once."""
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

    def spread(self, marked: Array) -> Self:
        """Return these rows at the marked places of a longer table, whose other rows say nothing."""
        places = np.argsort(np.argsort(~marked, kind="stable"))
        return self.joined([self, self.silent(len(marked) - len(self))]).take(places)

    def only(self, rows: Array) -> Self:
        """With nothing said by the rows that are not marked."""
        kept = rows[self.rows]
        return type(self)(
            self.names,
            self.rows[kept],
            self.labels[kept],
            self.true[kept],
            self.checked & rows[:, None],
            self.listed & rows,
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        flagged = list(dict.fromkeys(name for part in parts for name in part.flagged))
        names = list(dict.fromkeys([*flagged, *(name for part in parts for name in part.names)]))
        place_of = {name: at for at, name in enumerate(names)}
        checked, rows, labels, start = np.zeros((sum(map(len, parts)), len(flagged)), bool), [], [], 0
        for part in parts:
            places = np.array([place_of[name] for name in part.names], int)
            checked[start : start + len(part), places[: part.checked.shape[1]]] = part.checked
            rows.append(start + part.rows)
            labels.append(places[part.labels])
            start += len(part)
        true, listed = np.concatenate([part.true for part in parts]), np.concatenate([part.listed for part in parts])
        return cls(names, np.concatenate(rows), np.concatenate(labels), true, checked, listed)

    def combined(self, owners: Array, turns: Array, apart: Collection[str] = ()) -> Self:
        """One row for each of `owners`, which count from 0 and leave no gap.

        A row overrides those of earlier `turns` on the labels that it sets. A list sets every label except those in
        `apart`.
        """
        order = np.argsort(owners, kind="stable")
        starts = np.flatnonzero(np.diff(owners[order], prepend=-1))
        turns = (1 + np.unique(turns, return_inverse=True)[1]).astype(np.int32)
        last_list = np.maximum.reduceat((self.listed * turns)[order], starts)
        last_check = np.maximum.reduceat((self.checked * turns[:, None])[order], starts)
        rows, flagged = owners[self.rows], self.labels < self.checked.shape[1]
        last_set = last_list[rows] * np.array([name not in apart for name in self.names], bool)[self.labels]
        last_set[flagged] = np.maximum(last_set[flagged], last_check[rows[flagged], self.labels[flagged]])
        kept = turns[self.rows] >= last_set
        pairs = without_repeated_pairs(rows[kept], self.labels[kept], self.true[kept], len(self.names))
        return type(self)(self.names, *pairs, last_check > 0, last_list > 0)

    def targets(self, label_names: list[str], apart: Collection[str] = (), key: Callable[[str], str] = str) -> Targets:
        """Other labels are left out. Names with one `key` are one label."""
        places = _places(self.names, label_names, key)
        positive = np.zeros((len(self), len(label_names)), bool)
        true, unknown = ((places[self.labels] >= 0) & kind for kind in (self.true, ~self.true))
        positive[self.rows[true], places[self.labels[true]]] = True
        known = self.listed[:, None] & np.array([name not in apart for name in label_names], bool)
        for place, checked in zip(places, self.checked.T, strict=False):
            if place >= 0:
                known[:, place] |= checked
        known[self.rows[unknown], places[self.labels[unknown]]] = False
        return Targets(positive, known | positive)


# Several people's opinions of one row: the majority for each label, and how often they agreed.


@dataclass
class Agreement:
    """Counts of pairs of opinions of one row, of which the first gives the label. Those of parts add up."""

    rows: int = 0  # with several opinions
    pairs: Counter[str] = field(default_factory=Counter)
    agreeing: Counter[str] = field(default_factory=Counter)  # the second gives it too

    def __iadd__(self, other: Self) -> Self:
        self.rows += other.rows
        self.pairs.update(other.pairs)
        self.agreeing.update(other.agreeing)
        return self

    def report(self, names: list[str]) -> AgreementReport | None:
        """It is one person's F1 against another's, and so compares with a model's."""
        by_label = {name: self.agreeing[name] / self.pairs[name] for name in names if self.pairs[name]}
        if not by_label:
            return None
        agreeing, pairs = (sum(counts[name] for name in by_label) for counts in (self.agreeing, self.pairs))
        return AgreementReport(rows=self.rows, overall=agreeing / pairs, per_label=by_label)


def voted(said: Statements, owners: Array, count: int, apart: Collection[str] = ()) -> tuple[Statements, Agreement]:
    """`count` rows, from the opinions that `owners` assigns to them. A tie is unknown. Lists say nothing of `apart`."""
    width, flagged = max(1, len(said.names)), len(said.flagged)
    in_lists = np.array([name not in apart for name in said.names], bool)
    checks = np.zeros((count, flagged), int)
    np.add.at(checks, owners, said.checked | (said.listed[:, None] & in_lists[:flagged]))
    lists = np.bincount(owners, said.listed, count).astype(int)

    pairs, pair_of = np.unique(owners[said.rows] * width + said.labels, return_inverse=True)
    rows, labels = np.divmod(pairs, width)
    yeses, abstentions = (np.bincount(pair_of, kind, len(pairs)).astype(int) for kind in (said.true, ~said.true))
    voters = lists[rows]
    voters[labels < flagged] = checks[rows[labels < flagged], labels[labels < flagged]]
    voters = np.maximum(voters - abstentions, yeses)
    kept = 2 * yeses >= voters

    def by_name(counts: Array) -> Counter[str]:
        return Counter(
            dict(zip(said.names, np.bincount(labels, counts, len(said.names)).astype(int).tolist(), strict=True))
        )

    several = int(np.sum(np.bincount(owners, said.informative, count) > 1))
    agreement = Agreement(several, by_name(yeses * (voters - 1)), by_name(yeses * (yeses - 1)))
    return Statements(
        said.names, rows[kept], labels[kept], (2 * yeses > voters)[kept], checks > 0, lists > 0
    ), agreement


# What a pass over the labels has seen.


@dataclass
class LabelCensus:
    """Those of parts add up to that of the whole."""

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
        self.separators, self.blanks = other.separators | self.separators, other.blanks | self.blanks
        self.values |= other.values
        self.changed |= other.changed
        self.agreement += other.agreement
        return self

    def count(self, kept: Statements) -> None:
        self.rows += len(kept)
        self.flagged |= dict.fromkeys(kept.flagged)
        counts = np.bincount(kept.labels[kept.true], minlength=len(kept.names))
        self.positives.update({kept.names[at]: int(counts[at]) for at in np.flatnonzero(counts)})
        if len(self.positives) > MOST_NAMES:
            raise InputError(f"there are over {MOST_NAMES:,} labels; the limit is {MOST_LABELS:,}.", OTHER_COLUMNS)

    def check(self) -> None:
        """Refuse what can be read in two ways."""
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


# What rows say of their labels, in the terms of a catalogue.


def catalogued(said: Statements, catalogue: Catalogue) -> Statements:
    """Old names give way to today's, and a label brings its derived parents. A split leaves its parts unknown."""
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
    rows, labels, true = without_repeated_pairs(
        said.rows[pairs], targets[links], said.true[pairs] & sure[links], len(names)
    )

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
