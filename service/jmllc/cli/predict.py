"""jmllc predict"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast, get_args

from typer import Argument, Option

from jmllc.cli.console import notice, progress, warn
from jmllc.cli.flags import common
from jmllc.cli.flags.choices import ChoiceFlags
from jmllc.cli.flags.reading import DialectFlags
from jmllc.core.arrays import slices
from jmllc.errors import InputError
from jmllc.model.model import Model
from jmllc.model.scorer import Scores, unfamiliarity_warnings
from jmllc.store.versions import Store
from jmllc.workflow.cluster import cluster
from jmllc.workflow.outputs import OutputFormat, Records, whole_file, write_predictions

if TYPE_CHECKING:
    from jmllc.data.later_data import ModelInput
    from jmllc.data.survey import Section

CELLS_AT_A_TIME = 2**17  # rows × labels
Scored = tuple[Scores, list[Any] | None]


def _scored(model: Model, source: "ModelInput", section: "Section") -> Iterator[Scored]:
    for chunk, _ in section.chunks():
        rows, ids = source.reader.read(chunk), source.ids(chunk)
        for part in slices(len(rows), CELLS_AT_A_TIME // len(model.label_names)):
            yield model.score(rows[part]), ids and ids[part]


def _scored_whole(model: Model, source: "ModelInput", section: "Section") -> list[Scored]:
    return list(_scored(model, source, section))


def predict(
    data: Annotated[Path, Argument(help="The rows to tag: a file, or a folder of parts.")],
    output: Annotated[Path | None, Option("--output", "-o", help="Where to write; stdout by default.")] = None,
    output_format: Annotated[OutputFormat | None, Option(help="By default the output's ending, or CSV.")] = None,
    *,
    choice: ChoiceFlags,
    dask: common.DaskOption = None,
    store: common.StoreOption = common.DEFAULT_STORE,
    model: common.ModelOption = None,
    dialect: DialectFlags,
) -> None:
    """Tag every row of a file, in order."""
    from jmllc.data.later_data import ModelInput
    from jmllc.data.source import ENDINGS, ending
    from jmllc.data.survey import sections_of

    output = None if str(output) == "-" else output
    named = ENDINGS.get(ending(output.name), "csv") if output else "csv"
    if output_format is None and named not in get_args(OutputFormat):
        raise InputError(f"cannot write {named} to {output}. End its name with .csv, .jsonl or .parquet.")
    loaded = Store(store).load(model)
    source = ModelInput.at(loaded, data, dialect)
    for note in source.notes:
        notice(note)
    rows = unfamiliar = 0
    inputs = [Path(table.file.name) for table in source.tables]
    with cluster(dask) as remote, whole_file(output, *inputs) as file, progress() as report:

        def pieces() -> Iterator[Records]:
            nonlocal rows, unfamiliar
            work = partial(_scored_whole if remote else _scored, loaded, source)
            for section in (remote or map)(work, sections_of(source.tables)):
                for scores, ids in section:
                    rows += len(scores.values)
                    unfamiliar += scores.unfamiliar_rows
                    report(f"Tagged {rows:,} rows")
                    yield loaded.predictions(scores, choice, ids)

        write_predictions(file, output_format or cast(OutputFormat, named), loaded, bool(source.id_column), pieces())
    notice(f"Tagged {rows:,} rows with model {loaded.version}.")
    for warning in unfamiliarity_warnings(unfamiliar, rows):
        warn(warning)
