"""Names that were probably meant to be one name."""

from collections import defaultdict
from collections.abc import Iterable

from jmllc.errors import listed
from jmllc.model.inputs.spelling import likeness
from jmllc.problems import Cure, Doubt, Message


def lookalike_warning(what: str, names: Iterable[str], *cures: Cure) -> list[Message]:
    """They are not merged unasked, since `US` and `us` can be two things."""
    spellings = defaultdict(list)
    for name in names:
        spellings[likeness(name)].append(name)
    twins = [name for alike in spellings.values() if len(alike) > 1 for name in alike]
    problem = f"These {what} differ only in letter case, spacing or a full stop, and are kept apart: {listed(twins)}."
    return [Doubt(problem, *cures)] if twins else []
