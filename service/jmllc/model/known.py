"""What a caller says is already known of each row's labels: for each row, a mapping from names to true or false."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jmllc.core.targets import Targets
from jmllc.errors import InputError, suggestion
from jmllc.problems import quoted

Statements = Sequence[Mapping[str, Any] | None]


class KnownError(InputError):
    """`kind` is stable."""

    def __init__(self, kind: str, problem: str, row: int) -> None:
        self.kind, self.row = kind, row
        super().__init__(f"known, row {row}: {problem}")


def check_known(statements: Statements, places: Mapping[str, int]) -> None:
    for row, said in enumerate(statements):
        if said is not None and not isinstance(said, Mapping):
            raise KnownError("invalid_option", 'write an object such as {"billing": true, "crash": false}.', row)
        for name, value in (said or {}).items():
            if name not in places:
                problem = f"the model has no label {quoted(name)}.{suggestion(str(name), places)}"
                raise KnownError("unknown_label", problem, row)
            if value is not None and not isinstance(value, bool | np.bool_):
                raise KnownError("invalid_option", f"{quoted(name)} must be true or false.", row)


def known_targets(statements: Statements, places: Mapping[str, int]) -> Targets:
    """Of statements that have been checked."""
    positive, known = np.zeros((2, len(statements), len(places)), bool)
    for row, said in enumerate(statements):
        values = {places[name]: value for name, value in (said or {}).items() if value is not None}
        known[row, list(values)], positive[row, list(values)] = True, list(values.values())
    return Targets(positive, known)
