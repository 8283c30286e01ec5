"""Write results whole or not at all."""

from typing import cast, get_args

from jmllc.data.files.source import ENDINGS, ending
from jmllc.errors import InputError
from jmllc.model.results import OutputFormat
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
