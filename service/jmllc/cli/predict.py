"""jmllc predict"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from jmllc.cli.console import notice, progress, warn
from jmllc.cli.flags import common
from jmllc.cli.flags.choices import ChoiceFlags
from jmllc.cli.flags.reading import DialectFlags, KnownFlags
from jmllc.model.results import OutputFormat
from jmllc.store.versions import Store


def predict(
    data: Annotated[Path, Argument(help="The rows to tag: a file, or a folder of parts.")],
    output: Annotated[Path | None, Option("--output", "-o", help="Where to write; stdout by default.")] = None,
    output_format: Annotated[OutputFormat | None, Option(help="By default the output's ending, or CSV.")] = None,
    keep: Annotated[
        str | None, Option(metavar="COLUMNS", help="Input columns to copy through: names or globs, or '*' for all.")
    ] = None,
    fields: Annotated[
        str | None, Option(metavar="NAMES", help="What to write of each prediction, such as labels,probabilities.")
    ] = None,
    *,
    choice: ChoiceFlags,
    known: KnownFlags,
    dask: common.DaskOption = None,
    store: common.StoreOption = common.DEFAULT_STORE,
    model: common.ModelOption = None,
    dialect: DialectFlags,
) -> None:
    """Tag every row of a file, in order."""
    from jmllc.workflow import predict as prediction

    target = prediction.Output(None if str(output) == "-" else output, output_format, keep, fields)
    loaded = Store(store).load(model)
    with progress() as report:
        done = prediction.predict(loaded, data, dialect, choice, target, dask, report, known)
    for note in done.notes:
        notice(note)
    notice(f"Tagged {done.rows:,} rows with model {loaded.version}.")
    for warning in done.warnings:
        warn(warning)
