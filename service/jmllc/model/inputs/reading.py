"""How a file is read. A model keeps these, so that later files need no options."""

from dataclasses import dataclass, field
from typing import Literal

Format = Literal["csv", "tsv", "xlsx", "parquet", "arrow", "jsonl", "json", "arff", "libsvm", "fasttext", "mat"]
DecimalMark = Literal[".", ","]
DateOrder = Literal["dmy", "mdy"]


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
    """Where the labels are, and which rows count."""

    columns: list[str] = field(default_factory=list)  # one per label, or one of lists
    lists: bool = False
    separator: str | None = None
    blank: Literal["no", "drop"] | None = None
    unlabelled: Literal["keep", "drop"] = "keep"


@dataclass(frozen=True)
class Reading:
    dialect: Dialect = field(default_factory=Dialect)
    labels: LabelLayout = field(default_factory=LabelLayout)
