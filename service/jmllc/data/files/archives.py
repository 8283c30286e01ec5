"""Packed files, and the limit on how far they may expand."""

import bz2
import gzip
import io
import lzma
import re
import shutil
import zipfile
import zlib
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

import pyarrow as pa

from jmllc.errors import InputError, listed
from jmllc.problems import Place

UNPACK = "unpack it, and give that file"
UNPACK_ALL = "unpack it, and name the files to read"
PACKED_ENDINGS = re.compile(r"\.(gz|gzip|bz2|xz|zst|zstd|zip)$", re.IGNORECASE)
FREE_BYTES = 10**8  # any archive may expand to this
MOST_EXPANSION = 200  # beyond it, times its own size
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
_gzip, _zstd = partial(gzip.open, mode="wb", compresslevel=6), partial(pa.CompressedOutputStream, compression="zstd")
PACKERS: dict[str, Callable[[Path], Any]] = {".gz": _gzip, ".gzip": _gzip, ".zst": _zstd, ".zstd": _zstd}
PACKERS |= {".bz2": partial(bz2.open, mode="wb"), ".xz": partial(lzma.open, mode="wb")}
OTHER_ENDINGS = re.compile(r"\.(tar|tgz|7z|rar|lz4|br|snappy)$", re.IGNORECASE)  # neither read nor written


def check_expansion(name: str, unpacked: int, packed: int, cure: str = UNPACK) -> None:
    if unpacked > max(FREE_BYTES, MOST_EXPANSION * packed):
        limit = f"{FREE_BYTES // 10**6} MB and to over {MOST_EXPANSION} times its size"
        raise InputError(f"it expands to over {limit}, which is the limit.", cure, place=Place(name))


class _Limited(io.RawIOBase):
    """Unpacked bytes, counted against the packed bytes that they have come from so far."""

    def __init__(self, name: str, unpacked: Any, packed: IO[bytes]) -> None:
        self.file_name, self.unpacked, self.packed, self.count = name, unpacked, packed, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self.unpacked.read(len(buffer))
        self.count += len(data)
        check_expansion(self.file_name, self.count, self.packed.tell())
        buffer[: len(data)] = data
        return len(data)


def zipped_file(name: str, archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    """The one file in it, apart from what macOS adds, and a note to the reader."""
    files = [one for one in archive.infolist() if not one.is_dir() and not _HIDDEN.search(one.filename)]
    for beside_data in (_NOTICE, _PROSE):  # licenses.csv may be the data, so a file is passed over only for another
        if others := [one for one in files if not beside_data.search(one.filename)]:
            files = others
            break
    if len(files) != 1:
        found = listed([PurePosixPath(member.filename).name for member in files]) or "nothing"
        raise InputError(f"it must hold one file, and it holds {found}.", UNPACK_ALL, place=Place(name))
    if files[0].flag_bits & 1:
        raise InputError("it needs a password.", UNPACK, place=Place(name))
    return files[0]


def unpacked(name: str, stream: io.BufferedReader, stack: ExitStack) -> IO[bytes] | None:
    """None if it is not packed. A zip file is known by its name, since a workbook is one too."""
    start = stream.peek(10)
    if name.lower().endswith(".zip"):
        archive = stack.enter_context(zipfile.ZipFile(stream))
        member = zipped_file(name, archive)
        check_expansion(name, member.file_size, member.compress_size)
        return stack.enter_context(archive.open(member))
    for signature, unpack in UNPACKERS.items():
        if re.match(signature, start):
            return io.BufferedReader(_Limited(name, stack.enter_context(unpack(stream)), stream), 2**18)
    return None


def pack(file: Path, name: Path) -> Path:
    """The file, or a copy beside it that is packed as `name` asks."""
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
