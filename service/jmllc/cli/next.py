"""jmllc next"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from jmllc.cli.console import notice, progress, warn
from jmllc.cli.flags import common
from jmllc.cli.flags.reading import DialectFlags, on_columns
from jmllc.data.options import ReadOptions
from jmllc.errors import listed
from jmllc.model.results import OutputFormat
from jmllc.store.versions import Store


def next_rows(
    data: Annotated[Path, Argument(help="Untagged rows: a file, or a folder of parts.")],
    rows: Annotated[int, Option("--rows", "-n", min=1, help="How many to choose.")] = 50,
    output: Annotated[Path | None, Option("--output", "-o", help="Where to write; stdout by default.")] = None,
    output_format: Annotated[OutputFormat | None, Option(help="By default the output's ending, or CSV.")] = None,
    labels: Annotated[
        str | None, Option(metavar="COLUMN", help="The empty column's name; by default the model's, or `labels`.")
    ] = None,
    feedback: Annotated[str | None, common.feedback_option("Also skip the rows that have a correction here.")] = None,
    seed: Annotated[int, Option(min=0, help="Which part of a large pool is looked at.")] = 0,
    store: common.StoreOption = common.DEFAULT_STORE,
    model: common.ModelOption = None,
    ignore: Annotated[str | None, on_columns("With no model yet, columns that are not features.")] = None,
    numeric: Annotated[str | None, on_columns("With no model yet, columns to read as numbers.")] = None,
    categorical: Annotated[str | None, on_columns("With no model yet, columns to read as categories.")] = None,
    text: Annotated[str | None, on_columns("With no model yet, columns to read as free text.")] = None,
    *,
    dialect: DialectFlags,
) -> None:
    """Write the rows most worth tagging next, as a sheet that is a training file once it is filled in."""
    from jmllc.workflow.next_rows import next_sheet
    from jmllc.workflow.predict import Output

    target, versions = Output(None if str(output) == "-" else output, output_format), Store(store)
    target.chosen_format()  # before the work, not after it
    loaded = versions.load(model) if model or versions.versions() else None
    options = ReadOptions(dialect, labels, ignore=ignore, numeric=numeric, categorical=categorical, text=text)
    with progress() as report:
        sheet = next_sheet(loaded, data, options, rows, feedback, seed, report)
    warnings = sheet.write(target)
    for note in sheet.notes:
        notice(note)
    chooser = f" with model {sheet.version}" if sheet.version else ""
    how = "1 or 0 under" if len(sheet.label_columns) > 1 else "each row's labels in"
    notice(f"Chose {len(sheet.cells):,} rows{chooser}.")
    notice(f"Put {how} {listed(sheet.label_columns)}, and add the sheet to DATA in `jmllc train`.")
    for warning in warnings:
        warn(warning)
