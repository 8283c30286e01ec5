"""jmllc evaluate"""

from pathlib import Path
from typing import Annotated

from typer import Argument

from jmllc.cli.console import notice, progress, say, say_json, warn
from jmllc.cli.flags import common
from jmllc.cli.flags.reading import LabelledFileFlags
from jmllc.cli.reports import show_labels, show_measures
from jmllc.store.versions import Store


def evaluate(
    data: Annotated[Path, Argument(help="Rows with their true labels.")],
    json: common.JsonOption = False,
    store: common.StoreOption = common.DEFAULT_STORE,
    model: common.ModelOption = None,
    *,
    options: LabelledFileFlags,
) -> None:
    """Measure a model on a labelled file."""
    from jmllc.workflow import evaluate as evaluation

    with progress() as report:
        result = evaluation.evaluate(Store(store).load(model), data, options, report)
    for note in result["notes"]:
        notice(note)
    for warning in result["warnings"]:
        warn(warning)
    if json:
        return say_json(result)
    say(f"Model {result['model_version']} on {result['rows']:,} rows of {data} ({result['ranked_rows']:,} ranked):")
    show_measures({"": result})
    say()
    show_labels(result["per_label"])
