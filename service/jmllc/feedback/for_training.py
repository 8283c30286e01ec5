"""A database's corrections, as a training job needs them."""

from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Self

from jmllc.errors import Problem
from jmllc.feedback.agreement import Check, disagreeing_sources
from jmllc.feedback.corrections import Correction, Labels, last_learned
from jmllc.feedback.stored_rows import Forgotten, readable
from jmllc.model.card import is_unmeasured
from jmllc.model.predictor import Model
from jmllc.model.schema import Rows, Schema, digest

if TYPE_CHECKING:
    from jmllc.feedback.catalogue_edits import Edits
    from jmllc.feedback.database import Database


@dataclass(frozen=True)
class Stored:
    """A database's corrections at one moment, the oldest first."""

    corrections: list[Correction] = field(default_factory=list)
    labels: Labels = field(default_factory=lambda: Labels({}, []))
    identity: str | None = None
    last_number: int = 0
    revision: int = 0
    last_time: str | None = None
    edits: "Edits | None" = None
    forgotten: Forgotten = field(default_factory=Forgotten)
    weak: list[Correction] = field(default_factory=list)

    @classmethod
    def of(cls, database: "Database") -> Self:
        """Read all that training needs, in one transaction."""
        from jmllc.feedback import tables
        from jmllc.feedback.catalogue_edits import Edits

        with database.snapshot() as snapshot:
            return cls(
                list(snapshot.corrections()),
                snapshot.labels(),
                *snapshot.position(),
                snapshot.last_time(),
                Edits.of(snapshot),
                Forgotten.of(snapshot),
                list(snapshot.corrections(tables.weak)),
            )

    @classmethod
    def at(cls, address: str | None) -> Self:
        """Read the database at this address. With none, there are no corrections."""
        if not address:
            return cls()
        from jmllc.feedback.database import Database

        with closing(Database(address)) as database:
            return cls.of(database)

    @property
    def digest(self) -> str | None:
        """A digest of the corrections. It never repeats an earlier one, so that forgetting a row always retrains."""
        if not (self.last_number or self.revision):
            return None
        corrections = ([one.number, one.time, one.row.key] for one in self.corrections)
        return digest([self.last_number, *corrections, *filter(None, [self.revision])])

    def readable(self, schema: Schema) -> tuple[list[Correction], Rows]:
        """Return the corrections whose rows fit a schema's features, and those rows."""
        records, rows = readable(schema, (one.row for one in self.corrections))
        return [self.corrections[at] for at in records], rows

    def corrections_lost(self, model: Model) -> int:
        """Count the corrections that the model learned and that this database has never had.

        An older copy of a database gives the lost numbers to new corrections, which their later times betray.
        """
        learned = model.card["data"].get("feedback")
        if not learned:
            return 0
        if not (last_number := last_learned(model, self.identity)):
            return learned["corrections"]
        made = datetime.fromisoformat(model.card["created"]) + timedelta(seconds=1)  # which was rounded down
        last_time = learned.get("last_time") or made.isoformat(timespec="milliseconds")
        first_new = min(
            (one.number for one in (*self.corrections, *self.weak) if one.time > last_time),
            default=self.last_number + 1,
        )
        return min(learned["corrections"], max(0, last_number + 1 - first_new))

    def rows_withdrawn(self, model: Model) -> int:
        """Count the corrected rows that the model learned, and that people have since retracted or forgotten."""
        if not (learned := model.card["data"].get("feedback")):
            return 0
        last_number = learned.get("last_number", learned["corrections"])
        left = {one.row.key for one in self.corrections if one.number <= last_number}
        return max(0, learned["corrected_rows"] + learned["added_rows"] - len(left))

    def source_warnings(self, model: Model | None) -> list[Problem]:
        """Return a warning for each sender whose corrections agree with the model unusually little."""
        if not model or is_unmeasured(model.card):
            return []
        checks = (Check(one.number, one.row.key, one.checked, one.answer, one.time) for one in self.corrections)
        return disagreeing_sources(checks, model.card["estimate"]["measures"]["micro_f1"] or 0)
