"""What the user asked of a training job. None leaves a value to the preset."""

import os
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Annotated, Any, Final, Literal, get_args

from jmllc.core.alternation import PAPER_PENALTIES, Loss, Penalties
from jmllc.core.kernels import KernelName
from jmllc.errors import InputError
from jmllc.machine import byte_size
from jmllc.model.blocks.numbers import Scale
from jmllc.model.blocks.sentences import Pooling
from jmllc.model.recipe import ColumnWeights, Goal, Method, Preset, Solver
from jmllc.options import Option, Overriding
from jmllc.problems import option, use

Progress = Callable[[str], None]

FOUND: Final = "auto"  # for rules: those that the training rows obey
CHOICES = {"preset": Preset, "loss": Loss, "kernel": KernelName, "scale": Scale, "solver": Solver, "optimize": Goal}


def silent(stage: str) -> None:
    pass


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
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
        Any, Option("A sentence encoder for text: its name on Hugging Face, or a folder.", parse=os.fspath)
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
    finds_parents: bool = False  # whether to take for rules the parents that the training rows obey
    exclusive_groups: list[list[str]] | Literal["auto"] | None = None  # of names and globs
    column_weights: ColumnWeights | None = None
    exact: bool = False  # whether to refuse rather than fall back on landmarks

    def __post_init__(self) -> None:
        for field in fields(self):
            name, value = field.name, getattr(self, field.name)
            if name in CHOICES and value not in (*get_args(CHOICES[name]), field.default):
                raise InputError(option(name) + f" must be one of {', '.join(get_args(CHOICES[name]))}, not {value!r}.")
        for name in ("sigma", "lambda1", "lambda2", "lambda3", "landmarks", "time_budget", "memory_limit"):
            value, may_be_zero = getattr(self, name), name in ("lambda1", "time_budget")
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
        return self.preset == "auto"

    @property
    def goal(self) -> Goal | None:
        """What the thresholds aim for. The paper has none: it takes the plain sign."""
        return self.optimize if self.tuned else None

    @property
    def method(self) -> Method:
        return Method(**{field.name: getattr(self, field.name) for field in fields(Method)})

    @property
    def wants_landmarks(self) -> bool:
        return self.solver == "landmarks" or self.landmarks is not None

    def penalties(self, ridge: float | None = None, rows: int = 0) -> Penalties:
        """The given penalties. The others are the paper's, or else follow from `ridge` and `rows`."""
        default = PAPER_PENALTIES[self.loss]
        if ridge is not None:
            default = Penalties(ridge / 2, ridge / 2, 50 * max(1, rows / 2000))
        lambda1 = default.lambda1 if self.lambda1 is None else self.lambda1
        return Penalties(float(lambda1), float(self.lambda2 or default.lambda2), float(self.lambda3 or default.lambda3))
