"""What is kept of forgotten rows: digests, which keep them out of training and find the models that hold them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from jmllc.core.arrays import Array
from jmllc.feedback.corrections import Correction, Row
from jmllc.feedback.rows import stored_row
from jmllc.model.card import is_unmeasured
from jmllc.model.inputs.identity import id_key, stored_key
from jmllc.model.inputs.instances import as_instances
from jmllc.model.inputs.layout import Expecting
from jmllc.model.inputs.schema import Rows
from jmllc.model.model import Model

if TYPE_CHECKING:
    from jmllc.feedback.database import Snapshot


def _id_digest(given: Any) -> str:
    return stored_key(id_key(given))


@dataclass(frozen=True)
class ForgottenRow:
    """One row that `jmllc feedback forget` has deleted."""

    ids: list[str]  # digests
    contents: list[str]  # digests of its cells, where it was sent without an id
    first_number: int | None  # of its corrections. It is 0 if a model had learned the row before any of them.
    revision: int  # of the database, from which it is gone

    @classmethod
    def of(cls, rows: Sequence[Row], corrections: Sequence[Correction], revision: int) -> Self:
        """Describe a row from each of its stored copies, and from its corrections."""
        first = min(corrections, key=lambda one: one.number, default=None)
        return cls(
            sorted({_id_digest(row.id) for row in rows if row.id is not None}),
            sorted({row.content_key for row in rows if row.id is None}),
            None if first is None else 0 if first.answer.trained_on else first.number,
            revision,
        )


@dataclass(frozen=True)
class Forgotten:
    """All the rows that one database has forgotten."""

    rows: list[ForgottenRow] = field(default_factory=list)
    database: str | None = None  # its identity

    @classmethod
    def of(cls, snapshot: "Snapshot") -> Self:
        """Read them from the database."""
        return cls([ForgottenRow(**row) for row in snapshot.note("forgotten", [])], snapshot.note("identity"))

    @cached_property
    def _ids(self) -> set[str]:
        return {key for row in self.rows for key in row.ids}

    @cached_property
    def _contents(self) -> set[str]:
        return {key for row in self.rows for key in row.contents}

    def has(self, row: Row) -> bool:
        """Return whether a row that has been sent is one of these."""
        return row.content_key in self._contents or (row.id is not None and _id_digest(row.id) in self._ids)

    def among(self, expecting: Expecting, rows: Rows, ids: Iterable[Any] | None) -> Array:
        """Return, for each row of a training file, whether it has been forgotten."""
        found = np.zeros(len(rows), bool)
        if self._ids and ids is not None:
            found |= [_id_digest(given) in self._ids for given in ids]
        if self._contents:
            instances = as_instances(expecting.schema, rows)
            found |= [stored_row(expecting, one).content_key in self._contents for one in instances]
        return found

    def are_in(self, model: Model) -> bool:
        """Return whether the model was trained on one of these rows."""
        learned = model.card["data"].get("feedback")
        last_number = revision = 0
        if learned and learned.get("database") in (None, self.database):
            last_number, revision = learned.get("last_number", learned["corrections"]), learned.get("revision", 0)
        if not (later := [row for row in self.rows if row.revision > revision]):
            return False
        if is_unmeasured(model.card):  # It has the words of the queue's rows, which need no correction.
            return True
        if any(row.first_number is not None and row.first_number <= last_number for row in later):
            return True
        ids = {key for row in later for key in row.ids}
        return bool(model.schema.id_column) and not ids.isdisjoint(map(_id_digest, model.support_ids))
