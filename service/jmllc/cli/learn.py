"""jmllc learn"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit

from jmllc.cli.console import Printing
from jmllc.cli.signals import exiting_on_sigterm
from jmllc.cli.train import DECLINED
from jmllc.store.options import DEFAULT_STORE, StoreOption, StoresOption
from jmllc.workflow.options import Pace, Training


def learn(
    data: Annotated[list[Path] | None, Argument(help="Files of tagged rows, if there are any.")] = None,
    *,
    options: Training,
    pace: Pace,
    store: StoreOption = DEFAULT_STORE,
    stores: StoresOption = None,
) -> None:
    """Keep the store trained on the corrections in --feedback, and the queue in order.

    It takes the options of `train`, and stays running. With --once, it exits with 3 if it declines the model.
    With --stores it keeps them all, and {model} in the path of a file stands for each one's name.
    """
    from jmllc.workflow.loop.several import Trainers
    from jmllc.workflow.loop.trainer import Trainer

    with exiting_on_sigterm():
        outcome = (Trainers if stores else Trainer)(data or [], options, stores or store, pace, Printing()).run()
    if outcome == "declined":
        raise Exit(DECLINED)
