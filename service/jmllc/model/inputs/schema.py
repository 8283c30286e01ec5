"""The features that a model takes, and rows of them before encoding."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, Self
from unicodedata import normalize

import numpy as np

from jmllc.core.arrays import Array, Matrix, stacked

FeatureType = Literal["number", "boolean", "date", "category", "text"]
STRING_TYPES = ("category", "text")
MOST_LABELS = 2000


@dataclass(frozen=True)
class Feature:
    name: str
    type: FeatureType
    typical: Any = None  # as a caller would send it
    categories: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Rows:
    """Typed values. Numbers, booleans (0 or 1) and dates (seconds since 1970) share one matrix."""

    numbers: Matrix  # (n, numeric features); NaN is missing
    strings: Array  # (n, category and text features), of objects; "" is missing

    @classmethod
    def of_numbers(cls, numbers: Matrix) -> Self:
        return cls(numbers, np.empty((numbers.shape[0], 0), object))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(stacked([part.numbers for part in parts], 0), stacked([part.strings for part in parts], 0))

    def __len__(self) -> int:
        return len(self.strings)

    def __getitem__(self, rows: Array | slice) -> Self:
        return type(self)(self.numbers[rows], self.strings[rows])


@dataclass(frozen=True)
class Schema:
    features: list[Feature]
    sparse: bool = False  # whether an absent feature means 0
    id_column: str | None = None
    passed_over: list[str] = field(default_factory=list)  # ignored and label columns, which callers may send

    @cached_property
    def names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @cached_property
    def numeric(self) -> list[Feature]:
        return [feature for feature in self.features if feature.type not in STRING_TYPES]

    @cached_property
    def textual(self) -> list[Feature]:
        return [feature for feature in self.features if feature.type in STRING_TYPES]

    @cached_property
    def places(self) -> dict[str, tuple[Feature, int]]:
        """Each feature, and its column in `Rows.numbers` or `Rows.strings`."""
        return {feature.name: (feature, at) for part in (self.numeric, self.textual) for at, feature in enumerate(part)}

    @cached_property
    def plain_numbers(self) -> bool:
        return all(feature.type == "number" for feature in self.features)

    @cached_property
    def other_names(self) -> frozenset[str]:
        return frozenset([*self.passed_over, *filter(None, [self.id_column])])

    def may_omit(self, feature: Feature) -> bool:
        return self.sparse and feature.type == "number"

    def example(self) -> dict[str, Any]:
        shown = [feature for feature in self.features if feature.typical or not self.may_omit(feature)]
        return {feature.name: feature.typical for feature in shown or self.features[:1]}


def header_key(name: str) -> str:
    """What stays of a header when letter case and spacing are set aside."""
    return " ".join(normalize("NFC", name).casefold().replace("_", " ").split())


def matched_columns(wanted: Iterable[str], columns: Iterable[str]) -> dict[str, str]:
    """The column for each wanted name that has one: its own, or else the only one that is spelt like it."""
    wanted, present = list(wanted), set(columns)
    alike: dict[str, list[str]] = {}
    for column in present.difference(wanted):
        alike.setdefault(header_key(column), []).append(column)
    found = {name: [name] if name in present else alike.get(header_key(name), []) for name in wanted}
    return {name: options[0] for name, options in found.items() if len(options) == 1}
