"""A file's bytes and text, gzipped or not."""

import codecs
import gzip
import hashlib
import io
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TextIO, cast

from jmllc.errors import InputError, quoted
from jmllc.model.inputs.reading import Format


@dataclass(frozen=True)
class File:
    name: str  # as the user gave it
    source: Path | bytes
    format: Format | None = None  # where it is certain, whatever the name and the options say

    @classmethod
    def at(cls, path: Path) -> "File":
        return cls(str(path), path.absolute())

    @contextmanager
    def binary(self, seekable: bool = False) -> Iterator[IO[bytes]]:
        """`seekable` unpacks a gzipped file to disk first, for formats that are not read from front to back."""
        try:
            with ExitStack() as stack:
                if isinstance(self.source, bytes):
                    yield io.BytesIO(self.source)
                    return
                stream: Any = stack.enter_context(self.source.open("rb"))
                if stream.peek(2).startswith(b"\x1f\x8b"):
                    stream = stack.enter_context(gzip.open(stream))
                    if seekable:
                        packed, stream = stream, stack.enter_context(tempfile.TemporaryFile())
                        shutil.copyfileobj(packed, stream)
                        stream.seek(0)
                yield stream
        except (EOFError, gzip.BadGzipFile, zlib.error):
            raise InputError(f"{self.name} is a damaged or truncated gzip file.") from None
        except OSError as error:
            raise InputError(f"cannot read {self.name}: {error.strerror or error}") from None

    @contextmanager
    def text(self, encoding: str | None) -> Iterator[TextIO]:
        try:
            codec = codecs.lookup(encoding or "utf-8").name
            "".encode(codec)
        except LookupError:
            raise InputError(f"{quoted(encoding)} is not a text encoding. Try --encoding cp1252 or utf-16.") from None
        try:
            with self.binary() as stream, io.TextIOWrapper(stream, "utf-8-sig" if codec == "utf-8" else codec) as text:
                yield text
        except UnicodeError:
            raise self.wrong_encoding(encoding) from None

    def wrong_encoding(self, encoding: str | None) -> InputError:
        return InputError(
            f"{self.name} is not {encoding or 'UTF-8'} text. Save it as UTF-8, or name its encoding: "
            "--encoding cp1252 for Windows-1252 (Excel's plain CSV), --encoding utf-16 for UTF-16 (Unicode text)."
        )

    def digest(self) -> bytes:
        with self.binary() as stream:
            return hashlib.file_digest(cast(io.BufferedReader, stream), "sha256").digest()
