"""Write to the terminal, make Typer's flags from the options' declarations, and handle SIGTERM.

A command's parameter may be one declared option, or a dataclass of them, for which it gets all their flags.
"""

import json
import os
import re
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import is_dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Annotated, Any, TextIO

import typer

from jmllc.commands import Listener
from jmllc.errors import FLAGS, Message
from jmllc.options import Command, Option, declared, option_in

SECONDS_BETWEEN_LINES = 5
AGAIN_SECONDS = 0.05  # before a SIGTERM that was ignored is sent again
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

JsonOption = Annotated[bool, Option("Print one JSON object.")]


# Results go to stdout; progress, notices and warnings to stderr. Users' text is never interpreted.


def harmless(text: str) -> str:
    """Return the text with its control characters escaped, except newlines, so that a terminal cannot act on them."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def _write(text: str, stream: TextIO) -> None:
    """Print a line, and discard output if the reader has left, as `head` does, so that the job is not cut short."""
    try:
        print(text, file=stream, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def say(text: str = "") -> None:
    """Print a result to stdout, with control characters escaped."""
    _write(harmless(text), sys.stdout)


def say_json(content: Any) -> None:
    """Print a result to stdout as indented JSON."""
    _write(json.dumps(content, indent=2, allow_nan=False), sys.stdout)


def notice(message: Message) -> None:
    """Print a message to stderr, with any options in it spelt as flags."""
    _write(harmless(FLAGS.sentence(message)), sys.stderr)


def warn(message: Message) -> None:
    """Print a message to stderr as a warning."""
    notice(f"warning: {FLAGS.sentence(message)}")


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4f}"
    if isinstance(value, int):
        return f"{value:,}"
    return "-" if value is None else harmless(value).replace("\n", "\\n")


def show_table(header: Sequence[str], rows: Sequence[Sequence[Any]], most: int | None = None) -> None:
    """Print up to `most` rows as an indented table, with text aligned to the left and numbers to the right."""
    left_out = rows[most:] if most else ()
    rows = rows[:most]
    cells = [list(header), *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    pads = [str.ljust if any(isinstance(row[at], str) for row in rows) else str.rjust for at in range(len(header))]
    for row in cells:
        line = "  ".join(pad(cell, width) for cell, width, pad in zip(row, widths, pads, strict=True))
        say(f"  {line}".rstrip())
    if left_out:
        say(f"  ... and {len(left_out):,} more, which --json lists.")


def show_records(records: Sequence[Mapping[str, Any]], columns: Sequence[str], most: int | None = None) -> None:
    """Print a table of the records' values under these keys."""
    show_table(columns, [[record[name] for name in columns] for record in records], most)


class Printing(Listener):
    """A listener that prints progress, notes and warnings to stderr."""

    @contextmanager
    def progress(self) -> Iterator[Callable[[str], None]]:
        """Yield a function that reports progress: as a live bar on a terminal, or else as a line every few seconds."""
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

    def note(self, message: Message) -> None:
        notice(message)

    def warn(self, message: Message) -> None:
        warn(message)


# Typer's flags, made from the options' declarations.


def _parsed(option: Option, text: str) -> Any:
    """Parse a flag's text, and raise a ValueError again as BadParameter, whose message Typer does not replace."""
    try:
        return (option.parse or str)(text)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint=repr(FLAGS.spelt(option.name, None))) from None


def _flag(option: Option) -> Parameter:
    name = FLAGS.spelt(option.name, None)
    parse = None if option.repeatable else option.parse
    flag = typer.Option(
        f"{name}/--no-{name[2:]}" if option.negatable else name,
        *filter(None, [option.short]),
        help=option.help,
        rich_help_panel=option.heading,
        min=option.least,
        max=option.most,
        parser=parse and (lambda text: _parsed(option, text)),  # older Typers want a __name__, which a partial lacks
        metavar=option.metavar or ("TEXT" if parse else None),
        envvar=f"JMLLC_{option.name.upper()}" if option.from_environment else None,
    )
    kind = list[str] | None if option.repeatable else option.flag_type or (str if parse else option.type)
    return Parameter(option.name, Parameter.KEYWORD_ONLY, default=option.default, annotation=Annotated[kind, flag])


def _flags(parameter: Parameter) -> list[Parameter]:
    group = parameter.annotation
    if is_dataclass(parameter.annotation):
        return list(map(_flag, declared(group).values()))
    option = option_in(parameter.annotation, parameter.name, parameter.default)
    return [_flag(option) if option else parameter.replace(kind=Parameter.KEYWORD_ONLY)]


def _argument(parameter: Parameter, context: typer.Context, values: dict[str, Any]) -> Any:
    group = parameter.annotation
    if not is_dataclass(parameter.annotation):
        return values[parameter.name]
    given = {
        name: _parsed(option, ",".join(values[name])) if option.repeatable else values[name]
        for name, option in declared(group).items()
        if (source := context.get_parameter_source(name)) and source.name != "DEFAULT"
    }
    return group.of(given) if issubclass(group, Command) else group(**given)


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap a command so that Typer sees a flag for each declared option in its parameters."""
    parameters = signature(command).parameters.values()
    flags = [flag for parameter in parameters for flag in _flags(parameter)]
    flags.append(Parameter("context", Parameter.KEYWORD_ONLY, annotation=typer.Context))

    @wraps(command)
    def run(context: typer.Context, **values: Any) -> None:
        command(**{parameter.name: _argument(parameter, context, values) for parameter in parameters})

    run.__signature__ = Signature(flags)  # type: ignore[attr-defined]
    run.__annotations__ = {flag.name: flag.annotation for flag in flags}
    return run


# Signals.


@contextmanager
def exiting_on_sigterm() -> Iterator[None]:
    """Turn SIGTERM into SystemExit within a `with` block, so that a trainer gives up its lease.

    Python ignores an exception that is raised in a finaliser, so a signal that lands in one is sent again.
    """

    def on_ignored(ignored: Any) -> None:
        if ignored.exc_type is SystemExit:
            threading.Timer(AGAIN_SECONDS, signal.raise_signal, [signal.SIGTERM]).start()
        else:
            hook(ignored)

    hook, sys.unraisablehook = sys.unraisablehook, on_ignored
    handler = signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, handler)
        sys.unraisablehook = hook
