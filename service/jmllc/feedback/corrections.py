"""What the service knows of feedback without loading SQLAlchemy: corrections, and the addresses of databases."""

import os
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from jmllc.errors import Hint, InputError, Text
from jmllc.model import cells
from jmllc.model.catalogue import Catalogue
from jmllc.model.predictor import Model
from jmllc.model.schema import id_key, stored_key
from jmllc.store.versions import PLACEHOLDER, check_pattern

LONGEST_LABEL = 200
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")

# libpq's own form, which SQLAlchemy does not read.
_KEYWORDS = re.compile(r"(?:^|\s)(?:host|hostaddr|dbname|user|password|service)\s*=")
_MODEL = re.compile(r"[?&\s]model=([^?&@\s]+)$")


# A person's correction of a row, and the labels that result from several.


class UnavailableError(InputError):
    """The database is absent, full or slow, which may pass."""


class RefusedError(InputError):
    """The database will not take a request, now or later. `kind` is stable."""

    def __init__(self, kind: str, cause: str | Text, *hints: Hint | str) -> None:
        self.kind = kind
        super().__init__(cause, *hints)


class MismatchError(RefusedError):
    """The database belongs to another store, or the store to another database."""

    def __init__(self, cause: str, *hints: Hint | str) -> None:
        super().__init__("other_store", cause, *hints)


def source_name(text: Any) -> str:
    """Return the name of a correction's sender without outer spaces, or raise ValueError if it cannot be one."""
    if not isinstance(text, str) or not 0 < len(text.strip()) <= LONGEST_LABEL or _CONTROL.search(text):
        raise ValueError(f"give a name of 1 to {LONGEST_LABEL} characters, with no control characters.")
    return text.strip()


def new_label(text: str) -> str:
    """Return a label's name as a training file would give it. Raise a ValueError that omits it if it cannot be one."""
    name = cells.string(text[: 4 * LONGEST_LABEL])
    if not name or len(name) > LONGEST_LABEL or len(text) > 4 * LONGEST_LABEL or _CONTROL.search(name):
        raise ValueError(f"a label's name has 1 to {LONGEST_LABEL} characters, and no control characters")
    return name


@dataclass(frozen=True)
class Row:
    """A row as it is stored: JSON values by column name, spelt in one way however they were sent."""

    features: dict[str, Any]
    id: str | None = None
    id_column: str | None = None
    others: dict[str, Any] = field(default_factory=dict)  # the cells of the group and time columns
    sparse: bool = False  # whether zeros are left out

    @cached_property
    def content_key(self) -> str:
        """The digest of the row's features."""
        return stored_key(features=self.features)

    @cached_property
    def key(self) -> str:
        """The digest of the row's id or, if it has none, of its features."""
        return self.content_key if self.id is None else stored_key(self.id)

    @property
    def instance(self) -> dict[str, Any]:
        """The row as /predict and /feedback take it."""
        return ({self.id_column: self.id} if self.id_column else {}) | self.features | self.others

    def plain(self) -> dict[str, Any]:
        """Return the row's fields as JSON values."""
        return {part.name: getattr(self, part.name) for part in fields(self)}


@dataclass(frozen=True)
class CheckedLabels:
    """The labels that the person set."""

    known: Mapping[str, bool | None]  # None only comes of a label that has since been split
    whole: bool  # whether the labels that `known` leaves out are false
    source: str | None = None  # who or what sent them
    unasked: Sequence[str] = ()  # the labels that were retired at the time, of which a whole list says nothing
    weak: bool = False  # whether no person set them after all

    @property
    def true(self) -> set[str]:
        """The labels that the row is said to have."""
        return {name for name, true in self.known.items() if true}

    def by(self, catalogue: Catalogue) -> "CheckedLabels":
        """Return the same answers under the catalogue's current names."""
        unasked = [label for name in self.unasked for label in catalogue.current(name)]
        return replace(self, known=catalogue.truths(self.known), unasked=unasked)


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
    """A row, the labels that a person gave it, and what the model had said of it."""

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
    database: str | None = None  # its identity

    def by(self, catalogue: Catalogue) -> "Labels":
        """Return these labels under the catalogue's current names, each dated from the earliest of its old names."""
        since: dict[str, int] = {}
        for name in sorted(self.since, key=self.since.__getitem__):
            for label in catalogue.meaning(name):
                since.setdefault(label, self.since[name])
        return replace(self, since=since)


