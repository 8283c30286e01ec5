"""How a file is read. A model keeps these, so that later files need no options."""

from dataclasses import dataclass, field
from typing import Any, Literal

Format = Literal["csv", "tsv", "xlsx", "parquet", "arrow", "jsonl", "json", "arff", "libsvm", "fasttext", "mat"]
DecimalMark = Literal[".", ","]
DateOrder = Literal["dmy", "mdy"]
BlankLabels = Literal["no", "drop", "unknown"]
Unlabelled = Literal["keep", "drop"]
Repeated = Literal["merge", "last", "keep"]


@dataclass(frozen=True)
class Dialect:
    """How a file is written. None leaves it to the file."""

    format: Format | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    header_row: int | None = None
    no_quotes: bool | None = None
    sheet: str | None = None
    index_base: int | None = None  # LIBSVM
    width: int | None = None  # LIBSVM
    no_header: bool | None = None
    backslash_quotes: bool | None = None


@dataclass(frozen=True)
class LabelLayout:
    """Where the labels are, and how they are spelt."""

    columns: list[str] = field(default_factory=list)
    lists: bool = False  # whether some of them hold several labels
    separator: str | None = None
    blank: BlankLabels | None = None
    unlabelled: Unlabelled = "keep"
    flags: list[str] = field(default_factory=list)  # beside lists, the columns that are each one label
    unknown: str | None = None  # the value of a label that nobody has checked
    vector: list[str] = field(default_factory=list)  # the labels of a vector of flags
    numbered: list[str] = field(default_factory=list)  # the labels that integer ids stand for
    ticked: dict[str, str] = field(default_factory=dict)  # by column, the text that stands for a yes
    verdict: str | None = None  # the column that accepts or rejects each line's labels
    apart: list[str] = field(default_factory=list)  # the labels that lists do not speak for
    partial: bool = False  # whether some training labels were unknown
    parenthesised: bool = False  # whether lists are written (a, b) or (a)(b)

    @property
    def list_columns(self) -> list[str]:
        return [name for name in self.columns if name not in self.flags] if self.lists else []

    @property
    def has_unknowns(self) -> bool:
        return self.blank == "unknown" or self.unknown is not None


@dataclass(frozen=True)
class Reading:
    dialect: Dialect = field(default_factory=Dialect)
    labels: LabelLayout = field(default_factory=LabelLayout)
    options: dict[str, Any] | None = None  # those that training was given, apart from the dialect; None in format 1
