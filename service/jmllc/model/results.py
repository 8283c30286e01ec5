"""What a file or an answer of predictions holds: the fields asked for, beside the user's own columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from jmllc.errors import InputError, suggestion
from jmllc.problems import Message, Problem, option, quoted, use

NAME_FIELDS = ("labels", "accepted")  # each a list of label names
FLAG_FIELDS = ("needs_review", "unfamiliar")
NUMBER_FIELDS = {"vector": "vector", "scores": "score", "probabilities": "probability"}  # and their columns' prefixes
FIELDS = (*NAME_FIELDS, *FLAG_FIELDS, *NUMBER_FIELDS)
REVIEW_FIELDS = ("accepted", "needs_review")  # only a promised precision gives these
USUAL_FIELDS = tuple(name for name in FIELDS if name not in REVIEW_FIELDS)
LABEL_JOINER = ";"
CLASH_PREFIX = "predicted_"

FIELDS_HELP = "What to give of each prediction, such as labels,probabilities."

OutputFormat = Literal["csv", "xlsx", "jsonl", "parquet"]
Record = dict[str, Any]


def chosen_fields(wanted: str | Sequence[str] | None, with_precision: bool = False) -> tuple[str, ...]:
    """Those of a list, or of a comma-separated text, in their usual order. An id is given without being asked for."""
    offered = FIELDS if with_precision else USUAL_FIELDS
    if wanted is None:
        return offered
    names = [name.strip() for name in (wanted.split(",") if isinstance(wanted, str) else wanted)]
    for name in names:
        if name in FIELDS and name not in offered:
            raise InputError(f"the field {quoted(name)} needs " + option("precision") + ".")
        if name not in (*FIELDS, "id"):
            cause = f" takes {', '.join(offered)}, and not {quoted(name)}.{suggestion(name, offered)}"
            raise InputError(option("fields") + cause)
    if not (chosen := tuple(name for name in offered if name in names)):
        raise InputError(option("fields") + f" needs at least one of {', '.join(offered)}.")
    return chosen


@dataclass(frozen=True)
class Piece:
    """Some rows of a result. An input row that holds no data has the record None."""

    records: Sequence[Record | None]
    kept: Sequence[Sequence[Any]] = ()  # for each row, the cells that are copied through

    def __iter__(self) -> Iterator[tuple[Sequence[Any], Record | None]]:
        return zip(self.kept or [()] * len(self.records), self.records, strict=True)


@dataclass(frozen=True)
class ResultColumns:
    label_names: list[str]
    fields: tuple[str, ...] = USUAL_FIELDS
    with_ids: bool = False
    kept: list[str] = field(default_factory=list)  # the headers of the columns that are copied through

    def own_name(self, name: str) -> str:
        """The user's columns keep their names, so one of ours that clashes gets a prefix."""
        while name in self._taken:
            name = CLASH_PREFIX + name
        return name

    @cached_property
    def _taken(self) -> frozenset[str]:
        return frozenset(self.kept)

    @cached_property
    def keys(self) -> dict[str, str]:
        """The name that each field of a record is written under."""
        return {name: self.own_name(name) for name in (*(["id"] if self.with_ids else []), *self.fields)}

    @cached_property
    def kept_keys(self) -> list[str]:
        """The kept headers made distinct, for the formats that need that."""
        keys: dict[str, None] = {}
        for place, header in enumerate(self.kept, 1):
            keys[header if header and header not in keys else f"{header} (column {place})".lstrip()] = None
        return list(keys)

    @cached_property
    def header(self) -> list[str]:
        """Of a flat table, where each number has a column."""
        single = [key for name, key in self.keys.items() if name not in NUMBER_FIELDS]
        prefixes = [NUMBER_FIELDS[name] for name in self.fields if name in NUMBER_FIELDS]
        per_label = [self.own_name(f"{prefix}:{label}") for prefix in prefixes for label in self.label_names]
        return [*self.kept, *single, *per_label]

    def flat(self, record: Record | None) -> tuple[list[Any], list[float]]:
        """A record's cells under `header`: the single ones, and then the numbers."""
        if record is None:
            return [None] * (len(self.header) - len(self.kept)), []
        single, numbers = [], []
        for name in self.keys:
            if name in NUMBER_FIELDS:
                numbers += record[name]
            else:
                single.append(LABEL_JOINER.join(record[name]) if name in NAME_FIELDS else record.get(name))
        return single, numbers

    def objects(self, piece: Piece) -> list[Record]:
        """The rows as JSON has them."""
        return [
            dict(zip(self.kept_keys, cells, strict=True))
            | {self.keys[name]: value for name, value in (record or {}).items() if name in self.keys}
            for cells, record in piece
        ]

    @property
    def joining_warnings(self) -> list[Message]:
        """For a flat table."""
        name = next((name for name in self.label_names if LABEL_JOINER in name), None)
        if name is None or not set(NAME_FIELDS) & set(self.fields):
            return []
        cause = f"The label {quoted(name)} holds the {LABEL_JOINER!r} that joins labels, "
        cause += "so their column cannot be split again."
        return [Problem(cause, "use the vector: columns", use(output_format="jsonl"))]

    def alignment_warnings(self, empty_lines: int) -> list[Message]:
        if not empty_lines or self.kept or self.with_ids:
            return []
        cause = f"{empty_lines:,} lines that hold no data have no prediction, "
        cause += "so the output does not line up with the input."
        return [Problem(cause, use("to get every row back, with its own columns", keep="*"))]
