"""Results go to stdout; progress, notices and warnings to stderr. Users' text is never interpreted."""

import json
import os
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TextIO

from jmllc.problems import FLAGS, Message
from jmllc.training.options import Progress
from jmllc.workflow.listener import Listener

SECONDS_BETWEEN_LINES = 5
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def harmless(text: str) -> str:
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def _write(text: str, stream: TextIO) -> None:
    """A reader that has left, as `head` does, must not stop a job half way."""
    try:
        print(text, file=stream, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def say(text: str = "") -> None:
    _write(harmless(text), sys.stdout)


def say_json(content: Any) -> None:
    _write(json.dumps(content, indent=2, allow_nan=False), sys.stdout)


def notice(message: Message) -> None:
    _write(harmless(FLAGS.sentence(message)), sys.stderr)


def warn(message: Message) -> None:
    notice(f"warning: {FLAGS.sentence(message)}")


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4f}"
    return "-" if value is None else f"{value:,}" if isinstance(value, int) else harmless(value).replace("\n", "\\n")


def table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    """Text to the left and numbers to the right, indented."""
    cells = [list(header), *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    pads = [str.ljust if any(isinstance(row[at], str) for row in rows) else str.rjust for at in range(len(header))]
    lines = ("  ".join(pad(cell, width) for cell, width, pad in zip(row, widths, pads, strict=True)) for row in cells)
    return "\n".join(f"  {line}".rstrip() for line in lines)


@contextmanager
def _progress() -> Iterator[Callable[[str], None]]:
    """A live bar on a terminal. In a log, a line every few seconds."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

        columns = BarColumn(20), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
        with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task("", total=None)
            yield lambda stage: bar.update(task, description=stage)
        return
    last = time.monotonic()

    def report(stage: str) -> None:
        nonlocal last
        if time.monotonic() - last >= SECONDS_BETWEEN_LINES:
            notice(stage)
            last = time.monotonic()

    yield report


class Printing(Listener):
    def progress(self) -> AbstractContextManager[Progress]:
        return _progress()

    def note(self, message: Message) -> None:
        notice(message)

    def warn(self, message: Message) -> None:
        warn(message)
