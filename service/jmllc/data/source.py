"""From a source to its tables: one file, a folder of parts, or a data frame."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any, get_args

from jmllc.data import archives
from jmllc.data.files import File
from jmllc.data.folders import parts_of
from jmllc.data.frames import NAME, frame_file
from jmllc.data.table import Purpose, Table
from jmllc.errors import InputError, listed
from jmllc.model.inputs.reading import Dialect, Format

Source = Any  # a path, or a pandas, Polars or Arrow frame
Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]  # the builtin, or one that runs on a cluster

READERS: dict[Format, tuple[str, str]] = {
    "csv": ("delimited", "Delimited"),
    "tsv": ("delimited", "Delimited"),
    "xlsx": ("spreadsheet", "Spreadsheet"),
    "parquet": ("parquet", "Parquet"),
    "arrow": ("arrow", "Arrow"),
    "jsonl": ("records", "JsonLines"),
    "json": ("records", "JsonArray"),
    "arff": ("arff", "Arff"),
    "libsvm": ("libsvm", "Libsvm"),
    "fasttext": ("fasttext", "FastText"),
    "mat": ("matlab", "Matlab"),
}
ENDINGS: dict[str, Format] = {name: name for name in READERS}
ENDINGS |= {"tab": "tsv", "xls": "xlsx", "xlsm": "xlsx", "ods": "xlsx", "pq": "parquet", "ndjson": "jsonl"}
ENDINGS |= {"svm": "libsvm", "svmlight": "libsvm", "feather": "arrow", "ipc": "arrow"}
# Comments, a header of three counts and rows of labels alone may come before the first `labels index:value`.
_LIBSVM_START = re.compile(r"(?:(?:#.*|[\d, \t]*)\r?\n)*[ \t]*(?:[-+]?[\w.]+(?:, ?[-+]?[\w.]+)*[ \t]+)?\d+:[-+.\d]")
_FASTTEXT_START = re.compile(r'(?:__label__[^\s,;"]+[ \t].*\n){2}')


def ending(name: str) -> str:
    return Path(archives.ENDINGS.sub("", name.lower())).suffix.lstrip(".")


def path_of(source: Source) -> Path | None:
    return Path(source) if isinstance(source, str | os.PathLike) else None


def is_file(text: str) -> bool:
    """Whether an option's value names a file. Unlike `Path.is_file`, it takes a text of any length."""
    return os.path.isfile(text)


def name_of(source: Source) -> str:
    """What a card calls it."""
    return path.absolute().name if (path := path_of(source)) else NAME


def files_of(source: Source) -> list[File]:
    if (path := path_of(source)) is None:
        return [frame_file(source)]
    if path.is_file():
        return [File.at(path)]
    if not path.is_dir():
        raise InputError(f"{path} is not a regular file." if path.exists() else f"{path} does not exist.")
    parts = parts_of(path, lambda part: ending(part.name) in ENDINGS)
    formats = sorted({ENDINGS[ending(part.name)] for part in parts})
    if formats not in (["csv"], ["tsv"], ["parquet"], ["arrow"], ["jsonl"], ["json"]):
        found = listed(formats) or "none"
        raise InputError(
            f"{path} must hold parts in one format: CSV, TSV, Parquet, Arrow or JSON Lines. It has: {found}."
        )
    return [File.at(part) for part in parts]


def digest_of(sources: Sequence[Source], map: Map = map) -> str:
    """The SHA-256 of a file's unpacked bytes or a frame's content; for several, or a folder, of their digests."""
    digests = list(map(File.digest, [file for source in sources for file in files_of(source)]))
    return (digests[0] if len(digests) == 1 else hashlib.sha256(b"".join(digests)).digest()).hex()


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
    if named in ("tar", "tgz", "7z", "rar"):
        raise InputError(f"{file.name} is an archive of files. Unpack it, and name the files to read.")
    with file.binary() as stream:
        start = stream.read(2**14).decode("latin-1").replace("\0", "").lstrip("ï»¿ÿþ")
    if re.search(r"(?<!\S)__label__\S", start.lstrip().partition("\n")[0]):
        return "fasttext"
    if named == "txt":  # used both for delimited exports and for Extreme Classification sets
        return "libsvm" if _LIBSVM_START.match(start) else "csv"
    raise InputError(f"{file.name} is in an unknown format. Name one with --format: {', '.join(get_args(Format))}.")


def open_table(file: File, dialect: Dialect, purpose: Purpose) -> Table:
    format = file.format or dialect.format or _format(file, dialect)
    module, reader = READERS[format]
    table: Table = getattr(import_module(f"jmllc.data.formats.{module}"), reader)(
        file, replace(dialect, format=format), purpose
    )
    return table


def open_tables(source: Source, open_one: Callable[[File], Table]) -> list[Table]:
    first, *rest = tables = [open_one(file) for file in files_of(source)]
    for table in rest:
        if different := sorted(set(table.names) ^ set(first.names)):
            raise table.error(f"its columns differ from those of {first.file.name}: {listed(different)}.")
    if (path := path_of(source)) and path.is_dir() and "=" in str(Path(first.file.name).relative_to(path).parent):
        first.notes.append("Values in folder names, such as year=2025, are not read as columns.")
    return tables
