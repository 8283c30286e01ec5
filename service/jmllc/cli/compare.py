"""jmllc compare"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from jmllc.cli.console import progress
from jmllc.cli.flags import common
from jmllc.cli.flags.choices import ChoiceFlags
from jmllc.cli.flags.reading import LabelledFileFlags
from jmllc.cli.judgements import show_comparison, show_result
from jmllc.store.versions import load_named


def compare(
    old: Annotated[str, Argument(help="A version such as v1, or the path of a model or of another store.")],
    new: Annotated[str, Argument(help="The model to set against it.")],
    data: Annotated[Path, Argument(help="Rows with their true labels, which neither model was trained on.")],
    changes: Annotated[
        Path | None, Option(metavar="FILE", help="Write the rows whose tags changed to this CSV.")
    ] = None,
    json: common.JsonOption = False,
    store: common.StoreOption = common.DEFAULT_STORE,
    *,
    choice: ChoiceFlags,
    options: LabelledFileFlags,
) -> None:
    """Set two models against each other on one labelled file."""
    from jmllc.workflow.judging import compare as comparison

    before, after = load_named(old, store), load_named(new, store)
    with progress() as report:
        result = comparison.compare(before, after, data, options, report, choice, changes)
    show_result(result, json, show_comparison)
