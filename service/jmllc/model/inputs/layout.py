"""What it takes to read rows: their features, their file's habits and the labels' names."""

from dataclasses import dataclass, field
from typing import Any, Protocol, Self

from jmllc.model.catalogue import Catalogue
from jmllc.model.inputs.reading import Dialect, LabelLayout, Reading
from jmllc.model.inputs.schema import Feature, Schema


class Expecting(Protocol):
    """A model, the dataset that one is about to be trained on, or a `Layout`."""

    @property
    def schema(self) -> Schema: ...

    @property
    def reading(self) -> Reading: ...

    @property
    def label_names(self) -> list[str]: ...


@dataclass(frozen=True)
class Layout:
    """For rows that no model describes yet."""

    schema: Schema
    reading: Reading
    label_names: list[str] = field(default_factory=list)

    @classmethod
    def from_plain(cls, saved: dict[str, Any]) -> Self:
        """The inverse of `dataclasses.asdict`."""
        schema, reading = saved["schema"], saved["reading"]
        parts: dict[str, Any] = {
            "dialect": Dialect(**reading["dialect"]),
            "labels": LabelLayout(**reading["labels"]),
            "catalogue": Catalogue.from_plain(reading["catalogue"]),
        }
        features = [Feature(**feature) for feature in schema["features"]]
        return cls(Schema(**schema | {"features": features}), Reading(**reading | parts), saved["label_names"])
