"""jmllc.train"""

import warnings
from pathlib import Path
from typing import Any, Literal

from jmllc.core.alternation import Loss
from jmllc.core.kernels import KernelName
from jmllc.data.options import ReadOptions
from jmllc.errors import InputError, as_keywords
from jmllc.model.blocks.numbers import Scale
from jmllc.model.blocks.sentences import Pooling
from jmllc.model.inputs.reading import BlankLabels, DateOrder, DecimalMark, Dialect, Format, Repeated, Unlabelled
from jmllc.model.recipe import Goal, Preset, Solver
from jmllc.training.options import TrainOptions
from jmllc.workflow.library.keywords import (
    Address,
    Cell,
    Count,
    Delimiter,
    Names,
    Positive,
    Size,
    for_python,
    gathered,
    listener_for,
)
from jmllc.workflow.library.tagger import Tagger
from jmllc.workflow.train import Job, Skipped


@for_python
def train(
    data: Any,
    *,
    labels: Names = None,
    store: Path | None = None,
    test: Any = None,
    verbose: bool = False,
    suspects: Path | None = None,
    label_descriptions: Any = None,
    hierarchy: Any = None,
    exclusive: Any = None,
    no_promote: bool = False,
    promote_if_better: bool = False,
    skip_unchanged: bool = False,
    reuse_settings: bool = False,
    feedback: Address = None,
    dask: str | None = None,
    label_separator: str | None = None,
    blank_labels: BlankLabels | None = None,
    unknown_label: Cell = None,
    label_names: Names = None,
    merge_labels: bool | None = None,
    unlabelled: Unlabelled | None = None,
    repeated: Repeated | None = None,
    min_label_count: Count = 0,
    id: Names = None,
    ignore: Names = None,
    numeric: Names = None,
    categorical: Names = None,
    text: Names = None,
    group: Names = None,
    time: Names = None,
    format: Format | None = None,
    encoding: str | None = None,
    delimiter: Delimiter | None = None,
    decimal: DecimalMark | None = None,
    date_order: DateOrder | None = None,
    header_row: Positive | None = None,
    no_header: bool | None = None,
    no_quotes: bool | None = None,
    backslash_quotes: bool | None = None,
    sheet: str | None = None,
    index_base: Literal[0, 1] | None = None,
    preset: Preset = "auto",
    optimize: Goal = "micro-f1",
    loss: Loss = "squared",
    kernel: KernelName | None = None,
    scale: Scale | None = None,
    sigma: float | None = None,
    lambda1: float | None = None,
    lambda2: float | None = None,
    lambda3: float | None = None,
    solver: Solver = "auto",
    landmarks: int | None = None,
    encoder: str | Path | None = None,
    pooling: Pooling | None = None,
    encoder_prefix: str | None = None,
    time_budget: float | None = None,
    memory_limit: Size | None = None,
    seed: int = 0,
) -> Tagger:
    """Fit a model as `jmllc train` does. What it has to warn of is in `model.card["warnings"]`.

    Columns are named by a list, or by a text of comma-separated names and globs. A setting of the model that is given
    is fixed, and the others are tuned.

    Args:
        data: A path, a pandas, Polars or Arrow frame, or a list of them.
        labels: The label columns, "first:N", "last:N", a file of ids and labels, or a Mulan XML file.
        store: Store the model in this folder of versions, and make it current. By default nothing is written.
        test: Also measure the model on this path or frame.
        verbose: Print the stages, notes and warnings to stderr.
        suspects: Write the most contradicted training labels to this CSV.
        label_descriptions: What the labels mean: a dict, or a file or frame of label,description. It may add labels.
        hierarchy: A path or a frame of child,parent, Mulan's nested XML, a dict from each child to its parent or
            parents, or "auto" for the hierarchy that the rows obey.
        exclusive: A list of labels of which a row has at most one, a list of such groups, or "auto".
        no_promote: Store the model without making it current.
        promote_if_better: Make it current only if it beats the current model on `test`, and warn if it does not.
        skip_unchanged: Return a stored version that has the same data and options, if there is one.
        reuse_settings: Fit with the settings of the store's current model, without a search.
        feedback: Apply the corrections in this SQLite file or postgresql:// database over the data.
        dask: Run on the Dask scheduler at this address, or "local".
        label_separator: What separates the names in a column of lists.
        blank_labels: What a blank among explicit label values means.
        unknown_label: The value of a label that nobody has checked, such as -1.
        label_names: Names for a vector of flags or for integer ids: a list, or a file with one on each line.
        merge_labels: Merge label names that differ only in case, spacing or Unicode form.
        unlabelled: What to do with rows that have no labels.
        repeated: What an id repeated within a file means: a line for each tag, a correction, or another row.
        min_label_count: Drop the labels with fewer positive rows.
        id: The column that identifies a row. Predictions echo it.
        ignore: Columns that are not features.
        numeric: Columns to read as numbers.
        categorical: Columns to read as categories.
        text: Columns to read as free text.
        group: Rows that share this column are held out together.
        time: Estimate the quality on the rows that are newest by this column.
        format: A file's format, if its name does not say.
        encoding: A file's text encoding, such as "cp1252". UTF-8 by default.
        delimiter: What separates a file's cells.
        decimal: The decimal mark of numbers that are written as text.
        date_order: How to read 01/02/2025: "dmy" or "mdy".
        header_row: The line of a file's header, counted from 1.
        no_header: Whether a file's first row is data. Its columns are then "column 1" and so on.
        no_quotes: Whether quotes in a file are ordinary characters.
        backslash_quotes: Whether a quote inside a cell follows a backslash, as Spark writes it.
        sheet: The sheet of a workbook.
        index_base: Where LIBSVM indices start.
        preset: "auto" tunes, and "paper" uses the paper's settings.
        optimize: What the thresholds aim for, and `promote_if_better` compares.
        loss: "squared" or "logistic".
        kernel: "rbf", "exponential", "laplacian" or "linear".
        scale: How numbers are scaled, such as "standard", "rank" or "none".
        sigma: The kernel's bandwidth, in scaled units.
        lambda1: The penalty on the final scores' weights.
        lambda2: The penalty on the base scores' weights.
        lambda3: The penalty on S.
        solver: The basis that the fit is solved in.
        landmarks: Approximate the kernel with this many rows.
        encoder: A pretrained sentence encoder for text: its name on Hugging Face, or a folder.
        pooling: How the encoder pools its tokens, if its files do not say.
        encoder_prefix: What the encoder wants before each text, if its files do not say.
        time_budget: Stop searching after this many seconds.
        memory_limit: The memory that the job may use, in bytes or as "4GB".
        seed: The same seed gives the same model.
    """
    given = dict(locals())
    if not (sources := list(data) if isinstance(data, list | tuple) else [data]):
        raise InputError("`data` is an empty list.")
    reading = gathered(ReadOptions, given, dialect=gathered(Dialect, given))
    fitting = gathered(
        TrainOptions, given, encoder=encoder and str(encoder), exact=preset == "paper", label_descriptions=None
    )
    job, listener = gathered(Job, given, data=sources, reading=reading, fitting=fitting), listener_for(verbose)
    outcome = job.run(listener)
    if isinstance(outcome, Skipped):
        listener.note(f"Nothing to do: {outcome.reason}")
        return Tagger.of(job.versions.load(outcome.version))
    for warning in outcome.model.card["warnings"]:
        listener.note(f"warning: {warning}")
    # These concern the store, so the card cannot tell of them.
    declined = [f"Did not promote {outcome.model.version}: {outcome.declined}."] if outcome.declined else []
    for warning in (*declined, *outcome.warnings):
        warnings.warn(as_keywords(warning), stacklevel=3)
    return Tagger.of(outcome.model)
