"""Tell a file's format, and open it with that format's reader."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import get_args

from jmllc.data.files.archives import OTHER_ENDINGS, UNPACK_ALL
from jmllc.data.files.file import File
from jmllc.data.files.source import ENDINGS, Source, ending, files_of, path_of
from jmllc.data.formats.arff import Arff
from jmllc.data.formats.arrow import Arrow
from jmllc.data.formats.delimited import Delimited
from jmllc.data.formats.documents import Documents
from jmllc.data.formats.fasttext import FastText
from jmllc.data.formats.libsvm import Libsvm
from jmllc.data.formats.matlab import Matlab
from jmllc.data.formats.nested import with_paths
from jmllc.data.formats.parquet import Parquet
from jmllc.data.formats.records import JsonArray, JsonLines
from jmllc.data.formats.spreadsheet import Spreadsheet
from jmllc.data.formats.table import Purpose, Table
from jmllc.errors import listed
from jmllc.model.inputs.reading import Dialect, Format
from jmllc.problems import Doubt, use

READERS: dict[Format, type[Table]] = {
    "csv": Delimited,
    "tsv": Delimited,
    "xlsx": Spreadsheet,
    "parquet": Parquet,
    "arrow": Arrow,
    "jsonl": JsonLines,
    "json": JsonArray,
    "arff": Arff,
    "libsvm": Libsvm,
    "fasttext": FastText,
    "mat": Matlab,
    "documents": Documents,
}
# Comments, a header of three counts and rows of labels alone may come before the first `labels index:value`.
_LIBSVM_START = re.compile(r"(?:(?:#.*|[\d, \t]*)\r?\n)*[ \t]*(?:[-+]?[\w.]+(?:, ?[-+]?[\w.]+)*[ \t]+)?\d+:[-+.\d]")
_FASTTEXT_START = re.compile(r'(?:__label__[^\s,;"]+[ \t].*\n){2}')


def _format(file: File, dialect: Dialect) -> Format:
    named = ending(file.inner_name)
    if named == "json":  # Spark, BigQuery and MongoDB give JSON Lines this ending too
        with file.text(dialect.encoding) as text:
            return "jsonl" if re.match(r"\s*\{.*\}\s*\n\s*\{", text.read(2**20)) else "json"
    if named in ("csv", "tsv"):
        with file.text(dialect.encoding) as text:
            if _FASTTEXT_START.match(text.read(2**14)):
                return "fasttext"
    if named in ENDINGS:
        return ENDINGS[named]
    if OTHER_ENDINGS.search(file.inner_name):
        raise file.error("this kind of archive cannot be read.", UNPACK_ALL)
    with file.binary() as stream:
        start = stream.read(2**14).decode("latin-1").replace("\0", "").lstrip("ï»¿ÿþ")
    if re.search(r"(?<!\S)__label__\S", start.lstrip().partition("\n")[0]):
        return "fasttext"
    if named == "txt":  # used both for delimited exports and for Extreme Classification sets
        return "libsvm" if _LIBSVM_START.match(start) else "csv"
    raise file.error("this is in an unknown format.", use(f"with one of {', '.join(get_args(Format))}", format=None))


def open_table(file: File, dialect: Dialect, purpose: Purpose) -> Table:
    format = file.format or dialect.format or _format(file, dialect)
    return with_paths(READERS[format](file, replace(dialect, format=format), purpose))


def open_tables(source: Source, open_one: Callable[[File], Table]) -> list[Table]:
    first, *rest = tables = [open_one(file) for file in files_of(source)]
    for table in rest:
        if different := sorted(set(table.names) ^ set(first.names)):
            raise table.error(f"its columns differ from those of {first.file.name}: {listed(different)}.")
    if (path := path_of(source)) and path.is_dir() and "=" in str(Path(first.file.name).relative_to(path).parent):
        first.notes.append(Doubt("Values in folder names, such as year=2025, are not read as columns."))
    return tables
