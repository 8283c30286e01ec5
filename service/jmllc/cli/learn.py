"""jmllc learn"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit

from jmllc.cli.console import Printing
from jmllc.cli.models import is_promoted_on_request
from jmllc.cli.signals import exiting_on_sigterm
from jmllc.cli.train import DECLINED
from jmllc.store.options import DEFAULT_STORE, StoreOption, StoresOption
from jmllc.workflow.options import Pace, Training


def learn(
    data: Annotated[
        list[Path] | None, Argument(help="Files of tagged rows. By default the store's, if it has any.")
    ] = None,
    *,
    options: Training,
    pace: Pace,
    store: StoreOption = DEFAULT_STORE,
    stores: StoresOption = None,
) -> None:
    """Keep the store trained on the corrections in --feedback, and the queue in order.

    It takes and inherits options as `train` does, and stays running.
    With --once, it exits with 3 if it declines the model.
    With --stores it keeps them all, and {model} in the path of a file stands for each one's name.
    """
    from jmllc.workflow.loop.several import Trainers
    from jmllc.workflow.loop.trainer import Status, Trainer

    overruled = False

    def offer_promotion(status: Status) -> None:
        nonlocal overruled
        overruled = bool(status.declined_version and is_promoted_on_request(store, status.declined_version))

    with exiting_on_sigterm():
        if stores:
            outcome = Trainers(data or [], options, stores, pace, Printing()).run()
        else:
            outcome = Trainer(data or [], options, store, pace, Printing()).run(offer_promotion)
    if outcome == "declined" and not overruled:
        raise Exit(DECLINED)
