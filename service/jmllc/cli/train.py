"""jmllc train: its flags, and what it prints."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit

from jmllc.cli.console import Printing, notice, say, say_json, warn
from jmllc.cli.flags import JsonOption
from jmllc.cli.models import is_promoted_on_request
from jmllc.cli.reports import show_columns
from jmllc.cli.summary import show_next_step, show_summary
from jmllc.errors import InputError, UnnamedLabelsError
from jmllc.feedback.corrections import UnavailableError
from jmllc.feedback.pairing import MismatchError
from jmllc.model.inputs.schema import Schema
from jmllc.options import Option
from jmllc.problems import FLAGS, Message, Problem
from jmllc.store.options import DEFAULT_STORE, StoreOption
from jmllc.store.versions import Store
from jmllc.workflow.options import OrSample, Training

DECLINED = 3


def train(
    data: Annotated[
        list[Path] | None, Argument(help="Files of tagged rows, or folders of parts. By default the store's.")
    ] = None,
    *,
    options: Training,
    json: JsonOption = False,
    store: StoreOption = DEFAULT_STORE,
    or_sample: OrSample = False,
    may_decline: Annotated[bool, Option("Exit with 0 even if the model is declined, or the database is away.")] = False,
) -> None:
    """Fit a model to a file, store it as a new version, and say how good it is.

    What is not given is inherited from the store's current model. It exits with 3 if the gate declines the new one.
    """
    if options.memory_limit:  # Arrow's own allocator keeps tens of megabytes that it has freed
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    from jmllc.workflow.train import Job, Skipped

    try:
        outcome = Job(data or [], options, store, or_sample).run(ShowingColumns(json))
    except UnnamedLabelsError as error:
        raise _with_commands(error.problem, data or []) from None
    except (UnavailableError, MismatchError) as error:
        if not (may_decline and Store(store).current()):
            raise
        outcome = Skipped(Store(store).current(), f"the current model stays: {FLAGS.sentence(error.problem)}")
    if isinstance(outcome, Skipped):
        notice(f"Nothing to do: {outcome.reason}")
        if json:
            say_json({"model_version": outcome.version, "skipped": True, "promoted": outcome.promoted})
        return
    version, card, gate = outcome.model.version, outcome.model.card, outcome.gate
    if not json:
        show_summary(version, card)
    for warning in (*card["warnings"], *outcome.warnings):
        warn(warning)
    if gate:
        notice(f"{'Promoted' if gate.passed else 'Did not promote'} {version}: {gate.reason}.")
    may_ask = outcome.declined and not (json or may_decline or options.promote_if_better)
    promoted = outcome.promoted or bool(may_ask and is_promoted_on_request(store, version))
    if json:
        gated = {"declined": outcome.declined, "comparison": gate and gate.comparison}
        say_json({"model_version": version, "promoted": promoted, **gated, **card})
    else:
        show_next_step(version, card, store, promoted, is_declined=bool(outcome.declined))
    if outcome.declined and not promoted and not may_decline:
        raise Exit(DECLINED)


@dataclass
class ShowingColumns(Printing):
    json: bool

    def columns(self, schema: Schema) -> None:
        if not self.json:
            show_columns(schema, most=8)
            say()

    def warn(self, message: Message) -> None:
        """The card has it, and is printed first."""


def _with_commands(problem: Problem, data: list[Path]) -> InputError:
    """Each likely cure as a whole command, ready to paste."""
    start = shlex.join(["jmllc", "train", *map(str, data)])
    commands = "".join(f"\n  {start} {FLAGS.spelt('labels', cure.options['labels'])}" for cure in problem.cures)
    return InputError(problem.cause + f" Try:{commands}", place=problem.place, notes=problem.notes)
