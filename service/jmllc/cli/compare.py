"""jmllc compare"""

from pathlib import Path
from typing import Annotated

from typer import Argument

from jmllc.cli.console import Printing, say_json
from jmllc.cli.flags import JsonOption
from jmllc.cli.judgements import show_comparison
from jmllc.store.options import DEFAULT_STORE, StoreOption
from jmllc.store.versions import load_named
from jmllc.workflow.options import Comparison


def compare(
    old: Annotated[str, Argument(help="A version such as v1, or the path of a model or of another store.")],
    new: Annotated[str, Argument(help="The model to set against it.")],
    data: Annotated[Path, Argument(help="Rows with their true labels, which neither model was trained on.")],
    options: Comparison,
    json: JsonOption = False,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Set two models against each other on one labelled file."""
    from jmllc.workflow.judging import compare as comparison

    before, after = load_named(old, store), load_named(new, store)
    (say_json if json else show_comparison)(comparison.compare(before, after, data, options, Printing()))
