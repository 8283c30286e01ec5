"""Several people's opinions of one row: the majority for each label, and how often they agreed."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from jmllc.core.arrays import Array
from jmllc.data.labels.statements import Statements
from jmllc.model.card import AgreementReport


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
