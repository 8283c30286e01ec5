"""The flags that say how to fit a model."""

from typing import Annotated, Any

from typer import Option

from jmllc.cli.flags.common import byte_size
from jmllc.cli.flags.groups import Group
from jmllc.core.alternation import Loss
from jmllc.core.kernels import KernelName
from jmllc.model.blocks.numbers import Scale
from jmllc.model.blocks.sentences import Pooling
from jmllc.model.recipe import Goal, Preset, Solver
from jmllc.training.options import TrainOptions


def on_model(text: str, **settings: Any) -> Any:
    return Option(help=text, rich_help_panel="The model (a given value is fixed, and auto tunes the rest)", **settings)


def _fitting(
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
    pooling: Annotated[Pooling | None, on_model("How the encoder pools its tokens, if its files do not say.")] = None,
    encoder_prefix: Annotated[
        str | None, on_model("What the encoder wants before each text, if its files do not say.", metavar="TEXT")
    ] = None,
    time_budget: Annotated[float | None, on_model("Stop searching after this long.", metavar="SECONDS")] = None,
    memory_limit: Annotated[
        int | None, on_model("The memory that the job may use, such as 4GB.", parser=byte_size, metavar="SIZE")
    ] = None,
    seed: Annotated[int, on_model("The same seed gives the same model.")] = 0,
) -> TrainOptions:
    return TrainOptions(**locals(), exact=preset == "paper")


FittingFlags = Annotated[TrainOptions, Group(_fitting)]
