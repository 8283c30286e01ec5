"""The options of each command, which the command line and Python share, and what a command says while it runs."""

import os
import re
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import KW_ONLY, dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Final, Literal, get_args

from jmllc.core.alternation import PAPER_PENALTIES, Loss, Penalties
from jmllc.core.kernels import KernelName
from jmllc.data.read_options import ColumnTypes, Keep, LabelColumns, LabelOptions, Names, TrainingColumns, WeakColumns
from jmllc.errors import InputError, Message, Problem, option, use
from jmllc.model.card import ColumnWeights, Goal, Method, Preset, Solver
from jmllc.model.decisions import Choice
from jmllc.model.encoding import Scale
from jmllc.model.reading import FileOptions
from jmllc.model.results import FIELDS_HELP, Output
from jmllc.model.schema import Schema
from jmllc.model.sentences import Pooling
from jmllc.options import Command, Option, Overriding, as_spec
from jmllc.resources import byte_size

DEFAULT_STORE = Path("model_store")

StoreOption = Annotated[Path, Option("The folder of model versions.", from_environment=True)]
VersionOption = Annotated[
    str | None, Option("A version other than the current one.", metavar="VERSION", from_environment=True)
]
StoresOption = Annotated[
    Path | None,
    Option("In place of one store: a folder of them, each named by its own.", metavar="DIR", from_environment=True),
]

Progress = Callable[[str], None]

FOUND: Final = "auto"  # for rules: those that the training rows obey
CHOICES = {"preset": Preset, "loss": Loss, "kernel": KernelName, "scale": Scale, "solver": Solver, "optimize": Goal}

Dask = Annotated[str | None, Option("Run on this Dask scheduler, or `local`.", metavar="ADDRESS")]
OrSample = Annotated[bool, Option("With no DATA, use the bundled sample, unless the store has a job of its own.")]


Overwrite = Annotated[bool, Option("Replace a sheet that exists, and lose whatever has been filled in.")]


def silent(stage: str) -> None:
    """Ignore a report of progress."""


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """The options that shape a model. None leaves a value to the preset."""

    heading = "The model (a given value is fixed, and auto tunes the rest)"

    preset: Annotated[Preset, Option("Tune, or use the paper's settings.")] = "auto"
    optimize: Annotated[Goal, Option("What the thresholds aim for, and what a promotion is judged by.")] = "micro-f1"
    loss: Annotated[Loss, Option("The loss.")] = "squared"
    kernel: Annotated[KernelName | None, Option("The kernel.")] = None
    scale: Annotated[Scale | None, Option("How numbers are scaled.")] = None
    sigma: Annotated[float | None, Option("The kernel's bandwidth, in scaled units.")] = None
    lambda1: Annotated[float | None, Option("The penalty on the final scores' weights.")] = None
    lambda2: Annotated[float | None, Option("The penalty on the base scores' weights.")] = None
    lambda3: Annotated[float | None, Option("The penalty on S.")] = None
    solver: Annotated[Solver, Option("The basis that the fit is solved in.")] = "auto"
    landmarks: Annotated[int | None, Option("Approximate the kernel with this many rows.", metavar="M")] = None
    encoder: Annotated[
        Any,
        Option(
            "A sentence encoder: english, multilingual, auto for either, a name on Hugging Face, or a folder.",
            parse=os.fspath,
        ),
    ] = None
    pooling: Annotated[Pooling | None, Option("How the encoder pools its tokens, if its files do not say.")] = None
    encoder_prefix: Annotated[
        str | None, Option("What the encoder wants before each text, if its files do not say.")
    ] = None
    exact_encoder: Annotated[
        bool, Option("Keep all the encoder's layers, and its weights as they are, not in 8 bits.", negatable=True)
    ] = False
    time_budget: Annotated[float | None, Option("Stop searching after this many seconds.", metavar="SECONDS")] = None
    memory_limit: Annotated[
        Any, Option("The memory that the job may use, in bytes or as 4GB.", parse=byte_size, metavar="SIZE")
    ] = None
    seed: Annotated[int, Option("The same seed gives the same model.")] = 0


