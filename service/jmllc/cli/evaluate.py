"""jmllc evaluate"""

from pathlib import Path
from typing import Annotated

from typer import Argument

from jmllc.cli import options as shared
from jmllc.cli.console import notice, progress, say, say_json, warn
from jmllc.cli.reports import show_labels, show_measures
from jmllc.data.options import ReadOptions
from jmllc.model.reading import Dialect
from jmllc.store.versions import Store


def evaluate(
    data: Annotated[Path, Argument(help="Rows with their true labels.")],
    json: shared.JsonOption = False,
    store: shared.StoreOption = shared.DEFAULT_STORE,
    model: shared.ModelOption = None,
    labels: shared.LabelsOption = None,
    label_separator: shared.SeparatorOption = None,
    blank_labels: shared.BlankOption = None,
    unlabelled: shared.UnlabelledOption = None,
    format: shared.FormatOption = None,
    encoding: shared.EncodingOption = None,
    delimiter: shared.DelimiterOption = None,
    decimal: shared.DecimalOption = None,
    date_order: shared.DateOrderOption = None,
    header_row: shared.HeaderRowOption = None,
    no_quotes: shared.NoQuotesOption = None,
    sheet: shared.SheetOption = None,
    index_base: shared.IndexBaseOption = None,
) -> None:
    """Measure a model on a labelled file."""
    arguments = dict(locals())
    from jmllc.training import evaluation

    options = shared.gathered(ReadOptions, arguments, dialect=shared.gathered(Dialect, arguments))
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
