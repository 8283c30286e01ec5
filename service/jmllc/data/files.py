"""Open the files that hold rows, whether plain, compressed, in a folder or in a data frame, and write safely."""

import bz2
import codecs
import gzip
import hashlib
import io
import lzma
import os
import re
import shlex
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any, TextIO, cast, get_args

import pyarrow as pa

from jmllc.data import tools
from jmllc.data.values import column_of
from jmllc.errors import Hint, InputError, Place, listed, quoted, use
from jmllc.model.reading import Format

UNPACK = "unpack it, and give that file"
UNPACK_ALL = "unpack it, and name the files to read"
PACKED_ENDINGS = re.compile(r"\.(gz|gzip|bz2|xz|zst|zstd|zip)$", re.IGNORECASE)
FREE_BYTES = 10**8  # any archive may expand to this
MOST_EXPANSION = 200  # or to this many times its own size, if that is more
DAMAGE = (EOFError, gzip.BadGzipFile, zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError)
_HIDDEN = re.compile(r"(^|/)(\.[^./]|__MACOSX)")
_NOTICE = re.compile(r"(?i)(^|/)(readme|licen[cs]e)")
_PROSE = re.compile(r"(?i)(^|/)[^./]*$|\.(txt|md|rst|pdf|html?)$")
UNPACKERS: dict[bytes, Any] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"\(\xb5/\xfd": lambda stream: pa.CompressedInputStream(stream, "zstd"),
}
_gzip = partial(gzip.open, mode="wb", compresslevel=6)
_zstd = partial(pa.CompressedOutputStream, compression="zstd")
PACKERS: dict[str, Callable[[Path], Any]] = {
    ".gz": _gzip,
    ".gzip": _gzip,
    ".zst": _zstd,
    ".zstd": _zstd,
    ".bz2": partial(bz2.open, mode="wb"),
    ".xz": partial(lzma.open, mode="wb"),
}
OTHER_ENDINGS = re.compile(r"\.(tar|tgz|7z|rar|lz4|br|snappy)$", re.IGNORECASE)  # neither read nor written

_SPLIT = re.compile(r"(?<![a-z])(train|test|val|dev|eval|holdout)(?:ing|id|idation)?(?![a-z])")
_PARTITION = re.compile(r"(?<![^/])(?![^/=]*(?:split|set|part|fold)[^/=]*=)[^/=]+=[^/]*/")  # team=dev/, not split=dev/
LABEL_ENDINGS = (".tsv", ".key", ".lab", ".labels", ".tags")

NOT_FOR_FILES = ("idna", "punycode", "unicode-escape", "raw-unicode-escape")  # Python's own, and some are very slow
USUAL_ENCODINGS = (
    use("if it is Excel's plain CSV in a Western language", encoding="cp1252"),
    use("if it is Unicode text", encoding="utf-16"),
    use(
        "with its own: gb18030 (also for GBK) or cp950 for Chinese, cp932 for Japanese, cp949 for Korean, cp874 for "
        "Thai, cp1251 for Cyrillic or cp1256 for Arabic",
        encoding=None,
    ),
)

NAME = "the frame"  # what messages call a data frame

Source = Any  # a path, a `File`, or a pandas, Polars or Arrow frame
Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]  # the builtin, or one that runs on a cluster

ENDINGS: dict[str, Format] = {name: name for name in get_args(Format)}
ENDINGS |= {"tab": "tsv", "xls": "xlsx", "xlsm": "xlsx", "ods": "xlsx", "pq": "parquet", "ndjson": "jsonl"}
ENDINGS |= {"svm": "libsvm", "svmlight": "libsvm", "feather": "arrow", "ipc": "arrow"}


# Compressed files.


class _Limited(io.RawIOBase):
    """A stream of decompressed bytes that fails once it has expanded too far from the compressed bytes read so far."""

    def __init__(self, file: "File", unpacked: Any, packed: IO[bytes]) -> None:
        self.file, self.unpacked, self.packed = file, unpacked, packed
        self.count = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size: int = self.unpacked.readinto(buffer)
        self.count += size
        self.file.check_expansion(self.count, self.packed.tell())
        return size


def pack(file: Path, name: Path) -> Path:
    """Compress a file as the ending of `name` asks, and return the copy. Return the file itself if it asks for none."""
    if not PACKED_ENDINGS.search(name.name):
        return file
    packed = file.with_name(name.name)
    if name.suffix.lower() == ".zip":
        with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.write(file, name.stem if "." in name.stem else name.stem + file.suffix)
    else:
        with file.open("rb") as content, PACKERS[name.suffix.lower()](packed) as target:
            shutil.copyfileobj(content, target)
    return packed


