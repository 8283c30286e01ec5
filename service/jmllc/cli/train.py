"""jmllc train: its options. The job itself is in `job`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from jmllc.cli import options as shared
from jmllc.core.alternation import Loss
from jmllc.core.kernels import KernelName
from jmllc.data.options import ReadOptions
from jmllc.model.encoding import Scale
from jmllc.model.reading import Dialect
from jmllc.training.options import Goal, Preset, Solver, TrainOptions

DECLINED = 3


def on_columns(text: str) -> Any:
    return Option(help=text, rich_help_panel="Columns (comma-separated names or globs)")


def on_model(text: str, **settings: Any) -> Any:
    return Option(help=text, rich_help_panel="The model (a given value is fixed, and auto tunes the rest)", **settings)


def train(
    data: Annotated[Path | None, Argument(help="A file of tagged rows, or a folder of parts.")] = None,
    test: Annotated[Path | None, Option(help="Also measure the model on this file.")] = None,
    json: shared.JsonOption = False,
    suspects: Annotated[Path | None, Option(help="Write the most contradicted training labels to this CSV.")] = None,
    store: shared.StoreOption = shared.DEFAULT_STORE,
    no_promote: Annotated[bool, Option("--no-promote", help="Store the model without making it current.")] = False,
    promote_if_better: Annotated[
        bool, Option("--promote-if-better", help="Promote only what beats the current model on --test; else exit 3.")
    ] = False,
    skip_unchanged: Annotated[
        bool, Option("--skip-unchanged", help="Do nothing if a stored version has the same data and options.")
    ] = False,
    or_sample: Annotated[
        bool, Option("--or-sample", help="With no DATA, use the bundled sample, unless the store has another model.")
    ] = False,
    dask: shared.DaskOption = None,
    labels: shared.LabelsOption = None,
    label_separator: shared.SeparatorOption = None,
    blank_labels: shared.BlankOption = None,
    unlabelled: shared.UnlabelledOption = None,
    min_label_count: Annotated[int, shared.on_labels("Drop the labels with fewer positive rows.", min=0)] = 0,
    id: Annotated[str | None, on_columns("The column that identifies a row. Predictions echo it.")] = None,
    ignore: Annotated[str | None, on_columns("Columns that are not features.")] = None,
    numeric: Annotated[str | None, on_columns("Columns to read as numbers.")] = None,
    categorical: Annotated[str | None, on_columns("Columns to read as categories.")] = None,
    text: Annotated[str | None, on_columns("Columns to read as free text.")] = None,
    group: Annotated[str | None, on_columns("Rows that share this column are held out together.")] = None,
    time: Annotated[str | None, on_columns("Estimate the quality on the rows that are newest by this column.")] = None,
    preset: Annotated[Preset, on_model("Tune, or use the paper's settings.")] = "auto",
    optimize: Annotated[Goal, on_model("What the thresholds aim for, and --promote-if-better compares.")] = "micro-f1",
    loss: Annotated[Loss, on_model("The loss.")] = "squared",
    kernel: Annotated[KernelName | None, on_model("The kernel.")] = None,
    scale: Annotated[Scale | None, on_model("How numbers are scaled.")] = None,
    sigma: Annotated[float | None, on_model("The kernel's bandwidth, in scaled units.")] = None,
    lambda1: Annotated[float | None, on_model("The penalty on the final scores' weights.")] = None,
    lambda2: Annotated[float | None, on_model("The penalty on the base scores' weights.")] = None,
    lambda3: Annotated[float | None, on_model("The penalty on S.")] = None,
    solver: Annotated[Solver, on_model("The basis that the fit is solved in.")] = "auto",
    landmarks: Annotated[int | None, on_model("Approximate the kernel with this many rows.", metavar="M")] = None,
    encoder: Annotated[
        str | None, on_model("A pretrained sentence encoder for text.", metavar="NAME_OR_FOLDER")
    ] = None,
    time_budget: Annotated[float | None, on_model("Stop searching after this long.", metavar="SECONDS")] = None,
    memory_limit: Annotated[
        int | None, on_model("The memory that the job may use, such as 4GB.", parser=shared.byte_size, metavar="SIZE")
    ] = None,
    seed: Annotated[int, on_model("The same seed gives the same model.")] = 0,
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
    """Fit a model to a file, store it as a new version, and say how good it is."""
    arguments = dict(locals())
    from jmllc.cli.job import Job

    reading = shared.gathered(ReadOptions, arguments, dialect=shared.gathered(Dialect, arguments))
    fitting = shared.gathered(TrainOptions, arguments, exact=preset == "paper")
    if not shared.gathered(Job, arguments, reading=reading, fitting=fitting).run():
        raise Exit(DECLINED)
