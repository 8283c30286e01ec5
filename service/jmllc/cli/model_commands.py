"""The commands train, predict, evaluate, compare, count, next and models."""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Exit, Typer, confirm

from jmllc.cli.console import JsonOption, Printing, notice, say, say_json, show_table, warn, with_flags
from jmllc.cli.reports import (
    show_card,
    show_columns,
    show_comparison,
    show_counts,
    show_disagreement,
    show_evaluation,
    show_next_step,
    show_summary,
)
from jmllc.commands import (
    DEFAULT_STORE,
    Comparison,
    Counting,
    Evaluation,
    NextRows,
    OrSample,
    Prediction,
    StoreOption,
    Training,
    VersionOption,
    database_option,
)
from jmllc.data.read_options import LabelColumns
from jmllc.errors import FLAGS, InputError, Message, listed, use
from jmllc.feedback.corrections import MismatchError, UnavailableError
from jmllc.model.reading import Format
from jmllc.model.results import NONE
from jmllc.model.schema import Schema
from jmllc.options import Option
from jmllc.store.versions import Store, load_named

app = Typer(no_args_is_help=True, help="List, show, promote, roll back and prune the stored versions.")

DECLINED = 3


# jmllc models


def _change(store: Store, change: Callable[[], str]) -> None:
    from jmllc.training.gate import change_current

    version, warnings = change_current(store, change)
    for warning in warnings:
        warn(warning)
    say(f"{version} is now the current model.")


def is_promoted_on_request(store: Path, version: str) -> bool:
    """Ask the person at the terminal, if there is one, whether to promote a declined version all the same."""
    is_attended = sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()
    if not is_attended or not confirm(f"Make {version} the current model all the same?", err=True):
        return False
    Store(store).promote(version)
    notice(f"{version} is now the current model.")
    return True


@app.command("list")
@with_flags
def list_versions(json: JsonOption = False, store: StoreOption = DEFAULT_STORE) -> None:
    """List the versions. A star marks the current one."""
    versions = Store(store)
    cards = {name: versions.card(name) for name in versions.versions()}
    current = versions.current()
    if json:
        return say_json(
            {"current": current, "versions": [card or {"model_version": name} for name, card in cards.items()]}
        )
    if not cards:
        return say(f"{store} has no models. Train one with `jmllc train DATA`.")
    rows: list[list[Any]] = []
    for name, card in cards.items():
        about: list[Any] = ["its card cannot be read", *[None] * 6]
        if card:
            data = (card["data"][key] for key in ("name", "rows", "labels"))
            figures = (part and part["micro_f1"] for part in (card["estimate"]["measures"], card["test"]))
            about = [card["created"], *data, card["settings"]["preset"], *figures]
        rows.append(["*" if name == current else "", name, *about])
    header = ["", "version", "created", "data", "rows", "labels", "preset", "held-out micro-F1", "test micro-F1"]
    show_table(header, rows)


@app.command()
@with_flags
def show(
    version: Annotated[str | None, Argument(help="By default the current one.")] = None,
    json: JsonOption = False,
    store: StoreOption = DEFAULT_STORE,
    model: VersionOption = None,
) -> None:
    """Print a version's card."""
    loaded = Store(store).load(version or model)
    if json:
        return say_json({"model_version": loaded.version, **loaded.card})
    show_columns(loaded.schema)
    say()
    show_card(loaded.version, loaded.card)
    for warning in loaded.card["warnings"]:
        warn(warning)


@app.command()
@with_flags
def promote(version: str, store: StoreOption = DEFAULT_STORE) -> None:
    """Make a version the current one. A running service follows."""
    versions = Store(store)
    name = versions.resolve(version)
    _change(versions, lambda: versions.promote(name, by_hand=True))


@app.command()
@with_flags
def rollback(store: StoreOption = DEFAULT_STORE) -> None:
    """Undo the latest promotion."""
    versions = Store(store)
    _change(versions, versions.rollback)