# Folders.


def visible_files(folder: Path) -> list[Path]:
    """Return the files under a folder in natural order, without side files such as _SUCCESS and .ipynb_checkpoints."""

    def is_visible(path: Path) -> bool:
        hidden = any(name.startswith((".", "_")) for name in path.relative_to(folder).parts)
        return not hidden and path.name not in tools.SIDE_FILES and path.is_file()

    return sorted(filter(is_visible, folder.rglob("*")), key=_natural_order)


def documents_in(folder: Path) -> dict[Path, Path | None]:
    """Map each .txt document in a folder to its file of labels, or to None if it has none.

    The result is empty if no document has labels and the folder holds other files, which could be a table.
    """
    files = visible_files(folder)
    beside = {path.with_suffix(""): path for path in files if path.suffix.lower() in LABEL_ENDINGS}
    texts = {
        path: beside.get(path.with_suffix("")) or beside.get(path)  # a.tsv, or a.txt.tsv
        for path in files
        if path.suffix.lower() == ".txt"
    }
    return texts if any(texts.values()) or len(texts) == len(files) else {}


def _natural_order(path: Path) -> tuple[str, Path]:
    """Return a sort key that puts part-2 before part-10."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), str(path)), path


def refuse_splits(folder: Path, parts: list[Path]) -> None:
    """Raise an error if the parts belong to different splits, since test rows that were trained on test nothing."""
    splits: dict[str, list[Path]] = {}
    for part in parts:
        name = _PARTITION.sub("", part.relative_to(folder).as_posix().lower())
        splits.setdefault("-".join(_SPLIT.findall(name)), []).append(part)
    if len(splits) > 1 and (len(splits) > 2 or "" not in splits or "train" not in splits):
        wanted = splits.get("train") or splits.get("") or parts[:1]
        raise InputError(
            f"{folder} holds different splits of a data set: {listed([name for name in splits if name])}. "
            f"Name the files that you mean, such as: {shlex.join(map(str, dict.fromkeys(wanted)))}"
        )


# One file.


@dataclass(frozen=True)
class File:
    """A file on disk or in memory, whose bytes or text are decompressed as they are read."""

    name: str  # as the user gave it
    source: Path | bytes
    format: Format | None = None  # where it is certain, whatever the name and the options say

    @classmethod
    def at(cls, path: Path) -> "File":
        """Return the file at a path, without opening it."""
        return cls(str(path), path.absolute())

    @property
    def inner_name(self) -> str:
        """The name that the file would have if it were decompressed."""
        if isinstance(self.source, Path) and self.name.lower().endswith(".zip"):
            with self._reading(), zipfile.ZipFile(self.source) as archive:
                return self._member(archive).filename
        return PACKED_ENDINGS.sub("", self.name)

    @contextmanager
    def binary(self, seekable: bool = False) -> Iterator[IO[bytes]]:
        """Open the decompressed bytes. `seekable` copies them to disk first, for formats that need random access."""
        if isinstance(self.source, bytes):
            yield io.BytesIO(self.source)
            return
        with self._reading(), self.source.open("rb") as stream, self._unpacked(stream) as content:
            if content is stream or not seekable:
                yield content
                return
            with tempfile.TemporaryFile() as copy:
                shutil.copyfileobj(content, copy)
                copy.seek(0)
                yield copy

    def _unpacked(self, stream: io.BufferedReader) -> IO[bytes]:
        """Return a stream of the decompressed bytes, which is `stream` itself if the file is not compressed.

        A zip archive is recognised by its name, since a workbook has the same signature.
        """
        if self.name.lower().endswith(".zip"):
            archive = zipfile.ZipFile(stream)
            member = self._member(archive)
            self.check_expansion(member.file_size, member.compress_size)
            return archive.open(member)
        for signature, unpack in UNPACKERS.items():
            if re.match(signature, stream.peek(10)):
                return io.BufferedReader(_Limited(self, unpack(stream), stream), 2**18)
        return stream

    def _member(self, archive: zipfile.ZipFile) -> zipfile.ZipInfo:
        """Return the only data file in a zip archive, ignoring what macOS adds and notes such as a README."""
        files = [one for one in archive.infolist() if not one.is_dir() and not _HIDDEN.search(one.filename)]
        # licenses.csv may be the data, so a file is passed over only for another.
        files = (
            [one for one in files if not _NOTICE.search(one.filename)]
            or [one for one in files if not _PROSE.search(one.filename)]
            or files
        )
        if len(files) != 1:
            found = listed([Path(one.filename).name for one in files]) or "nothing"
            raise self.error(f"it must hold one file, and it holds {found}.", UNPACK_ALL)
        if files[0].flag_bits & 1:
            raise self.error("it needs a password.", UNPACK)
        return files[0]

    def check_expansion(self, unpacked: int, packed: int, hint: str = UNPACK) -> None:
        """Raise an error if `packed` bytes expand to so many `unpacked` ones that they may be a decompression bomb."""
        if unpacked > max(FREE_BYTES, MOST_EXPANSION * packed):
            limit = f"{FREE_BYTES // 10**6} MB and to over {MOST_EXPANSION} times its size"
            raise self.error(f"it expands to over {limit}, which is the limit.", hint)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except DAMAGE as error:
            raise self.error(f"this is a damaged or truncated archive ({error}).") from None
        except OSError as error:
            raise InputError(f"cannot read {self.name}: {error.strerror or error}") from None

    @contextmanager
    def text(self, encoding: str | None) -> Iterator[TextIO]:
        """Open the file as text, in UTF-8 by default. Bytes that cannot be decoded raise an `InputError`."""
        try:
            codec = codecs.lookup(encoding or "utf-8").name
            "".encode(codec)  # refuses codecs that are not for text, such as base64
            if codec in NOT_FOR_FILES:
                raise LookupError
        except (LookupError, ValueError):
            raise InputError(f"{quoted(encoding)} is not a text encoding.", *USUAL_ENCODINGS) from None
        try:
            with self.binary() as stream, io.TextIOWrapper(stream, "utf-8-sig" if codec == "utf-8" else codec) as text:
                yield text
        except UnicodeError:
            raise self.wrong_encoding(encoding) from None

    def error(self, cause: str, *hints: Hint | str) -> InputError:
        """Return an error that names this file."""
        return InputError(cause, *hints, place=Place(self.name))

    def wrong_encoding(self, encoding: str | None) -> InputError:
        """Return the error for text that is not in `encoding`, with hints at other encodings to try."""
        untried = (hint for hint in USUAL_ENCODINGS if not encoding or hint.options["encoding"] != encoding)
        cure = "save every file as UTF-8 and name no encoding" if encoding else "save it as UTF-8"
        return self.error(f"this is not {encoding or 'UTF-8'} text.", cure, *untried)

    def digest(self) -> bytes:
        """Return the SHA-256 of the decompressed bytes, or for a folder that of its files' names and digests."""
        if isinstance(self.source, Path) and self.source.is_dir():
            named = (
                str(path.relative_to(self.source)).encode() + File.at(path).digest()
                for path in visible_files(self.source)
            )
            return hashlib.sha256(b"".join(named)).digest()
        with self.binary() as stream:
            return hashlib.file_digest(cast(io.BufferedReader, stream), "sha256").digest()


