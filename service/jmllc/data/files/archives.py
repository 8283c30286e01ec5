"""Packed files, and the limit on how far they may expand."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from contextlib import ExitStack
from pathlib import PurePosixPath
from typing import IO, Any

import pyarrow as pa

from jmllc.errors import InputError, listed
from jmllc.problems import Place

UNPACK = "unpack it, and give that file"
UNPACK_ALL = "unpack it, and name the files to read"
ENDINGS = re.compile(r"\.(gz|gzip|bz2|xz|zst|zstd|zip)$", re.IGNORECASE)
FREE_BYTES = 10**8  # any archive may expand to this
MOST_EXPANSION = 200  # beyond it, times its own size
DAMAGE = (EOFError, gzip.BadGzipFile, zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError)
UNPACKERS: dict[bytes, Any] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"\(\xb5/\xfd": lambda stream: pa.CompressedInputStream(stream, "zstd"),
}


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
    files = [
        member
        for member in archive.infolist()
        if not member.is_dir() and not re.search(r"(?i)(^|/)(\.|__MACOSX|readme|licen[cs]e)", member.filename)
    ]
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
