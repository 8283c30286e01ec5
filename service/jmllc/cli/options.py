"""The options that several commands share."""

import re
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from typer import BadParameter, Option

from jmllc.model.reading import DateOrder, DecimalMark, Format

Options = TypeVar("Options")
DEFAULT_STORE = Path("model_store")


def gathered(kind: type[Options], arguments: dict[str, Any], **fixed: Any) -> Options:
    """A dataclass from the command's arguments that have its fields' names."""
    names = {field.name for field in fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: value for name, value in arguments.items() if name in names and value is not None} | fixed)


def byte_size(text: str | int) -> int:
    if not (match := re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) ?(?:([kmgt])(i?))?b?", str(text).strip().lower())):
        raise BadParameter("write a size such as 512MiB or 4GB.")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " "))


def _delimiter(text: str) -> str:
    text = "\t" if text in ("tab", r"\t") else text
    if len(text) != 1 or text in '"\r\n':
        raise BadParameter("give one character, or the word tab.")
    return text


def on_file(text: str, *names: str, **settings: Any) -> Any:
    return Option(*names, help=text, rich_help_panel="The file", **settings)


def on_labels(text: str, **settings: Any) -> Any:
    return Option(help=text, rich_help_panel="Labels", **settings)


StoreOption = Annotated[Path, Option(envvar="JMLLC_STORE", help="The folder of model versions.")]
ModelOption = Annotated[
    str | None, Option(envvar="JMLLC_MODEL", metavar="VERSION", help="A version other than the current one.")
]
JsonOption = Annotated[bool, Option("--json", help="Print one JSON object.")]
DaskOption = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler, or `local`.")]

FormatOption = Annotated[Format | None, on_file("The input's format, if its name does not say.")]
EncodingOption = Annotated[str | None, on_file("The text encoding, such as cp1252 or utf-16. UTF-8 by default.")]
DelimiterOption = Annotated[str | None, on_file("What separates cells.", parser=_delimiter, metavar="CHARACTER")]
DecimalOption = Annotated[DecimalMark | None, on_file("The decimal mark.")]
DateOrderOption = Annotated[DateOrder | None, on_file("How to read 01/02/2025.")]
HeaderRowOption = Annotated[int | None, on_file("The line of the header, counted from 1.", min=1, max=10**6)]
NoQuotesOption = Annotated[bool | None, on_file("Quotes are ordinary characters.", "--no-quotes")]
IndexBaseOption = Annotated[int | None, on_file("Where LIBSVM indices start.", min=0, max=1)]
SheetOption = Annotated[str | None, on_file("The sheet of a workbook.")]

LabelsOption = Annotated[
    str | None,
    on_labels("Column names or globs, one column of lists, first:N, last:N or a Mulan XML file.", metavar="SPEC"),
]
SeparatorOption = Annotated[str | None, on_labels("What separates the names in a column of lists.")]
BlankOption = Annotated[Literal["no", "drop"] | None, on_labels("What a blank among explicit label values means.")]
UnlabelledOption = Annotated[Literal["keep", "drop"] | None, on_labels("What to do with rows that have no labels.")]