# Data frames.


def frame_file(frame: Any) -> File:
    """Convert a pandas, Polars or Arrow frame to an Arrow file in memory, so that it is read like any other file."""
    table = _arrow_table(frame).combine_chunks()  # so that the digest does not depend on how it was chunked
    sink = io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return File(NAME, sink.getvalue(), "arrow")


def is_polars(frame: Any) -> bool:
    """Return whether this is an eager or lazy Polars frame. Polars need not be installed."""
    return hasattr(frame, "collect_schema") and hasattr(frame, "lazy")


def _arrow_table(frame: Any) -> pa.Table:
    if hasattr(frame, "iloc") and hasattr(frame, "columns"):  # pandas; Arrow would make a column of its index
        columns = [_pandas_column(column) for _, column in frame.items()]
        return pa.Table.from_arrays(columns, [str(name) for name in frame.columns])
    if is_polars(frame):
        return frame.lazy().collect().to_arrow()
    if hasattr(frame, "__arrow_c_stream__") and not hasattr(frame, "dtype"):
        return pa.table(frame)
    cause = f"the data must be a path, or a pandas, Polars or Arrow frame, not a {type(frame).__name__}."
    raise InputError(cause, "put rows in a frame, as in `pandas.DataFrame([row])`")


def _pandas_column(column: Any) -> pa.Array:
    with suppress(pa.ArrowException, TypeError, OverflowError):
        converted = pa.array(column, from_pandas=True)
        if not isinstance(getattr(converted.type, "value_type", converted.type), pa.ExtensionType):
            return converted
    # Cells of mixed types, or of pandas' own, such as periods.
    return column_of(column.astype(object).where(column.notna(), None).tolist())


