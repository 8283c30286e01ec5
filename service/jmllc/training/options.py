"""What the user asked of a training job. None leaves a value to the preset."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Final, Literal, get_args

from jmllc.core.alternation import PAPER_PENALTIES, Loss, Penalties
from jmllc.core.kernels import KernelName
from jmllc.errors import InputError
from jmllc.model.blocks.numbers import Scale
from jmllc.model.blocks.sentences import Pooling
from jmllc.model.recipe import ColumnWeights, Goal, Method, Preset, Solver

Progress = Callable[[str], None]

FOUND: Final = "auto"  # for rules: those that the training rows obey
CHOICES = {"preset": Preset, "loss": Loss, "kernel": KernelName, "scale": Scale, "solver": Solver, "optimize": Goal}


def silent(stage: str) -> None:
    pass


@dataclass(frozen=True)
class TrainOptions:
    preset: Preset = "auto"
    loss: Loss = "squared"
    kernel: KernelName | None = None
    scale: Scale | None = None
    sigma: float | None = None
    lambda1: float | None = None
    lambda2: float | None = None
    lambda3: float | None = None
    solver: Solver = "auto"
    landmarks: int | None = None
    optimize: Goal = "micro-f1"
    seed: int = 0
    time_budget: float | None = None  # seconds
    memory_limit: int | None = None  # bytes
    encoder: str | None = None
    pooling: Pooling | None = None
    encoder_prefix: str | None = None
    label_descriptions: dict[str, str] | None = None
    child_parents: dict[str, list[str]] | Literal["auto"] | None = None
    exclusive_groups: list[list[str]] | Literal["auto"] | None = None  # of names and globs
    column_weights: ColumnWeights | None = None
    exact: bool = False  # whether to refuse rather than fall back on landmarks

    def __post_init__(self) -> None:
        for field in fields(self):
            name, value = field.name, getattr(self, field.name)
            if name in CHOICES and value not in (*get_args(CHOICES[name]), field.default):
                raise InputError(f"{name} must be one of {', '.join(get_args(CHOICES[name]))}, not {value!r}.")
        for name in ("sigma", "lambda1", "lambda2", "lambda3", "landmarks", "time_budget", "memory_limit"):
            value, may_be_zero = getattr(self, name), name in ("lambda1", "time_budget")
            if value is not None and not (1e-100 < value < 1e100 or (value == 0 and may_be_zero)):
                bound = "0 or more" if may_be_zero else "above 0"
                raise InputError(f"{name} must be a finite number, {bound}, not {value!r}.")
        if not 0 <= self.seed < 2**63:
            raise InputError("the seed must be 0 or more, and below 2⁶³.")
        if not self.encoder and (self.pooling or self.encoder_prefix is not None):
            raise InputError("--pooling and --encoder-prefix need an --encoder.")
        if self.label_descriptions and not self.tuned:
            raise InputError("--label-descriptions are weighed by the search, which --preset paper leaves out.")
        if self.landmarks and self.solver not in ("auto", "landmarks"):
            raise InputError(f"a number of landmarks makes no sense with the {self.solver} solver.")
        if self.solver == "krylov" and self.loss == "logistic":
            raise InputError("the Krylov solver is for squared loss. With logistic loss, use eigen or landmarks.")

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
