"""What a pass over the labels has seen."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from jmllc.data.labels.statements import Statements
from jmllc.data.labels.votes import Agreement
from jmllc.errors import InputError
from jmllc.model.inputs.schema import MOST_LABELS
from jmllc.problems import Place, quoted, use

MARKED = 2.0  # a yes that makes blanks in its column plainly mean no
OTHER_COLUMNS = use("if other columns hold the labels", labels=None)
MOST_NAMES = 100 * MOST_LABELS  # before the rare ones are dropped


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
