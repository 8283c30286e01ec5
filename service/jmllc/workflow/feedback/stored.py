"""A database's corrections, as a training job needs them."""

from contextlib import closing
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

from jmllc.errors import InputError
from jmllc.feedback.corrections import Correction, Labels
from jmllc.feedback.overruling import Check
from jmllc.feedback.rows import readable
from jmllc.feedback.sources import doubtful_sources
from jmllc.model.card import is_unmeasured
from jmllc.model.inputs.identity import digest
from jmllc.model.inputs.schema import Rows, Schema
from jmllc.model.model import Model
from jmllc.problems import Problem, use

if TYPE_CHECKING:
    from jmllc.feedback.catalogue import Edits


@dataclass(frozen=True)
class Stored:
    """A database's corrections at one moment, the oldest first."""

    corrections: list[Correction] = field(default_factory=list)
    labels: Labels = field(default_factory=lambda: Labels({}, []))
    identity: str | None = None
    last_number: int = 0
    revision: int = 0
    edits: "Edits | None" = None

    @classmethod
    def at(cls, address: str | None) -> Self:
        if not address:
            return cls()
        from jmllc.feedback.catalogue import Edits
        from jmllc.feedback.database import Database

        with closing(Database(address)) as database, database.snapshot() as snapshot:
            return cls(list(snapshot.corrections()), snapshot.labels(), *snapshot.position(), Edits.of(snapshot))

    @property
    def digest(self) -> str | None:
        """Never an earlier one again, so that a forgotten row is trained out although an old version lacks it too."""
        if not (self.last_number or self.revision):
            return None
        corrections = ([one.number, one.time, one.row.key] for one in self.corrections)
        return digest([self.last_number, *corrections, *filter(None, [self.revision])])

    def readable(self, schema: Schema) -> tuple[list[Correction], Rows]:
        """Those whose rows fit these features, and the rows."""
        records, rows = readable(schema, (one.row for one in self.corrections))
        return [self.corrections[at] for at in records], rows

    def check_is_that_of(self, model: Model) -> None:
        """A lost database is made anew by the service, and a model of that would have forgotten everything."""
        if not (learned := model.card["data"].get("feedback")):
            return
        is_other = learned.get("database") not in (None, self.identity)
        if is_other or self.last_number < learned.get("last_number", learned["corrections"]):
            raise InputError(
                f"{model.version} learned {learned['corrections']:,} corrections from another database"
                f"{'' if is_other else ', or a later state of it'}. This one has {len(self.corrections):,}.",
                "restore that one",
                use("to go on without them", other_feedback=True),
            )

    def doubts(self, model: Model | None) -> list[Problem]:
        if not model or is_unmeasured(model.card):
            return []
        checks = (Check(one.number, one.row.key, one.checked, one.answer, one.time) for one in self.corrections)
        return doubtful_sources(checks, model.card["estimate"]["measures"]["micro_f1"] or 0)
