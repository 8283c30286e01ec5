"""jmllc evaluate"""

from pathlib import Path
from typing import Annotated

from typer import Argument

from jmllc.cli.console import Printing, say_json
from jmllc.cli.flags import JsonOption
from jmllc.cli.judgements import show_evaluation
from jmllc.store.options import DEFAULT_STORE, StoreOption, VersionOption
from jmllc.store.versions import Store
from jmllc.workflow.options import Evaluation


def evaluate(
    data: Annotated[Path, Argument(help="Rows with their true labels, or any rows for --expected.")],
    options: Evaluation,
    json: JsonOption = False,
    store: StoreOption = DEFAULT_STORE,
    model: VersionOption = None,
) -> None:
    """Measure a model on a labelled file."""
    from jmllc.workflow.judging import evaluate as evaluation

    result = evaluation.evaluate(Store(store).load(model), data, options, Printing())
    (say_json if json else show_evaluation)(result)
