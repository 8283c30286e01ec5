"""jmllc evaluate"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from jmllc.cli.console import progress
from jmllc.cli.flags import common
from jmllc.cli.flags.choices import ChoiceFlags
from jmllc.cli.flags.reading import LabelledFileFlags
from jmllc.cli.judgements import show_evaluation, show_result
from jmllc.store.versions import Store


def evaluate(
    data: Annotated[Path, Argument(help="Rows with their true labels.")],
    errors: Annotated[
        Path | None, Option(metavar="FILE", help="Write the wrong rows to this CSV, the most confident first.")
    ] = None,
    known: Annotated[
        bool, Option("--known", help="Tell the model one true tag of each row that has several, and judge the rest.")
    ] = False,
    json: common.JsonOption = False,
    store: common.StoreOption = common.DEFAULT_STORE,
    model: common.ModelOption = None,
    *,
    choice: ChoiceFlags,
    options: LabelledFileFlags,
) -> None:
    """Measure a model on a labelled file."""
    from jmllc.workflow.judging import evaluate as evaluation

    with progress() as report:
        result = evaluation.evaluate(Store(store).load(model), data, options, report, choice, known, errors)
    show_result(result, json, show_evaluation)
