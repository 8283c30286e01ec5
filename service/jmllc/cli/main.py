"""The entry point."""

import io
import os
import shlex
import sys
from typing import Annotated

import typer

from jmllc import __version__
from jmllc.cli import compare, evaluate, feedback, learn, models, next, predict, serve, teach, train
from jmllc.cli.console import notice, say
from jmllc.cli.flags import with_flags
from jmllc.errors import InputError
from jmllc.problems import FLAGS

TRY_AGAIN = 75  # EX_TEMPFAIL
WORDS = "--words="

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (
    serve.demo,
    train.train,
    evaluate.evaluate,
    compare.compare,
    predict.predict,
    serve.serve,
    learn.learn,
    teach.teach,
):
    app.command()(with_flags(command))
app.command("next")(with_flags(next.next_rows))
app.add_typer(models.app, name="models")
app.add_typer(feedback.app, name="feedback")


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
    """`--words=TEXT` stands for the words of TEXT. Compose would split them itself, but stops at a semicolon."""
    try:
        parts = (shlex.split(one.removeprefix(WORDS)) if one.startswith(WORDS) else [one] for one in arguments)
        return [word for part in parts for word in part]
    except ValueError as error:
        raise InputError(f"cannot split the options into words: {str(error).lower()}.") from None


def main() -> None:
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
