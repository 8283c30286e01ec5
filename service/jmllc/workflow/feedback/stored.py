"""A database's corrections, read for a model's features."""

from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import Any, Self

from jmllc.errors import RowError
from jmllc.feedback.corrections import Correction, Labels
from jmllc.model.inputs.identity import digest
from jmllc.model.inputs.records import from_records
from jmllc.model.inputs.schema import Rows, Schema, matched_columns


def _record(schema: Schema, correction: Correction) -> dict[str, Any] | None:
    """For features that may have changed since. One that the row lacks is missing; None if it lacks them all."""
    features = correction.row.features
    found = matched_columns(schema.names, features) if features.keys() - schema.places else {n: n for n in features}
    if not found and (features or not schema.sparse):
        return None
    absent = () if schema.sparse and schema.plain_numbers else schema.features
    blank = {feature.name: None for feature in absent if not schema.may_omit(feature)}
    return blank | {name: features[stored] for name, stored in found.items()}


def _fits(schema: Schema, record: dict[str, Any]) -> bool:
    with suppress(RowError):
        return bool(from_records(schema, [record]))
    return False


@dataclass(frozen=True)
class Stored:
    """A database's corrections at one moment, the oldest first."""

    corrections: list[Correction] = field(default_factory=list)
    labels: Labels = field(default_factory=lambda: Labels({}, []))
    last_number: int = 0

    @classmethod
    def at(cls, address: str | None) -> Self:
        if not address:
            return cls()
        from jmllc.feedback.database import Database

        with closing(Database(address)) as database, database.snapshot() as snapshot:
            return cls(list(snapshot.corrections()), snapshot.labels(), snapshot.last_number())

    @property
    def digest(self) -> str | None:
        """Never an earlier one again, so that a forgotten row is trained out although an old version lacks it too."""
        if not self.last_number:
            return None
        return digest([self.last_number, *([one.number, one.time, one.row.key] for one in self.corrections)])

    def readable(self, schema: Schema) -> tuple[list[Correction], Rows]:
        """Those whose rows fit these features, and the rows."""
        pairs = [(one, record) for one in self.corrections if (record := _record(schema, one)) is not None]
        try:
            rows = from_records(schema, [record for _, record in pairs])
        except RowError:
            pairs = [(one, record) for one, record in pairs if _fits(schema, record)]
            rows = from_records(schema, [record for _, record in pairs])
        return [one for one, _ in pairs], rows
