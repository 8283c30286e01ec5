"""The entry point."""

import io
import os
import sys
from typing import Annotated

import typer

from jmllc import __version__
from jmllc.cli import compare, evaluate, feedback, learn, models, next, predict, serve, teach, train
from jmllc.cli.console import notice, say
from jmllc.cli.flags import with_flags
from jmllc.errors import InputError
from jmllc.problems import FLAGS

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


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the terminal cannot spell must not end a job
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="jmllc")
    except InputError as error:
        notice(f"error: {FLAGS.sentence(error.problem)}")
        sys.exit(2)
    except BrokenPipeError:  # as with `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