@dataclass(frozen=True, kw_only=True)
class TrainOptions(ModelOptions, Overriding):
    """All that a fit is given beside its data. Making it checks the values."""

    finds_parents: bool = False  # whether to take for rules the parents that the training rows obey
    exclusive_groups: list[list[str]] | Literal["auto"] | None = None  # of names and globs
    column_weights: ColumnWeights | None = None
    exact: bool = False  # whether to refuse rather than fall back on landmarks

    def __post_init__(self) -> None:
        for name, kind in CHOICES.items():
            if (value := getattr(self, name)) not in (*get_args(kind), getattr(ModelOptions, name)):
                raise InputError(option(name) + f" must be one of {', '.join(get_args(kind))}, not {value!r}.")
        for name in ("sigma", "lambda1", "lambda2", "lambda3", "landmarks", "time_budget", "memory_limit"):
            value = getattr(self, name)
            may_be_zero = name in ("lambda1", "time_budget")
            if value is not None and not (1e-100 < value < 1e100 or (value == 0 and may_be_zero)):
                bound = "0 or more" if may_be_zero else "above 0"
                raise InputError(option(name) + f" must be a finite number, {bound}, not {value!r}.")
        if not 0 <= self.seed < 2**63:
            raise InputError("the seed must be 0 or more, and below 2⁶³.")
        if not self.encoder and (self.pooling or self.encoder_prefix is not None):
            raise InputError(
                option("pooling") + " and " + option("encoder_prefix") + " need an " + option("encoder") + "."
            )
        if self.landmarks and self.solver not in ("auto", "landmarks"):
            raise InputError(f"a number of landmarks makes no sense with the {self.solver} solver.")
        if self.solver == "krylov" and self.loss == "logistic":
            raise InputError("the Krylov solver is for squared loss.", use(solver="eigen"), use(solver="landmarks"))

    @property
    def tuned(self) -> bool:
        """Whether the settings that were not given are searched for, and not taken from the paper."""
        return self.preset == "auto"

    @property
    def goal(self) -> Goal | None:
        """What the thresholds aim for, or None for the paper's preset, which takes the plain sign."""
        return self.optimize if self.tuned else None

    @property
    def method(self) -> Method:
        """The options that a stored recipe keeps."""
        return Method(**{field.name: getattr(self, field.name) for field in fields(Method)})

    @property
    def wants_landmarks(self) -> bool:
        """Whether the user has asked to approximate the kernel with landmarks."""
        return self.solver == "landmarks" or self.landmarks is not None

    def penalties(self, ridge: float | None = None, rows: int = 0) -> Penalties:
        """Return the given penalties. The others are the paper's, or else follow from `ridge` and `rows`."""
        default = PAPER_PENALTIES[self.loss]
        if ridge is not None:
            default = Penalties(ridge / 2, ridge / 2, 50 * max(1, rows / 2000))
        lambda1 = default.lambda1 if self.lambda1 is None else self.lambda1
        return Penalties(float(lambda1), float(self.lambda2 or default.lambda2), float(self.lambda3 or default.lambda3))


# The options of each command. The command line and Python both take all of them.


def database_option(help: str) -> Option:
    """Return the declaration of an option that names a feedback database."""
    help += " The path of a SQLite file, or a postgresql:// URL."
    return Option(help, parse=os.fspath, metavar="DATABASE", from_environment=True)


def _table(help: str, in_python: str) -> Option:
    return Option(help, flag_type=str | None, metavar="FILE", in_python=in_python)


