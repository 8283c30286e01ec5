"""The settings with which a file is read. A model keeps them, so that later files need no options."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from jmllc.model.catalogue import NO_CATALOGUE, Catalogue
from jmllc.model.cells import DateOrder, DecimalMark
from jmllc.options import Control, Option

Format = Literal[
    "csv", "tsv", "xlsx", "parquet", "arrow", "jsonl", "json", "arff", "libsvm", "fasttext", "mat", "documents"
]
BlankLabels = Literal["no", "drop", "unknown"]
Unlabelled = Literal["keep", "drop"]
Repeated = Literal["merge", "last", "keep", "vote"]

LONGEST_COLUMN_NAME = 2000  # characters, since a survey's header holds whole questions

CHARACTER_SETS = {
    "utf-8": "UTF-8",
    "cp1252": "Western (Excel’s plain CSV)",
    "utf-16": "UTF-16 (Unicode text)",
    "cp1250": "Central European",
    "cp1251": "Cyrillic",
    "cp1253": "Greek",
    "cp1254": "Turkish",
    "cp1255": "Hebrew",
    "cp1256": "Arabic",
    "cp932": "Japanese",
    "gb18030": "Simplified Chinese",
    "cp950": "Traditional Chinese",
    "cp949": "Korean",
    "cp874": "Thai",
}


def _delimiter(given: Any) -> str:
    text = "\t" if given in ("tab", r"\t") else given
    if not isinstance(text, str) or len(text) != 1 or text in '"\r\n':
        raise ValueError("give one character, or the word tab.")
    return text


_DECIMAL = Control("Decimal mark", {".": "Point: 2.5", ",": "Comma: 2,5"})
_DATE_ORDER = Control("Dates", {"dmy": "Day first: 31/01", "mdy": "Month first: 01/31"})
_ENCODING = Control("Character set", CHARACTER_SETS, "text")
_DELIMITER = Control("Delimiter", {",": "Comma", ";": "Semicolon", "\t": "Tab", "|": "Bar"}, "text")
_NO_QUOTES = Control("Quotes", {"true": "Never quoted"}, "text")
_BACKSLASH = Control("Quotes in a cell", {"true": "After a backslash"}, "text")
_NO_HEADER = Control("Column names", {"true": "The file has none"})


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """The options that say how a file is written. One that is None is inferred from the file."""

    heading = "The file"

    format: Annotated[Format | None, Option("The input's format, if its name does not say.")] = None
    decimal: Annotated[DecimalMark | None, Option("The decimal mark.", control=_DECIMAL)] = None
    date_order: Annotated[DateOrder | None, Option("How to read 01/02/2025.", control=_DATE_ORDER)] = None
    header_row: Annotated[
        int | None, Option("The header's line, counted from 1.", least=1, most=10**6, control=Control("Header row"))
    ] = None
    sheet: Annotated[str | None, Option("The sheet of a workbook.", control=Control("Sheet", {}, "workbook"))] = None
    encoding: Annotated[
        str | None, Option("The text encoding, if not UTF-8, such as cp1252.", query_name="charset", control=_ENCODING)
    ] = None
    delimiter: Annotated[
        str | None, Option("What separates cells.", parse=_delimiter, metavar="CHARACTER", control=_DELIMITER)
    ] = None
    no_quotes: Annotated[bool | None, Option("Quotes are ordinary characters.", control=_NO_QUOTES)] = None
    backslash_quotes: Annotated[
        bool | None, Option('A quote inside a cell is written \\", as Spark does.', control=_BACKSLASH)
    ] = None
    no_header: Annotated[
        bool | None, Option("The first row is data. The columns are called `column 1` and so on.", control=_NO_HEADER)
    ] = None
    index_base: Annotated[int | None, Option("Where LIBSVM indices start.", least=0, most=1)] = None


@dataclass(frozen=True, kw_only=True)
class Dialect(FileOptions):
    """The file options, completed with what the reader has inferred."""

    width: int | None = None  # LIBSVM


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
    apart: list[str] = field(default_factory=list)  # the labels that a list leaves unknown
    partial: bool = False  # whether some training labels were unknown
    parenthesised: bool = False  # whether lists are written (a, b) or (a)(b)
    crosses: bool = False  # whether crosses stood beside ticks, and so meant no

    @property
    def list_columns(self) -> list[str]:
        """The label columns whose cells hold lists of labels."""
        return [name for name in self.columns if name not in self.flags] if self.lists else []

    @property
    def has_unknowns(self) -> bool:
        """Whether a blank or a special value in a cell may mark a label as unknown."""
        return self.blank == "unknown" or self.unknown is not None


@dataclass(frozen=True)
class Reading:
    """How the training data was read: its dialect, its labels' layout, its special columns and its catalogue."""

    dialect: Dialect = field(default_factory=Dialect)
    labels: LabelLayout = field(default_factory=LabelLayout)
    options: dict[str, Any] = field(default_factory=dict)  # those that training was given, apart from the dialect
    group_column: str | None = None
    time_column: str | None = None
    catalogue: Catalogue = NO_CATALOGUE