# Sources of rows: a file, a folder or a data frame.


def ending(name: str) -> str:
    """Return a file name's extension in lower case, ignoring compression: `csv` for `a.CSV.gz`."""
    return Path(PACKED_ENDINGS.sub("", name.lower())).suffix.lstrip(".")


def path_of(source: Source) -> Path | None:
    """Return a source's path, or None if it is a data frame or a `File`."""
    return Path(source) if isinstance(source, str | os.PathLike) else None


def is_file(text: str) -> bool:
    """Return whether an option's value names a file. Unlike `Path.is_file`, this takes a text of any length."""
    return os.path.isfile(text)


def name_of(source: Source) -> str:
    """Return the name by which a model card refers to a source."""
    if isinstance(source, File):
        return source.name
    path = path_of(source)
    return path.absolute().name if path else NAME


def files_of(source: Source) -> list[File]:
    """Return the files that hold a source's rows. A data frame or a folder of documents counts as one file."""
    if (path := path_of(source)) is None:
        return [source if isinstance(source, File) else frame_file(source)]
    if path.is_file():
        return [File.at(path)]
    if not path.is_dir():
        raise InputError(f"{path} is not a regular file." if path.exists() else f"{path} does not exist.")
    if documents := documents_in(path):
        refuse_splits(path, [text.parent for text in documents])
        return [File(str(path), path.absolute(), "documents")]
    parts = tools.live_parts(path)
    if parts is None:
        parts = [part for part in visible_files(path) if ending(part.name) in ENDINGS and part.stat().st_size]
        refuse_splits(path, parts)
    formats = sorted({ENDINGS[ending(part.name)] for part in parts})
    if formats not in (["csv"], ["tsv"], ["parquet"], ["arrow"], ["jsonl"], ["json"]):
        found = listed(formats) or "none"
        raise InputError(
            f"{path} must hold .txt documents, or parts in one format: CSV, TSV, Parquet, Arrow or JSON Lines. "
            f"It has: {found}."
        )
    return [File.at(part) for part in parts]


def digest_of(sources: Sequence[Source], map: Map = map) -> str:
    """Return the hexadecimal SHA-256 of a file or frame. For several files, return that of their digests."""
    digests = list(map(File.digest, [file for source in sources for file in files_of(source)]))
    return (digests[0] if len(digests) == 1 else hashlib.sha256(b"".join(digests)).digest()).hex()


# Writing.


def check_sheet_is_new(path: Path | None, overwrite: bool) -> None:
    """Refuse to write a sheet for tagging over an existing file, since someone may have filled that in."""
    if path and not overwrite and path.is_file() and path.stat().st_size:
        hints = "give the new sheet another name", use("to replace it", overwrite=True)
        raise InputError(f"{path} exists, and may have been filled in.", *hints)


@contextmanager
def whole_file(path: Path | None, *inputs: Path | None, format: str = "csv") -> Iterator[IO[bytes]]:
    """Open a temporary file that is moved to `path` only if the block ends without an error.

    A path of None or `-` means stdout. A path that is one of the `inputs` is refused.
    """
    if path is None or str(path) == "-":
        path = None
    elif any(other and path.resolve() == other.resolve() for other in inputs):
        raise InputError(f"{path} is an input, and would be overwritten. Choose another name.")
    elif OTHER_ENDINGS.search(PACKED_ENDINGS.sub("", path.name)):
        raise InputError(f"cannot write an archive such as {path}.", "end its name with .gz, .bz2, .xz, .zst or .zip")
    elif path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    # A pipe or a device cannot be replaced, so it gets a copy.
    replaced = path.resolve() if path and (path.is_file() or not path.exists()) else None
    try:
        with tempfile.TemporaryDirectory(prefix=".jmllc-", dir=replaced and replaced.parent) as folder:
            draft = Path(folder, f"draft.{format}")
            with draft.open("wb") as file:
                yield file
            draft = pack(draft, path) if path else draft
            if replaced:
                draft.replace(replaced)
                return
            with draft.open("rb") as content, path.open("wb") if path else nullcontext(sys.stdout.buffer) as target:
                shutil.copyfileobj(content, target)
                target.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"cannot write {path or 'the output'}: {error.strerror or error}") from None
