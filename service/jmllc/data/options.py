"""What the user said about a file."""

from dataclasses import dataclass, field
from typing import Literal

from jmllc.model.inputs.reading import Dialect


@dataclass(frozen=True)
class ReadOptions:
    """Column options are comma-separated names or globs."""

    dialect: Dialect = field(default_factory=Dialect)
    labels: str | None = None
    label_separator: str | None = None
    blank_labels: Literal["no", "drop"] | None = None
    unlabelled: Literal["keep", "drop"] | None = None
    min_label_count: int = 0
    id: str | None = None
    ignore: str | None = None
    numeric: str | None = None
    categorical: str | None = None
    text: str | None = None
    group: str | None = None
    time: str | None = None
