"""What the user says about a file's labels and columns."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Self

from jmllc.model.catalogue import NO_CATALOGUE, Catalogue
from jmllc.model.inputs.reading import BlankLabels, Dialect, Repeated, Unlabelled
from jmllc.options import Command, Option, Overriding, as_spec

Names = Any  # None, or a text of comma-separated names and globs. Python may give a list.


def columns(help: str, repeatable: bool = False) -> Option:
    return Option(help, parse=as_spec, metavar="COLUMNS", repeatable=repeatable)


Keep = Annotated[Names, columns("Input columns to copy through: names or globs, or * for all.", repeatable=True)]


@dataclass(frozen=True, kw_only=True)
class LabelColumns:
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
class ColumnTypes:
    heading = "Columns (comma-separated names or globs)"

    ignore: Annotated[Names, columns("Columns that are not features.", repeatable=True)] = None
    numeric: Annotated[Names, columns("Columns to read as numbers.", repeatable=True)] = None
    categorical: Annotated[Names, columns("Columns to read as categories.", repeatable=True)] = None
    text: Annotated[Names, columns("Columns to read as free text.", repeatable=True)] = None


@dataclass(frozen=True, kw_only=True)
class TrainingLabels(LabelOptions):
    heading = "Labels"

    min_label_count: Annotated[int, Option("Drop the labels with fewer positive rows.", least=0)] = 0
    label_levels: Annotated[
        str | None, Option("What separates a label from its parent, as in `Account > billing`.", metavar="SEPARATOR")
    ] = None


@dataclass(frozen=True, kw_only=True)
class TrainingColumns(ColumnTypes, TrainingLabels):
    heading = ColumnTypes.heading

    id: Annotated[Names, columns("The column that identifies a row. Predictions echo it.")] = None
    group: Annotated[Names, columns("Rows that share this column are held out together.")] = None
    time: Annotated[
        Names, columns('The column that says when a row arrived, or "" for none. By default it is looked for.')
    ] = None


@dataclass(frozen=True, kw_only=True)
class ReadOptions(TrainingColumns, Overriding):
    """All that the readers take."""

    dialect: Dialect = field(default_factory=Dialect)
    catalogue: Catalogue = NO_CATALOGUE

    @classmethod
    def of(cls, command: Command) -> Self:
        return command.part(cls, dialect=command.part(Dialect))
