"""A file's bytes and text, packed or not."""

import codecs
import hashlib
import io
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TextIO, cast

from jmllc.data.files import archives
from jmllc.data.files.folders import visible_files
from jmllc.errors import InputError
from jmllc.model.inputs.reading import Format
from jmllc.problems import Cure, Place, quoted, use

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


@dataclass(frozen=True)
class File:
    name: str  # as the user gave it
    source: Path | bytes
    format: Format | None = None  # where it is certain, whatever the name and the options say

    @classmethod
    def at(cls, path: Path) -> "File":
        return cls(str(path), path.absolute())

    @property
    def inner_name(self) -> str:
        """What it would be called if it were unpacked."""
        if isinstance(self.source, Path) and self.name.lower().endswith(".zip"):
            with self._reading(), zipfile.ZipFile(self.source) as archive:
                return archives.zipped_file(self.name, archive).filename
        return archives.PACKED_ENDINGS.sub("", self.name)

    @contextmanager
    def binary(self, seekable: bool = False) -> Iterator[IO[bytes]]:
        """`seekable` unpacks an archive to disk first, for formats that are not read from front to back."""
        if isinstance(self.source, bytes):
            yield io.BytesIO(self.source)
            return
        with self._reading(), ExitStack() as stack:
            stream = stack.enter_context(self.source.open("rb"))
            content = archives.unpacked(self.name, stream, stack)
            if content and seekable:
                copy = stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(content, copy)
                copy.seek(0)
                content = copy
            yield content or stream

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except archives.DAMAGE as error:
            raise self.error(f"this is a damaged or truncated archive ({error}).") from None
        except OSError as error:
            raise InputError(f"cannot read {self.name}: {error.strerror or error}") from None

    @contextmanager
    def text(self, encoding: str | None) -> Iterator[TextIO]:
        try:
            codec = codecs.lookup(encoding or "utf-8").name
            "".encode(codec)
        except (LookupError, ValueError):
            codec = None
        if codec is None or codec in NOT_FOR_FILES:
            raise InputError(f"{quoted(encoding)} is not a text encoding.", *USUAL_ENCODINGS)
        try:
            with self.binary() as stream, io.TextIOWrapper(stream, "utf-8-sig" if codec == "utf-8" else codec) as text:
                yield text
        except UnicodeError:
            raise self.wrong_encoding(encoding) from None

    def error(self, cause: str, *cures: Cure | str) -> InputError:
        return InputError(cause, *cures, place=Place(self.name))

    def wrong_encoding(self, encoding: str | None) -> InputError:
        untried = (cure for cure in USUAL_ENCODINGS if not encoding or cure.options["encoding"] != encoding)
        return self.error(f"this is not {encoding or 'UTF-8'} text.", "save it as UTF-8", *untried)

    def unpacked_size(self) -> int:
        with self.binary(seekable=True) as stream:
            return stream.seek(0, io.SEEK_END)

    def digest(self) -> bytes:
        if isinstance(self.source, Path) and self.source.is_dir():
            named = (
                str(path.relative_to(self.source)).encode() + File.at(path).digest()
                for path in visible_files(self.source)
            )
            return hashlib.sha256(b"".join(named)).digest()
        with self.binary() as stream:
            return hashlib.file_digest(cast(io.BufferedReader, stream), "sha256").digest()
