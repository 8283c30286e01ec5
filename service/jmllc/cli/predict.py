"""jmllc predict"""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter

from jmllc.cli.console import Printing, notice
from jmllc.data.options import LabelColumns
from jmllc.store.options import DEFAULT_STORE, StoreOption, VersionOption
from jmllc.store.versions import Store
from jmllc.workflow.options import Prediction


def predict(
    data: Annotated[Path, Argument(help="The rows to tag: a file, or a folder of parts.")],
    options: Prediction,
    store: StoreOption = DEFAULT_STORE,
    model: VersionOption = None,
) -> None:
    """Tag every row of a file, in order, and write the results, by default to stdout."""
    if not options.known and options.part(LabelColumns) != LabelColumns():
        raise BadParameter("--labels, --label-separator and --unknown-label only go with --known.")
    from jmllc.workflow import predict as prediction

    loaded = Store(store).load(model)
    rows = prediction.predict(loaded, data, options, Printing())
    notice(f"Tagged {rows:,} rows with model {loaded.version}.")
