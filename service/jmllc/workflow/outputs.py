"""Write results whole or not at all."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, cast, get_args

from jmllc.data.files import archives
from jmllc.data.files.source import ENDINGS, ending
from jmllc.errors import InputError
from jmllc.model.results import OutputFormat
from jmllc.problems import use
from jmllc.workflow.options import Output


def output_format(options: Output) -> OutputFormat:
    named = ending(options.output.name) if options.output else "csv"
    # Of the workbooks that can be read, only .xlsx can be written.
    named = named if ENDINGS.get(named) == "xlsx" else ENDINGS.get(named, "csv")
    if options.output_format is None and named not in get_args(OutputFormat):
        raise InputError(
            f"cannot write {named} to {options.output}.", "end its name with .csv, .xlsx, .jsonl or .parquet"
        )
    return options.output_format or cast(OutputFormat, named)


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
    if path and archives.OTHER_ENDINGS.search(archives.ENDINGS.sub("", path.name)):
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
