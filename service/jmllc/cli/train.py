"""jmllc train: its options. The job itself is in `job`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from jmllc.cli.flags import common
from jmllc.cli.flags.fitting import FittingFlags
from jmllc.cli.flags.reading import TrainingFileFlags

DECLINED = 3


def train(
    data: Annotated[Path | None, Argument(help="A file of tagged rows, or a folder of parts.")] = None,
    test: Annotated[Path | None, Option(help="Also measure the model on this file.")] = None,
    json: common.JsonOption = False,
    suspects: Annotated[Path | None, Option(help="Write the most contradicted training labels to this CSV.")] = None,
    store: common.StoreOption = common.DEFAULT_STORE,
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
    dask: common.DaskOption = None,
    *,
    reading: TrainingFileFlags,
    fitting: FittingFlags,
) -> None:
    """Fit a model to a file, store it as a new version, and say how good it is."""
    arguments = dict(locals())
    from jmllc.cli.job import Job

    if not Job(**arguments).run():
        raise Exit(DECLINED)
