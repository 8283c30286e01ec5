"""What the user says about a file's labels and columns, and the columns that jmllc itself adds to a file."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, Any, Self

from jmllc.model.catalogue import NO_CATALOGUE, Catalogue
from jmllc.model.reading import BlankLabels, Dialect, Repeated, Unlabelled
from jmllc.model.results import CLASH_PREFIX, GUESSED, UNANSWERED
from jmllc.model.schema import header_key
from jmllc.options import Command, Option, Overriding, as_spec

Names = Any  # None, or a text of comma-separated names and globs. Python may give a list.

USUAL_COLUMN = "labels"

SUGGESTED = "jmllc_suggested"  # the model's own labels, in a sheet from `jmllc next`
DOWNLOAD_FIELDS = ("labels", "accepted", "needs_review", "checked", GUESSED, UNANSWERED)
TAG_HEADER = re.compile(r"(label|tag)s?")  # of a header's key
_FIELD_KEYS = {header_key(field): field for field in DOWNLOAD_FIELDS}
_PREFIXES = re.compile(f"^({header_key(CLASH_PREFIX)} )+")


# What the user says about a file's labels and columns.


def columns(help: str, repeatable: bool = False) -> Option:
    """Return the declaration of an option that names columns."""
    return Option(help, parse=as_spec, metavar="COLUMNS", repeatable=repeatable)


Keep = Annotated[Names, columns("Input columns to copy through: names or globs, or * for all.", repeatable=True)]


@dataclass(frozen=True, kw_only=True)
class LabelColumns:
    """The options that say where a file's labels are and how they are spelt."""

    heading = "Labels"

    labels: Annotated[
        Names, columns("The label columns: names or globs, first:N, last:N, a second file, or a Mulan XML file.")
    ] = None
    label_separator: Annotated[str | None, Option("What separates the names in a column of lists.")] = None
    unknown_label: Annotated[
        Any, Option("The value of a label that nobody has checked, such as -1.", parse=str, metavar="VALUE")
    ] = None
    true_value: Annotated[Any, Option("The label columns' own word for yes.", parse=str, metavar="VALUE")] = None
    false_value: Annotated[Any, Option("The label columns' own word for no.", parse=str, metavar="VALUE")] = None
    label_cut: Annotated[
        float | None, Option("A share of votes from this up is a yes.", least=1e-6, most=1, metavar="SHARE")
    ] = None


@dataclass(frozen=True, kw_only=True)
class LabelOptions(LabelColumns):
    """The options for the labels of a file that a model is trained on or judged by."""

    heading = "Labels"

    blank_labels: Annotated[BlankLabels | None, Option("What a blank among explicit label values means.")] = None
    unlabelled: Annotated[Unlabelled | None, Option("What to do with rows that have no labels.")] = None
    label_names: Annotated[
        Names,
        Option("Names for a vector of flags or for integer ids: a,b,c or a file.", parse=as_spec, metavar="NAMES"),
    ] = None
    merge_labels: Annotated[
        bool | None, Option("Merge names that differ only in case, spacing or Unicode form.", negatable=True)
    ] = None
    repeated: Annotated[
        Repeated | None,
        Option("An id repeated within a file is a line for each tag, a correction, another row or a vote."),
    ] = None


@dataclass(frozen=True, kw_only=True)
class WeakColumns:
    """The option for the labels that rows come with, and that no person has checked."""

    heading = "Labels"
    weak_labels: Annotated[Names, columns("The column of each row's own weak labels, such as an LLM's.")] = None


@dataclass(frozen=True, kw_only=True)
class ColumnTypes:
    """The options that set a column's type, or leave it out."""

    heading = "Columns (comma-separated names or globs)"

    ignore: Annotated[Names, columns("Columns that are not features.", repeatable=True)] = None
    numeric: Annotated[Names, columns("Columns to read as numbers.", repeatable=True)] = None
    categorical: Annotated[Names, columns("Columns to read as categories.", repeatable=True)] = None
    text: Annotated[Names, columns("Columns to read as free text.", repeatable=True)] = None


@dataclass(frozen=True, kw_only=True)
class TrainingLabels(WeakColumns, LabelOptions):
    """The options for labels, with those that only training takes."""

    heading = "Labels"

    min_label_count: Annotated[int, Option("Drop the labels with fewer positive rows.", least=0)] = 0
    label_levels: Annotated[
        str | None, Option("What separates a label from its parent, as in `Account > billing`.", metavar="SEPARATOR")
    ] = None


@dataclass(frozen=True, kw_only=True)
class TrainingColumns(ColumnTypes, TrainingLabels):
    """The options for the labels and the other columns of a training file."""

    heading = ColumnTypes.heading

    id: Annotated[Names, columns("The column that identifies a row. Predictions echo it.")] = None
    group: Annotated[Names, columns("Rows that share this column are held out together.")] = None
    time: Annotated[
        Names, columns('The column that says when a row arrived, or "" for none. By default it is looked for.')
    ] = None


@dataclass(frozen=True, kw_only=True)
class ReadOptions(TrainingColumns, Overriding):
    """All the options that the readers take."""

    dialect: Dialect = field(default_factory=Dialect)
    catalogue: Catalogue = NO_CATALOGUE

    @classmethod
    def of(cls, command: Command) -> Self:
        """Return the reading options among a command's."""
        return command.part(cls, dialect=command.part(Dialect))


# The columns that jmllc adds to a user's rows, in a sheet to fill in and in the queue's download.


def is_suggestion(name: str) -> bool:
    """Return whether a column holds the suggestions of a sheet."""
    return header_key(name) == header_key(SUGGESTED)


def download_columns(names: Iterable[str]) -> dict[str, str]:
    """Return the column of each of the download's fields, or nothing if this is no download.

    The user's own columns come first and may have the same names, and those that `predict` adds come afterwards.
    """
    keys = ((_PREFIXES.sub("", header_key(name)), name) for name in names)
    candidates = [(_FIELD_KEYS[key], name) for key, name in keys if key in _FIELD_KEYS]
    end = max((at + 1 for at, (field, _) in enumerate(candidates) if field in ("checked", GUESSED)), default=0)
    found = dict(candidates[end:][::-1]) | dict(candidates[:end])
    is_download = "labels" in found and (GUESSED in found or {"checked", "needs_review"} <= found.keys())
    return found if is_download else {}


def added_columns(names: list[str], download: dict[str, str]) -> list[str]:
    """Return the columns that are never features: jmllc's own and, in a download, the tags that its rows came with."""
    own = set(download.values())
    return [
        name for name in names if name in own or is_suggestion(name) or (own and TAG_HEADER.fullmatch(header_key(name)))
    ]
