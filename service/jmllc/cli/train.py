"""jmllc train: its flags, and what it prints."""

import os
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from jmllc.cli.console import notice, progress, say, say_json, warn
from jmllc.cli.flags import common
from jmllc.cli.flags.fitting import FittingFlags
from jmllc.cli.flags.reading import TrainingFileFlags
from jmllc.cli.reports import show_card, show_columns
from jmllc.model.inputs.schema import Schema
from jmllc.training.options import Progress
from jmllc.workflow.listener import Listener

if TYPE_CHECKING:
    from jmllc.workflow.train import Job

DECLINED = 3


def train(
    data: Annotated[list[Path] | None, Argument(help="Files of tagged rows, or folders of parts.")] = None,
    test: Annotated[Path | None, Option(help="Also measure the model on this file.")] = None,
    json: common.JsonOption = False,
    suspects: Annotated[Path | None, Option(help="Write the most contradicted training labels to this CSV.")] = None,
    label_descriptions: Annotated[
        Path | None, Option(help="A CSV of label,description, to learn from. It may add labels.", metavar="FILE")
    ] = None,
    feedback: Annotated[
        str | None, common.feedback_option("Apply the corrections in this SQLite file or postgresql:// URL.")
    ] = None,
    hierarchy: Annotated[
        Path | None,
        Option(metavar="FILE", help="A CSV of child,parent, Mulan's nested XML, or `auto` for what the rows obey."),
    ] = None,
    exclusive: Annotated[
        list[str] | None,
        Option(metavar="a,b,c", help="Labels of which a row has at most one, or `auto`. Repeat it for more groups."),
    ] = None,
    store: common.StoreOption = common.DEFAULT_STORE,
    no_promote: Annotated[bool, Option("--no-promote", help="Store the model without making it current.")] = False,
    promote_if_better: Annotated[
        bool, Option("--promote-if-better", help="Promote only what beats the current model on --test; else exit 3.")
    ] = False,
    skip_unchanged: Annotated[
        bool, Option("--skip-unchanged", help="Do nothing if a stored version has the same data and options.")
    ] = False,
    reuse_settings: Annotated[
        bool, Option("--reuse-settings", help="Fit with the current model's settings, without a search.")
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
    arguments: dict[str, Any] = dict(locals()) | {"data": data or []}
    del arguments["json"]
    if fitting.memory_limit:  # Arrow's own allocator keeps tens of megabytes that it has freed
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    from jmllc.workflow.train import Job

    run_job(Job(**arguments), json)


class Printing(Listener):
    def __init__(self, json: bool) -> None:
        self.json = json

    def progress(self) -> AbstractContextManager[Progress]:
        return progress()

    def note(self, text: str) -> None:
        notice(text)

    def columns(self, schema: Schema) -> None:
        if not self.json:
            show_columns(schema)
            say()


def run_job(job: "Job", json: bool = False) -> None:
    from jmllc.workflow.train import Skipped

    outcome = job.run(Printing(json))
    if isinstance(outcome, Skipped):
        notice(f"Nothing to do: {outcome.reason}")
        if json:
            say_json({"model_version": outcome.version, "skipped": True, "promoted": False})
        return
    version, card = outcome.model.version, outcome.model.card
    if not json:
        show_card(version, card)
    for warning in (*card["warnings"], *outcome.warnings):
        warn(warning)
    if outcome.declined:
        notice(f"Did not promote {version}: {outcome.declined}.")
    elif outcome.ruling:
        notice(f"Promoted {version}: {outcome.ruling.reason}.")
    if json:
        gated = {"declined": outcome.declined, "comparison": outcome.ruling and outcome.ruling.comparison}
        say_json({"model_version": version, "promoted": outcome.promoted, **gated, **card})
    elif outcome.promoted:
        say(f"\nStored {version} in {job.store} as the current model.")
    else:
        say(f"\nStored {version} in {job.store}. `jmllc models promote {version}` makes it current.")
    if outcome.declined:
        raise Exit(DECLINED)
