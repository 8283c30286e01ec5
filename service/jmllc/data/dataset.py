"""Labelled, typed rows: a bounded sample in memory, and parts that can be read again anywhere."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from jmllc.core.arrays import Array, lowest, scrambled
from jmllc.core.targets import Targets
from jmllc.errors import Message
from jmllc.model.card import Origin
from jmllc.model.catalogue import Catalogue
from jmllc.model.reading import Reading
from jmllc.model.schema import Rows, Schema, id_key

FILE_SHIFT = 40  # a position is a row's number in its file, plus the file's number shifted by this


@dataclass(frozen=True)
class Batch:
    """Some typed rows with their labels, and the position of each in its file."""

    rows: Rows
    targets: Targets
    positions: Array
    ids: Array | None = None
    groups: Array | None = None
    times: Array | None = None

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, rows: Array | slice) -> Self:
        parts: list[Any] = [None if part is None else part[rows] for part in vars(self).values()]
        return type(self)(*parts)

    @classmethod
    def joined(cls, batches: Sequence[Self]) -> Self:
        """Return the rows of several batches as one."""
        rows, targets, *others = zip(*(vars(batch).values() for batch in batches), strict=True)
        arrays: list[Any] = [None if part[0] is None else np.concatenate(part) for part in others]
        return cls(Rows.joined(rows), Targets.joined(targets), *arrays)

    def sampled(self, count: int, seed: int) -> Self:
        """Return at most `count` of the rows. The choice depends only on their positions and the seed."""
        return self if len(self) <= count else self[lowest(scrambled(self.positions, seed), count)]

    @property
    def id_keys(self) -> list[str]:
        """Each row's id in its canonical spelling, or "" if it has none."""
        return [""] * len(self) if self.ids is None else list(map(id_key, self.ids))

    @property
    def Y(self) -> Array:
        """The labels that are true, as booleans of rows × labels."""
        return self.targets.positive


Part = Callable[[], Iterator[Batch]]


def _filtered(part: Part, keep: Callable[[Batch], Array]) -> Iterator[Batch]:
    return (kept for batch in part() if len(kept := batch[keep(batch)]))


def _widened(batch: Batch, count: int) -> Batch:
    padding = (0, 0), (0, count)
    return replace(batch, targets=Targets(np.pad(batch.Y, padding), np.pad(batch.targets.known, padding)))


def _widened_part(part: Part, count: int) -> Iterator[Batch]:
    return (_widened(batch, count) for batch in part())


@dataclass(frozen=True)
class Dataset:
    """A training job's rows and labels, with how they were read and what the user should be told of that."""

    schema: Schema
    label_names: list[str]
    sample: Batch  # every row, if there are few enough
    size: int
    parts: list[Part] = field(default_factory=list)
    dropped_labels: list[str] = field(default_factory=list)  # as too rare
    reading: Reading = field(default_factory=Reading)
    file_starts: list[int] = field(default_factory=lambda: [0])
    origin: Origin = field(default_factory=lambda: Origin(name="arrays", digest=""))
    notes: list[Message] = field(default_factory=list)
    warnings: list[Message] = field(default_factory=list)

    @property
    def catalogue(self) -> Catalogue:
        """The catalogue by which the labels were read."""
        return self.reading.catalogue

    @cached_property
    def visible_rows(self) -> Rows:
        """The sample's rows as a model reads them, without HTML."""
        return self.sample.rows.without_html(self.schema.text_columns)

    @property
    def in_memory(self) -> bool:
        """Whether the sample is all of the rows."""
        return len(self.sample) == self.size

    def batches(self) -> Iterator[Batch]:
        """Yield all the rows in batches, and read the files again if the sample is not all of them."""
        return iter([self.sample]) if self.in_memory else (batch for part in self.parts for batch in part())

    def loaded(self) -> Self:
        """Return the dataset with all its rows in the sample."""
        if self.in_memory:
            return self
        everything = Batch.joined(list(self.batches()))
        return replace(self, sample=everything, size=len(everything))

    def where(self, keep: Callable[[Batch], Array]) -> Self:
        """Return the rows that `keep` marks. If they are not in memory, their number is estimated from the sample."""
        sample = self.sample[keep(self.sample)]
        parts: list[Part] = [partial(_filtered, part, keep) for part in self.parts]
        return replace(self, sample=sample, size=-(-self.size * len(sample) // len(self.sample)), parts=parts)

    def with_labels(self, names: Sequence[str]) -> Self:
        """Return the dataset with those of `names` that it lacks added at the end, as unknown in every row."""
        present = set(self.label_names)
        new = [name for name in dict.fromkeys(names) if name not in present]
        parts: list[Part] = [partial(_widened_part, part, len(new)) for part in self.parts]
        return replace(self, label_names=self.label_names + new, sample=_widened(self.sample, len(new)), parts=parts)

    def row_numbers(self, batch: Batch) -> Array:
        """Return the number of each row of a batch, counted from 1 over the data rows of all the files."""
        starts = np.array(self.file_starts)[batch.positions >> FILE_SHIFT]
        return np.asarray(starts + (batch.positions & (2**FILE_SHIFT - 1)) + 1)