@dataclass(frozen=True, kw_only=True)
class Training(ModelOptions, TrainingColumns, FileOptions, Command):
    """The options of `jmllc train`, which `learn` and `teach` take too."""

    weak: Annotated[
        Any,
        Option(
            "A file of rows whose labels no person has checked, such as an LLM's. There may be several.",
            flag_type=list[str] | None,
            metavar="FILE",
            in_python="It may be a frame, or a list.",
        ),
    ] = None
    test: Annotated[Any, _table("Also measure the model on this file.", "It may be a frame.")] = None
    suspects: Annotated[Path | None, Option("Write the most contradicted training labels to this CSV.")] = None
    catalogue: Annotated[
        Any,
        _table(
            "A table of label, and any of description, parent, was (old names) and retired.",
            "It may be a frame, or a dict from each label to a dict of those.",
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

    @property
    def weak_sources(self) -> list[Any]:
        """The files and frames that `weak` names. The empty name stands for none."""
        several = self.weak if isinstance(self.weak, list | tuple) else [self.weak]
        return [one for one in several if one is not None and not (isinstance(one, str) and not one)]


@dataclass(frozen=True, kw_only=True)
class Evaluation(FileOptions, WeakColumns, LabelOptions, Choice, Command):
    """The options of `jmllc evaluate`."""

    errors: Annotated[
        Path | None, Option("Write the wrong rows to this CSV, the most confident first.", metavar="FILE")
    ] = None
    known: Annotated[bool, Option("Reveal one true tag of each row that has several, and judge the rest.")] = False
    expected: Annotated[bool, Option("For untagged rows: the figures that the model's probabilities predict.")] = False


@dataclass(frozen=True, kw_only=True)
class Comparison(FileOptions, LabelOptions, Choice, Command):
    """The options of `jmllc compare`."""

    changes: Annotated[Path | None, Option("Write the rows whose tags changed to this CSV.", metavar="FILE")] = None
    overwrite: Overwrite = False


@dataclass(frozen=True, kw_only=True)
class Prediction(FileOptions, WeakColumns, LabelColumns, Choice, Output):
    """The options of `jmllc predict`."""

    keep: Keep = None
    fields: Annotated[Names, Option(FIELDS_HELP, parse=as_spec, metavar="NAMES", repeatable=True)] = None
    known: Annotated[bool, Option("The data's own label columns say what is known of each row. Complete it.")] = False
    dask: Dask = None


BY_HELP = "Count for each value of this column. For dates, add :week, :month, :quarter or :year to its name."


@dataclass(frozen=True, kw_only=True)
class Counting(FileOptions, WeakColumns, LabelColumns, Output):
    """The options of `jmllc count`."""

    by: Annotated[str | None, Option(BY_HELP, metavar="COLUMN")] = None
    blank_labels: Annotated[
        Literal["no", "unknown"] | None, Option("Whether a row with blank tags has none, or is unchecked.")
    ] = None


@dataclass(frozen=True)
class NextRows(FileOptions, ColumnTypes, Output):
    """The options of `jmllc next`. Those for the columns' types are for a first batch, with no model yet."""

    rows: Annotated[int, Option("How many to choose.", least=1, short="-n")] = 50
    _: KW_ONLY
    labels: Annotated[
        str | None, Option("The empty column's name. By default the model's, or `labels`.", metavar="COLUMN")
    ] = None
    feedback: Annotated[Any, database_option("Also skip the rows that have a correction in this database.")] = None
    seed: Annotated[int, Option("Which part of a large pool is looked at.", least=0)] = 0
    overwrite: Overwrite = False


def _seconds(given: Any) -> float:
    """Parse a duration as `sleep` takes it: 90, 15m or 1h 30m."""
    units = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
    parts = [re.fullmatch(r"(\d+\.?\d*|\.\d+)([smhd]?)", part) for part in str(given).split()]
    if not parts or not all(parts):
        raise ValueError("give seconds, or a number with m, h or d after it.")
    return sum(float(part[1]) * units[part[2]] for part in parts if part)


@dataclass(frozen=True, kw_only=True)
class Pace:
    """The options of `jmllc learn` that say how often it trains and what it keeps."""

    heading = "The trainer"

    every: Annotated[
        float, Option("The least pause between rounds, as 90, 15m or 1h.", parse=_seconds, metavar="TIME")
    ] = 0
    once: Annotated[bool, Option("Do one round, and exit.", negatable=True)] = False
    keep: Annotated[int, Option("How many of the newest versions to keep. It deletes only its own.", least=1)] = 3
    or_sample: OrSample = False


class StoreNote(Problem):
    """A note about the store itself, which the trainer passes on although it keeps a round's other notes back."""


class Listener:
    """Hears what a job says while it runs. This one is silent. The command line and Python each have their own."""

    def progress(self) -> AbstractContextManager[Progress]:
        """Return a context that gives a function, to which the stages of a long step are reported."""
        return nullcontext(silent)

    def note(self, message: Message) -> None:
        """Hear of something that the job decided for the user."""

    def warn(self, message: Message) -> None:
        """Hear of something that the user should look into."""

    def tell(self, notes: Iterable[Message] = (), warnings: Iterable[Message] = ()) -> None:
        """Hear several notes, and then several warnings."""
        for note in notes:
            self.note(note)
        for warning in warnings:
            self.warn(warning)

    def columns(self, schema: Schema) -> None:
        """Hear which features were found, before the fit begins."""
