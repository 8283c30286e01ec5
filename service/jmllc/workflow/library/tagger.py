"""A model as Python users get it."""

import dataclasses
import os
import warnings
from pathlib import Path
from typing import Any, Literal, Self

from jmllc.data.options import ReadOptions
from jmllc.errors import InputError, as_keywords
from jmllc.model.decisions import Choice
from jmllc.model.inputs.reading import DateOrder, DecimalMark, Dialect, Format
from jmllc.model.model import Model
from jmllc.model.results import OutputFormat
from jmllc.old_pickles import upgraded_model
from jmllc.store import versions
from jmllc.store.layout import from_plain, to_plain
from jmllc.workflow.library.keywords import Cell, Count, Delimiter, Names, Positive, Share, for_python, gathered


class Tagger(Model):
    """A model that also reads frames as the command line reads files."""

    __module__ = "jmllc"  # the name that pickles hold
    __reduce__ = object.__reduce__

    def __getstate__(self) -> dict[str, Any]:
        return to_plain(self) | {"version": self.version}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(from_plain(upgraded_model(state), state["version"])))

    @classmethod
    def of(cls, model: Model) -> Self:
        return cls(**{field.name: getattr(model, field.name) for field in dataclasses.fields(Model)})

    @for_python
    def tag(
        self,
        data: Any,
        *,
        threshold: Share | None = None,
        top_k: Positive | None = None,
        min_labels: Count | None = None,
        precision: float | None = None,
        known: bool = False,
        keep: Names = None,
        fields: Names = None,
        output: Path | None = None,
        output_format: OutputFormat | None = None,
        dask: str | None = None,
        labels: Names = None,
        label_separator: str | None = None,
        unknown_label: Cell = None,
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
    ) -> Any:
        """Tag every row, as `jmllc predict` does.

        Returns a frame of the same kind as `data`, or of pandas for a path. It has the index of a pandas frame, and
        the columns of `predict`'s CSV, with `labels` and `accepted` as lists.

        Args:
            data: A pandas, Polars or Arrow frame, or a path.
            threshold: List the labels with at least this probability, in place of the trained thresholds.
            top_k: Then list at most this many.
            min_labels: Then list at least this many.
            precision: Add `accepted`, the labels that are safe to apply at this precision, and `needs_review`.
            known: Whether the data's own label columns are what is already known of each row.
            keep: Columns to copy through: names or globs, or "*" for all.
            fields: What to give of each prediction, such as ["labels", "probabilities"].
            output: Write the rows to this .csv, .xlsx, .jsonl or .parquet file as they come, and return None.
            output_format: The output's format, if its name does not say.
            dask: Run on the Dask scheduler at this address, or "local".
            labels: With `known`, the label columns, if they have other names than in training.
            label_separator: With `known`, what separates the names in a column of lists.
            unknown_label: With `known`, the value of a label that nobody has checked.
            format: A file's format, if its name does not say.
            encoding: A file's text encoding, such as "cp1252". UTF-8 by default.
            delimiter: What separates a file's cells.
            decimal: The decimal mark of numbers that are written as text.
            date_order: How to read 01/02/2025: "dmy" or "mdy".
            header_row: The line of a file's header, counted from 1.
            no_header: Whether a file's first row is data.
            no_quotes: Whether quotes in a file are ordinary characters.
            backslash_quotes: Whether a quote inside a cell follows a backslash, as Spark writes it.
            sheet: The sheet of a workbook.
            index_base: Where LIBSVM indices start.
        """
        given = dict(locals())
        from jmllc.workflow import predict  # with pandas, which a program that only loads a model does not need

        dialect, choice = gathered(Dialect, given), gathered(Choice, given)
        target = predict.Output(output, output_format, keep, fields)
        reading = gathered(ReadOptions, given) if known else None
        if output:
            frame, done = None, predict.predict(self, data, dialect, choice, target, dask, known=reading)
        else:
            frame, done = predict.predict_frame(self, data, dialect, choice, target, dask, reading)
        for warning in done.warnings:
            warnings.warn(as_keywords(warning), stacklevel=3)
        return frame


def load(path: str | os.PathLike[str] = "model_store", version: str | None = None) -> Tagger:
    """A stored model.

    Args:
        path: A store, a version's folder or a model.joblib.
        version: Of a store, such as "v3". By default its current one.
    """
    return Tagger.of(versions.load(path, version))


def model_at(given: object) -> Model:
    """A model, or the path of one."""
    if isinstance(given, str | os.PathLike):
        return load(given)
    if not isinstance(given, Model):
        raise InputError(
            f"a model comes from `train` or `load`, and this is a {type(given).__name__}. `save` stores an estimator."
        )
    return given
