"""The flags that say which labels to list."""

from typing import Annotated

from typer import Option

from jmllc.cli.flags.groups import Group
from jmllc.model.decisions import Choice
from jmllc.model.promise import HIGHEST_TARGET, LOWEST_TARGET


def _choice(
    threshold: Annotated[float | None, Option(min=0, max=1, help="List labels with at least this probability.")] = None,
    top_k: Annotated[int | None, Option(min=1, help="Then list at most this many.")] = None,
    min_labels: Annotated[int | None, Option(min=0, help="Then list at least this many.")] = None,
    precision: Annotated[
        float | None,
        Option(min=LOWEST_TARGET, max=HIGHEST_TARGET, help="Say which labels are safe to apply at this precision."),
    ] = None,
) -> Choice:
    return Choice(**locals())


ChoiceFlags = Annotated[Choice, Group(_choice)]