@dataclass
class LatestLabels:
    """Each label of one row, as its latest correction set it."""

    known: dict[str, bool | None] = field(default_factory=dict)
    whole_at: int = 0  # the number of the latest correction that gave a full list
    last_asked: dict[str, int] = field(default_factory=dict)  # the same, for the labels that this list did not cover

    @classmethod
    def of(cls, history: Iterable[Correction], catalogue: Catalogue | None = None) -> "LatestLabels":
        """Apply one row's corrections in order. With a `catalogue`, the labels get its current names."""
        latest = cls()
        for correction in sorted(history, key=lambda correction: correction.number):
            latest.add(correction.number, correction.checked.by(catalogue) if catalogue else correction.checked)
        return latest

    @property
    def true(self) -> list[str]:
        """The labels that the row is known to have."""
        return [name for name, true in self.known.items() if true]

    def add(self, number: int, checked: CheckedLabels) -> None:
        """Apply the row's next correction. A full list replaces every answer but those for its unasked labels."""
        if checked.whole:
            self.known = {name: self.known[name] for name in checked.unasked if name in self.known}
            self.last_asked = {name: self.last_asked.get(name, self.whole_at) for name in checked.unasked}
            self.whole_at = number
        self.known |= checked.known

    def truth(self, label: str, since: Mapping[str, int]) -> bool | None:
        """Return the answer for a label, or None if it did not exist or was retired when the row was checked."""
        if label in self.known:
            return self.known[label]
        return False if label in since and since[label] <= self.last_asked.get(label, self.whole_at) else None


class CorrectionIndex:
    """Finds a row's corrections: by id where both have one, and otherwise by content.

    It is made from each correction's key and content key, and answers with places in that order. A row's key is that of
    its id or, if it has none, its content key.
    """

    def __init__(self, keys: Iterable[tuple[Hashable, Hashable]]) -> None:
        self.by_id = defaultdict[Hashable, list[int]](list)
        self.by_content = defaultdict[Hashable, list[int]](list)
        self.without_id = defaultdict[Hashable, list[int]](list)  # by content
        for at, (key, content) in enumerate(keys):
            self.by_content[content].append(at)
            (self.without_id if key == content else self.by_id)[key].append(at)

    def of(self, key: Hashable, content: Hashable) -> list[int]:
        """Return the ascending places of the corrections of the row that has these keys."""
        own = self.by_id.get(key) or self.by_content.get(key, [])
        return own if key == content else sorted(own + self.without_id.get(content, []))


def histories_by_row(corrections: Sequence[Correction]) -> list[list[Correction]]:
    """Group corrections by row, the oldest first. One with no id belongs to every row with an id and the same cells."""
    rows = [one.row for one in corrections]
    keys = [(row.key if row.id is None else stored_key(id_key(row.id)), row.content_key) for row in rows]
    index = CorrectionIndex(keys)
    latest_contents = dict(keys)
    with_id = {latest_contents[str(key)] for key in index.by_id}
    return [
        [corrections[at] for at in index.of(key, content)]
        for key, content in latest_contents.items()
        if key not in with_id
    ]


def last_learned(model: Model | None, database: str | None) -> int:
    """Return the number of the last correction that a model has learned from the database with this identity, or 0."""
    learned = model and model.card["data"].get("feedback")
    if not learned or learned.get("database") not in (None, database):
        return 0
    return learned.get("last_number", learned["corrections"])


# What kind of database an address names, and where each of several models has its own.


def is_url(address: str) -> bool:
    """Return whether a database's address is a PostgreSQL URL."""
    return bool(re.match(r"postgres(ql)?(\+\w+)?://", address))


def is_postgres(address: str) -> bool:
    """Return whether an address names PostgreSQL, by a URL or by libpq's keywords."""
    return is_url(address) or bool(_KEYWORDS.search(address) and not os.path.exists(address))


def address_for(address: str, model: str) -> str:
    """Return the address of one of several models' databases, in a form that every command takes."""
    if is_postgres(address):
        if PLACEHOLDER in address:
            return address.replace(PLACEHOLDER, quote(model) if is_url(address) else model.replace(" ", r"\ "))
        joint = " " if not is_url(address) else "&" if "?" in address.rpartition("@")[2] else "?"
        return f"{address}{joint}model={quote(model)}"
    if PLACEHOLDER in address or "://" in address:
        return address.replace(PLACEHOLDER, model)
    path = Path(address).expanduser()
    if path.is_dir() or address.endswith(("/", os.sep)):
        return str(path / f"{model}.db")
    return str(path.with_name(f"{path.stem}-{model}{path.suffix or '.db'}"))


def prepare_for_several(address: str) -> None:
    """Check at start-up that the models' databases can be made, since each is made only when first used."""
    if is_postgres(address) or "://" in address:
        return
    if address.endswith(("/", os.sep)) and PLACEHOLDER not in address:
        try:
            Path(address).expanduser().mkdir(exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot make the folder {address}: {error.strerror}.") from None
    check_pattern(address)


def split_model(address: str) -> tuple[str, str | None]:
    """Split an address into PostgreSQL's own part and the name of the model that it ends with, if any."""
    found = _MODEL.search(address)
    return (address[: found.start()], unquote(found[1])) if found else (address, None)
