"""A source of rows, and its files: one file, a folder of parts, or a data frame."""

import hashlib
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, get_args

from jmllc.data.files import archives
from jmllc.data.files.file import File
from jmllc.data.files.folders import documents_in, parts_of, refuse_splits
from jmllc.data.files.frames import NAME, frame_file
from jmllc.errors import InputError, listed
from jmllc.model.inputs.reading import Format
from jmllc.problems import use

Source = Any  # a path, a `File`, or a pandas, Polars or Arrow frame
Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]  # the builtin, or one that runs on a cluster

ENDINGS: dict[str, Format] = {name: name for name in get_args(Format)}
ENDINGS |= {"tab": "tsv", "xls": "xlsx", "xlsm": "xlsx", "ods": "xlsx", "pq": "parquet", "ndjson": "jsonl"}
ENDINGS |= {"svm": "libsvm", "svmlight": "libsvm", "feather": "arrow", "ipc": "arrow"}


def ending(name: str) -> str:
    return Path(archives.PACKED_ENDINGS.sub("", name.lower())).suffix.lstrip(".")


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


def check_sheet_is_new(path: Path | None, overwrite: bool) -> None:
    """Refuse to write a sheet for tagging over an existing file, since someone may have filled that in."""
    if path and not overwrite and path.is_file() and path.stat().st_size:
        cures = "give the new sheet another name", use("to replace it", overwrite=True)
        raise InputError(f"{path} exists, and may have been filled in.", *cures)


@contextmanager
def whole_file(path: Path | None, *inputs: Path | None, format: str = "csv") -> Iterator[IO[bytes]]:
    """A file that reaches `path`, or stdout for None and -, only if no error interrupts it."""
    path = None if str(path) == "-" else path
    if path and any(other and path.resolve() == other.resolve() for other in inputs):
        raise InputError(f"{path} is an input, and would be overwritten. Choose another name.")
    if path and archives.OTHER_ENDINGS.search(archives.PACKED_ENDINGS.sub("", path.name)):
        raise InputError(f"cannot write an archive such as {path}.", "end its name with .gz, .bz2, .xz, .zst or .zip")
    renames = path is not None and (path.is_file() or not path.exists())
    try:
        if path and path.is_dir():
            raise InputError(f"{path} is a folder. Name a file.")
        with tempfile.TemporaryDirectory(
            prefix=".jmllc-", dir=path.resolve().parent if path and renames else None
        ) as folder:
            draft = Path(folder, f"draft.{format}")
            with draft.open("wb") as file:
                yield file
            draft = archives.pack(draft, path) if path else draft
            if path and renames:
                draft.replace(path.resolve())
                return
            with ExitStack() as stack:
                target = stack.enter_context(path.open("wb")) if path else sys.stdout.buffer
                shutil.copyfileobj(stack.enter_context(draft.open("rb")), target)
                target.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"cannot write {path or 'the output'}: {error.strerror or error}") from None
