"""From a source to its tables: one file, a folder of parts, or a data frame."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any, get_args

from jmllc.data.files import File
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
    "mat": ("matlab", "Matlab"),
}
ENDINGS: dict[str, Format] = {name: name for name in READERS}
ENDINGS |= {"tab": "tsv", "xls": "xlsx", "xlsm": "xlsx", "ods": "xlsx", "pq": "parquet", "ndjson": "jsonl"}
ENDINGS |= {"svm": "libsvm", "svmlight": "libsvm", "feather": "arrow", "ipc": "arrow"}


def ending(name: str) -> str:
    return Path(name.lower().removesuffix(".gz")).suffix.lstrip(".")


def _is_part(path: Path, folder: Path) -> bool:
    """Not what Spark and notebooks leave among the parts: _SUCCESS, .ipynb_checkpoints, empty files."""
    hidden = any(name.startswith((".", "_")) for name in path.relative_to(folder).parts)
    return not hidden and ending(path.name) in ENDINGS and path.is_file() and path.stat().st_size > 0


def _natural_order(path: Path) -> tuple[str, Path]:
    """part-2 comes before part-10."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), str(path)), path


def path_of(source: Source) -> Path | None:
    return Path(source) if isinstance(source, str | os.PathLike) else None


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
    parts = sorted((part for part in path.rglob("*") if _is_part(part, path)), key=_natural_order)
    formats = sorted({ENDINGS[ending(part.name)] for part in parts})
    if formats not in (["csv"], ["tsv"], ["parquet"], ["jsonl"], ["json"]):
        found = listed(formats) or "none"
        raise InputError(f"{path} must hold parts in one format: CSV, TSV, Parquet or JSON Lines. It has: {found}.")
    return [File.at(part) for part in parts]


def digest_of(sources: Sequence[Source], map: Map = map) -> str:
    """The SHA-256 of a file's unpacked bytes or a frame's content; for several, or a folder, of their digests."""
    digests = list(map(File.digest, [file for source in sources for file in files_of(source)]))
    return (digests[0] if len(digests) == 1 else hashlib.sha256(b"".join(digests)).digest()).hex()


def _format(file: File, dialect: Dialect) -> Format:
    if ending(file.name) == "json":  # Spark, BigQuery and MongoDB give JSON Lines this ending too
        with file.text(dialect.encoding) as text:
            return "jsonl" if re.match(r"\s*\{.*\}\s*\n\s*\{", text.read(2**20)) else "json"
    if ending(file.name) in ENDINGS:
        return ENDINGS[ending(file.name)]
    if ending(file.name) == "txt":  # used both for delimited exports and for Extreme Classification sets
        with file.text(dialect.encoding) as text:
            words = text.read(4096).split()[:5]
        return "libsvm" if any(word.partition(":")[0].isdigit() and ":" in word for word in words) else "csv"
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
