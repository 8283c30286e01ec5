"""The entry point of the `jmllc` command."""

import io
import os
import shlex
import sys
from typing import Annotated

import typer

from jmllc import __version__
from jmllc.cli import feedback_commands, model_commands, service_commands
from jmllc.cli.console import notice, say, with_flags
from jmllc.errors import FLAGS, InputError

TRY_AGAIN = 75  # EX_TEMPFAIL
WORDS = "--words="

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (
    service_commands.demo,
    model_commands.train,
    model_commands.evaluate,
    model_commands.compare,
    model_commands.count,
    model_commands.predict,
    service_commands.serve,
    service_commands.learn,
    service_commands.teach,
):
    app.command()(with_flags(command))
app.command("next")(with_flags(model_commands.next_rows))
app.add_typer(model_commands.app, name="models")
app.add_typer(feedback_commands.app, name="feedback")


def _print_version(wanted: bool) -> None:
    if wanted:
        say(f"jmllc {__version__}")
        raise typer.Exit


@app.callback()
def jmllc(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """From a table of tagged rows to a tagging service."""


def _expanded(arguments: list[str]) -> list[str]:
    """Replace each `--words=TEXT` with the words of TEXT. Compose would split them itself, but stops at a semicolon."""
    try:
        parts = (shlex.split(one.removeprefix(WORDS)) if one.startswith(WORDS) else [one] for one in arguments)
        return [word for part in parts for word in part]
    except ValueError as error:
        raise InputError(f"cannot split the options into words: {str(error).lower()}.") from None


def main() -> None:
    """Run the command line. Print an InputError as one message, and exit with 2, or 75 if trying again may work."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the terminal cannot spell must not end a job
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(_expanded(sys.argv[1:]), prog_name="jmllc")
    except InputError as error:
        notice(f"error: {FLAGS.sentence(error.problem)}")
        sys.exit(TRY_AGAIN if error.may_pass else 2)
    except BrokenPipeError:  # as with `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
