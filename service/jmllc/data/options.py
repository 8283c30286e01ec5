"""What the user said about a file."""

from dataclasses import dataclass, field

from jmllc.model.inputs.reading import BlankLabels, Dialect, Repeated, Unlabelled


@dataclass(frozen=True)
class ReadOptions:
    """Column options are comma-separated names or globs."""

    dialect: Dialect = field(default_factory=Dialect)
    labels: str | None = None
    label_separator: str | None = None
    blank_labels: BlankLabels | None = None
    unlabelled: Unlabelled | None = None
    min_label_count: int = 0
    id: str | None = None
    ignore: str | None = None
    numeric: str | None = None
    categorical: str | None = None
    text: str | None = None
    group: str | None = None
    time: str | None = None
    unknown_label: str | None = None
    label_names: str | None = None
    merge_labels: bool | None = None
    repeated: Repeated | None = None
