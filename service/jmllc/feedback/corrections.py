"""A person's correction of a row, and the labels that result from several."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

from jmllc.errors import InputError
from jmllc.model.catalogue import Catalogue
from jmllc.model.inputs import cells
from jmllc.model.inputs.identity import stored_key
from jmllc.problems import Cure, Text

LONGEST_LABEL = 200
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class UnavailableError(InputError):
    """The database is absent, full or slow, which may pass."""


class RefusedError(InputError):
    """The database will not take a request, now or later. `kind` is stable."""

    def __init__(self, kind: str, cause: str | Text, *cures: Cure | str) -> None:
        self.kind = kind
        super().__init__(cause, *cures)


def source_name(text: Any) -> str:
    if not isinstance(text, str) or not 0 < len(text.strip()) <= LONGEST_LABEL or _CONTROL.search(text):
        raise ValueError(f"give a name of 1 to {LONGEST_LABEL} characters, with no control characters.")
    return text.strip()


def new_label(text: str) -> str:
    """The name as a training file would give it. Raises ValueError, without the name, if it cannot be one."""
    name = cells.string(text[: 4 * LONGEST_LABEL])
    if not name or len(name) > LONGEST_LABEL or len(text) > 4 * LONGEST_LABEL or _CONTROL.search(name):
        raise ValueError(f"a label's name has 1 to {LONGEST_LABEL} characters, and no control characters")
    return name


@dataclass(frozen=True)
class Row:
    """JSON values by column name, each in the one spelling that every way of sending it comes to."""

    features: dict[str, Any]
    id: str | None = None
    id_column: str | None = None
    others: dict[str, Any] = field(default_factory=dict)  # the cells of the group and time columns
    sparse: bool = False  # whether zeros are left out

    @cached_property
    def content_key(self) -> str:
        return stored_key(features=self.features)

    @cached_property
    def key(self) -> str:
        return self.content_key if self.id is None else stored_key(self.id)

    @property
    def instance(self) -> dict[str, Any]:
        """As /predict and /feedback take it."""
        return ({self.id_column: self.id} if self.id_column else {}) | self.features | self.others

    def plain(self) -> dict[str, Any]:
        return {part.name: getattr(self, part.name) for part in fields(self)}


@dataclass(frozen=True)
class CheckedLabels:
    """The labels that the person set."""

    known: Mapping[str, bool | None]  # None only comes of a label that has since been split
    whole: bool  # whether the labels that `known` leaves out are false
    source: str | None = None  # who or what sent them

    def by(self, catalogue: Catalogue) -> "CheckedLabels":
        return replace(self, known=catalogue.truths(self.known))


@dataclass(frozen=True)
class Answer:
    """What the model predicted."""

    model_version: str
    model_id: str
    labels: list[str]
    accepted: dict[str, list[str]]  # by the promised precision; empty for a model that promises none
    trained_on: bool  # whether it had learned this row


NO_ANSWER = Answer("", "", [], {}, False)  # before there is a model, and for the tags of a file


@dataclass(frozen=True)
class Correction:
    row: Row
    checked: CheckedLabels
    answer: Answer
    time: str = ""  # these two are set as it is stored
    number: int = 0


class RequestKey(NamedTuple):
    """Digests of a request that has an Idempotency-Key."""

    key: str
    payload: str  # however its JSON is ordered or spaced
    in_schema_1: str  # of the key and the very bytes, by which a retry is known after an upgrade


@dataclass(frozen=True)
class Labels:
    """Every label that the database has met."""

    since: dict[str, int]  # the number of the first correction whose author could have chosen it
    brought: list[str]  # by corrections, and not by a model


@dataclass
class LatestLabels:
    """Each label of one row, as its latest correction set it."""

    known: dict[str, bool | None] = field(default_factory=dict)
    whole_at: int = 0  # the number of the latest correction that gave a full list

    @classmethod
    def of(cls, history: Iterable[Correction], catalogue: Catalogue | None = None) -> "LatestLabels":
        """With a `catalogue`, under its names."""
        latest = cls()
        for correction in sorted(history, key=lambda correction: correction.number):
            latest.add(correction.number, correction.checked.by(catalogue) if catalogue else correction.checked)
        return latest

    @property
    def true(self) -> list[str]:
        return [name for name, true in self.known.items() if true]

    def add(self, number: int, checked: CheckedLabels) -> None:
        if checked.whole:
            self.known, self.whole_at = {}, number
        self.known |= checked.known

    def truth(self, label: str, since: Mapping[str, int]) -> bool | None:
        """A full list leaves unknown a label that did not exist yet."""
        if label in self.known:
            return self.known[label]
        return False if label in since and since[label] <= self.whole_at else None