@app.command()
@with_flags
def prune(
    keep: Annotated[int, Option("How many of the newest versions to keep.", least=0)],
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Delete old versions, but never the current one or the one that a rollback would restore."""
    removed = Store(store).prune(keep)
    say(f"Removed {', '.join(removed)}." if removed else "Nothing to remove.")


# jmllc train


def train(
    data: Annotated[
        list[Path] | None, Argument(help="Files of tagged rows, or folders of parts. By default the store's.")
    ] = None,
    *,
    options: Training,
    json: JsonOption = False,
    store: StoreOption = DEFAULT_STORE,
    or_sample: OrSample = False,
    may_decline: Annotated[bool, Option("Exit with 0 even if the model is declined, or the database is away.")] = False,
) -> None:
    """Fit a model to a file, store it as a new version, and say how good it is.

    What is not given is inherited from the store's current model. It exits with 3 if the gate declines the new one.
    """
    if options.memory_limit:  # Arrow's own allocator keeps tens of megabytes that it has freed
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    from jmllc.training.job import Job, Skipped

    try:
        outcome = Job(data or [], options, store, or_sample).run(ShowingColumns(json))
    except (UnavailableError, MismatchError) as error:
        if not (may_decline and Store(store).current()):
            raise
        outcome = Skipped(Store(store).current(), f"the current model stays: {FLAGS.sentence(error.problem)}")
    if isinstance(outcome, Skipped):
        notice(f"Nothing to do: {outcome.reason}")
        if json:
            say_json({"model_version": outcome.version, "skipped": True, "promoted": outcome.promoted})
        return
    version, card, gate = outcome.model.version, outcome.model.card, outcome.gate
    if not json:
        show_summary(version, card)
    for warning in (*card["warnings"], *outcome.warnings):
        warn(warning)
    if gate:
        notice(f"{'Promoted' if gate.passed else 'Did not promote'} {version}: {gate.reason}.")
    may_ask = outcome.declined and not (json or may_decline or options.promote_if_better)
    promoted = outcome.promoted or bool(may_ask and is_promoted_on_request(store, version))
    if json:
        gated = {"declined": outcome.declined, "comparison": gate and gate.comparison}
        say_json({"model_version": version, "promoted": promoted, **gated, **card})
    else:
        show_next_step(version, card, store, promoted, is_declined=bool(outcome.declined))
    if outcome.declined and not promoted and not may_decline:
        raise Exit(DECLINED)


@dataclass
class ShowingColumns(Printing):
    """A listener that also prints the columns that were read, unless the output is JSON, and prints no warnings."""

    json: bool

    def columns(self, schema: Schema) -> None:
        if not self.json:
            show_columns(schema, most=8)
            say()

    def warn(self, message: Message) -> None:
        """Print nothing, since the card has the warning too, and `train` prints it after the summary."""


# jmllc predict, evaluate, compare, count and next


@contextmanager
def _source(data: Path, format: Format | None) -> Iterator[Any]:
    """Give a path as it is, and `-` as a copy of standard input, since readers go through a file more than once."""
    from jmllc.data.files import File

    if str(data) != "-":
        yield data
        return
    with tempfile.TemporaryDirectory() as folder:
        with (path := Path(folder, "input")).open("wb") as copy:
            shutil.copyfileobj(sys.stdin.buffer, copy)
        yield File("standard input", path, format or "csv")


def predict(
    data: Annotated[
        Path, Argument(help="The rows to tag: a file, a folder of parts, or - for standard input, in CSV or --format.")
    ],
    options: Prediction,
    store: StoreOption = DEFAULT_STORE,
    model: VersionOption = None,
) -> None:
    """Tag every row of a file, in order, and write the results, by default to stdout."""
    if not (options.known or options.weak_labels) and options.part(LabelColumns) != LabelColumns():
        raise BadParameter("--labels, --label-separator and --unknown-label only go with --known or --weak-labels.")
    from jmllc import tagging

    loaded = Store(store).load(model)
    with _source(data, options.format) as source:
        rows = tagging.predict(loaded, source, options, Printing())
    notice(f"Tagged {rows:,} rows with model {loaded.version}.")


def evaluate(
    data: Annotated[Path, Argument(help="Rows with their true labels, or any rows for --expected.")],
    options: Evaluation,
    json: JsonOption = False,
    store: StoreOption = DEFAULT_STORE,
    model: VersionOption = None,
) -> None:
    """Measure a model on a labelled file."""
    from jmllc.judge import evaluate as evaluation

    result = evaluation.evaluate(Store(store).load(model), data, options, Printing())
    if json:
        say_json(result)
    else:
        show_evaluation(result)


def compare(
    old: Annotated[str, Argument(help="A version such as v1, or the path of a model or of another store.")],
    new: Annotated[str, Argument(help="The model to set against it.")],
    data: Annotated[Path, Argument(help="Rows that neither model was trained on, tagged or not, or the word `queue`.")],
    options: Comparison,
    feedback: Annotated[str | None, database_option("For `queue`: whose waiting rows to use.")] = None,
    json: JsonOption = False,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Set two models against each other on a labelled file. On untagged rows, say where they disagree."""
    from jmllc.judge.compare import tagged_or_not
    from jmllc.judge.disagreement import on_queue

    before, after = load_named(old, store), load_named(new, store)
    if data != Path("queue") or data.exists():
        result = tagged_or_not(before, after, data, options, Printing())
    elif feedback:
        result = on_queue(before, after, feedback, options)
    else:
        raise InputError("say which queue.", use(feedback=None))
    if json:
        say_json(result)
    elif "disagreement" in result:
        show_disagreement(result)
    else:
        show_comparison(result)


def count(
    data: Annotated[Path, Argument(help="The rows to count. Those that are tagged count as they are.")],
    options: Counting,
    json: JsonOption = False,
    store: StoreOption = DEFAULT_STORE,
    model: VersionOption = None,
) -> None:
    """Estimate how many rows have each label, with 95% intervals."""
    from jmllc.judge.file_counts import count_file

    result = count_file(Store(store).load(model), data, options, Printing())
    if json:
        say_json(result)
    else:
        show_counts(result, with_table=not (options.output or options.output_format))


def next_rows(
    data: Annotated[Path, Argument(help="Untagged rows: a file, or a folder of parts.")],
    options: NextRows,
    store: StoreOption = DEFAULT_STORE,
    model: VersionOption = None,
) -> None:
    """Write the rows most worth tagging next, as a sheet that is a training file once it is filled in.

    The sheet goes to stdout by default. The options for columns are for a first batch, with no model yet.
    """
    from jmllc.data.writers import output_format
    from jmllc.loop.next_rows import next_sheet

    output_format(options)  # to refuse a bad format before the work is done
    versions = Store(store)
    loaded = versions.load(model) if model or versions.versions() else None
    sheet = next_sheet(loaded, data, options, Printing(), versions)
    sheet.write(options, Printing())
    chooser = f" with model {sheet.version}" if sheet.version else ""
    none = "[]" if NONE in map(str.casefold, sheet.label_names) else NONE
    how = "1 or 0 under" if len(sheet.label_columns) > 1 else f"each row's labels, or {none}, in"
    notice(f"Chose {len(sheet.cells):,} rows{chooser}.")
    notice(f"Put {how} {listed(sheet.label_columns)}, and add the sheet to DATA in `jmllc train`.")
    notice("A row that you leave blank is not learned from.")
    if sheet.outlook:
        notice(sheet.outlook)
