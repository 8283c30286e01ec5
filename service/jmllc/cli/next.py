"""jmllc next"""

from pathlib import Path
from typing import Annotated

from typer import Argument

from jmllc.cli.console import Printing, notice
from jmllc.errors import listed
from jmllc.model.results import NONE
from jmllc.store.options import DEFAULT_STORE, StoreOption, VersionOption
from jmllc.store.versions import Store
from jmllc.workflow.options import NextRows


def next_rows(
    data: Annotated[Path, Argument(help="Untagged rows: a file, or a folder of parts.")],
    options: NextRows,
    store: StoreOption = DEFAULT_STORE,
    model: VersionOption = None,
) -> None:
    """Write the rows most worth tagging next, as a sheet that is a training file once it is filled in.

    The sheet goes to stdout by default. The options for columns are for a first batch, with no model yet.
    """
    from jmllc.workflow.next_rows import next_sheet
    from jmllc.workflow.outputs import output_format

    output_format(options)  # before the work, not after it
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
