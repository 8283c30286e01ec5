"""The options of each command. The command line and Python both take all of them."""

import os
import re
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated, Any

from jmllc.data.options import ColumnTypes, Keep, LabelColumns, LabelOptions, Names, TrainingColumns
from jmllc.model.choice import Choice
from jmllc.model.inputs.reading import FileOptions
from jmllc.model.results import FIELDS_HELP, OutputFormat
from jmllc.options import Command, Option, as_spec
from jmllc.training.options import ModelOptions

Dask = Annotated[str | None, Option("Run on this Dask scheduler, or `local`.", metavar="ADDRESS")]
OrSample = Annotated[bool, Option("With no DATA, use the bundled sample, unless the store has a job of its own.")]


Overwrite = Annotated[bool, Option("Replace a sheet that exists, and lose whatever has been filled in.")]


def database_option(help: str) -> Option:
    help += " The path of a SQLite file, or a postgresql:// URL."
    return Option(help, parse=os.fspath, metavar="DATABASE", from_environment=True)


def _table(help: str, in_python: str) -> Option:
    return Option(help, flag_type=str | None, metavar="FILE", in_python=in_python)


@dataclass(frozen=True, kw_only=True)
class Training(ModelOptions, TrainingColumns, FileOptions, Command):
    test: Annotated[Any, _table("Also measure the model on this file.", "It may be a frame.")] = None
    suspects: Annotated[Path | None, Option("Write the most contradicted training labels to this CSV.")] = None
    catalogue: Annotated[
        Any,
        Option(
            "A table of label, and any of description, parent, was (old names) and retired.",
            flag_type=str | None,
            metavar="FILE",
            in_python="It may be a frame, or a dict from each label to a dict of those.",
        ),
    ] = None
    label_descriptions: Annotated[
        Any, _table("A CSV of label,description, to learn from. It may add labels.", "It may be a frame or a dict.")
    ] = None
    hierarchy: Annotated[
        Any,
        _table(
            "A CSV of child,parent, Mulan's nested XML, or `auto` for what the rows obey.",
            "It may be a frame, or a dict from each child to its parent or parents.",
        ),
    ] = None
    exclusive: Annotated[
        Any,
        Option(
            "Labels of which a row has at most one, or `auto`. There may be several such groups.",
            flag_type=list[str] | None,
            metavar="a,b,c",
        ),
    ] = None
    feedback: Annotated[Any, database_option("Apply the corrections in this database.")] = None
    other_feedback: Annotated[
        bool, Option("Pair the database with the store although either has had another, and go on without its work.")
    ] = False
    fresh: Annotated[bool, Option("Inherit no file, option or database from the store.")] = False
    force: Annotated[bool, Option("Promote the model even if the gate declines it.")] = False
    no_promote: Annotated[bool, Option("Store the model without making it current.")] = False
    promote_if_better: Annotated[
        bool,
        Option(
            "Promote only what beats the current model on the test rows.", negatable=True, in_python="Otherwise warn."
        ),
    ] = False
    skip_unchanged: Annotated[bool, Option("Do not train if a stored version has the same data and options.")] = False
    reuse_settings: Annotated[bool, Option("Fit with the current model's settings, without a search.")] = False
    dask: Dask = None


@dataclass(frozen=True, kw_only=True)
class Evaluation(FileOptions, LabelOptions, Choice, Command):
    errors: Annotated[
        Path | None, Option("Write the wrong rows to this CSV, the most confident first.", metavar="FILE")
    ] = None
    known: Annotated[bool, Option("Reveal one true tag of each row that has several, and judge the rest.")] = False
    expected: Annotated[bool, Option("For untagged rows: the figures that the model's probabilities predict.")] = False


@dataclass(frozen=True, kw_only=True)
class Comparison(FileOptions, LabelOptions, Choice, Command):
    changes: Annotated[Path | None, Option("Write the rows whose tags changed to this CSV.", metavar="FILE")] = None
    overwrite: Overwrite = False


@dataclass(frozen=True, kw_only=True)
class Output(Command):
    output: Annotated[Path | None, Option("Write to this .csv, .xlsx, .jsonl or .parquet file.", short="-o")] = None
    output_format: Annotated[OutputFormat | None, Option("By default the output's ending, or CSV.")] = None


@dataclass(frozen=True, kw_only=True)
class Prediction(FileOptions, LabelColumns, Choice, Output):
    keep: Keep = None
    fields: Annotated[Names, Option(FIELDS_HELP, parse=as_spec, metavar="NAMES", repeatable=True)] = None
    known: Annotated[bool, Option("The data's own label columns say what is known of each row. Complete it.")] = False
    dask: Dask = None


@dataclass(frozen=True)
class NextRows(FileOptions, ColumnTypes, Output):
    """The columns' types are for a first batch, with no model yet."""

    rows: Annotated[int, Option("How many to choose.", least=1, short="-n")] = 50
    _: KW_ONLY
    labels: Annotated[
        str | None, Option("The empty column's name. By default the model's, or `labels`.", metavar="COLUMN")
    ] = None
    feedback: Annotated[Any, database_option("Also skip the rows that have a correction in this database.")] = None
    seed: Annotated[int, Option("Which part of a large pool is looked at.", least=0)] = 0
    overwrite: Overwrite = False


def _seconds(given: Any) -> float:
    """As `sleep` takes them: 90, 15m or 1h 30m."""
    units = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
    parts = [re.fullmatch(r"(\d+\.?\d*|\.\d+)([smhd]?)", part) for part in str(given).split()]
    if not parts or not all(parts):
        raise ValueError("give seconds, or a number with m, h or d after it.")
    return sum(float(part[1]) * units[part[2]] for part in parts if part)


@dataclass(frozen=True, kw_only=True)
class Pace:
    heading = "The trainer"

    every: Annotated[
        float, Option("The least pause between rounds, as 90, 15m or 1h.", parse=_seconds, metavar="TIME")
    ] = 0
    once: Annotated[bool, Option("Do one round, and exit.", negatable=True)] = False
    keep: Annotated[int, Option("Its own versions to keep, beside those that it needs.", least=1)] = 3
    or_sample: OrSample = False
