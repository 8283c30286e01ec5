"""A source of rows, and its files: one file, a folder of parts, or a data frame."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, get_args

from jmllc.data.files import archives
from jmllc.data.files.file import File
from jmllc.data.files.folders import documents_in, parts_of, refuse_splits
from jmllc.data.files.frames import NAME, frame_file
from jmllc.errors import InputError, listed
from jmllc.model.inputs.reading import Format

Source = Any  # a path, a `File`, or a pandas, Polars or Arrow frame
Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]  # the builtin, or one that runs on a cluster

ENDINGS: dict[str, Format] = {name: name for name in get_args(Format)}
ENDINGS |= {"tab": "tsv", "xls": "xlsx", "xlsm": "xlsx", "ods": "xlsx", "pq": "parquet", "ndjson": "jsonl"}
ENDINGS |= {"svm": "libsvm", "svmlight": "libsvm", "feather": "arrow", "ipc": "arrow"}


def ending(name: str) -> str:
    return Path(archives.ENDINGS.sub("", name.lower())).suffix.lstrip(".")


def path_of(source: Source) -> Path | None:
    return Path(source) if isinstance(source, str | os.PathLike) else None


def is_file(text: str) -> bool:
    """Whether an option's value names a file. Unlike `Path.is_file`, it takes a text of any length."""
    return os.path.isfile(text)


def name_of(source: Source) -> str:
    """What a card calls it."""
    if isinstance(source, File):
        return source.name
    return path.absolute().name if (path := path_of(source)) else NAME


def files_of(source: Source) -> list[File]:
    if (path := path_of(source)) is None:
        return [source if isinstance(source, File) else frame_file(source)]
    if path.is_file():
        return [File.at(path)]
    if not path.is_dir():
        raise InputError(f"{path} is not a regular file." if path.exists() else f"{path} does not exist.")
    if documents := documents_in(path):
        refuse_splits(path, [text.parent for text in documents])
        return [File(str(path), path.absolute(), "documents")]
    parts = parts_of(path, lambda part: ending(part.name) in ENDINGS)
    formats = sorted({ENDINGS[ending(part.name)] for part in parts})
    if formats not in (["csv"], ["tsv"], ["parquet"], ["arrow"], ["jsonl"], ["json"]):
        found = listed(formats) or "none"
        raise InputError(
            f"{path} must hold .txt documents, or parts in one format: CSV, TSV, Parquet, Arrow or JSON Lines. "
            f"It has: {found}."
        )
    return [File.at(part) for part in parts]


def digest_of(sources: Sequence[Source], map: Map = map) -> str:
    """The SHA-256 of a file's unpacked bytes or a frame's content; for several, or a folder, of their digests."""
    digests = list(map(File.digest, [file for source in sources for file in files_of(source)]))
    return (digests[0] if len(digests) == 1 else hashlib.sha256(b"".join(digests)).digest()).hex()
