"""What a caller says is already known of each row's labels: for each row, a mapping from names to true or false."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jmllc.core.targets import Targets
from jmllc.errors import InputError, UnknownLabelError
from jmllc.model.predictor import Predictor
from jmllc.problems import quoted

Statements = Sequence[Mapping[str, Any] | None]


class KnownError(InputError):
    """`kind` is stable."""

    def __init__(self, kind: str, problem: str, row: int) -> None:
        self.kind, self.row = kind, row
        super().__init__(f"known, row {row}: {problem}")


def check_known(statements: Statements, model: Predictor) -> None:
    for row, said in enumerate(statements):
        if said is not None and not isinstance(said, Mapping):
            raise KnownError("invalid_option", 'write an object such as {"billing": true, "crash": false}.', row)
        for name, value in (said or {}).items():
            try:
                model.places_of(name)
            except UnknownLabelError as error:
                raise KnownError("unknown_label", str(error), row) from None
            if value is not None and not isinstance(value, bool | np.bool_):
                raise KnownError("invalid_option", f"{quoted(name)} must be true or false.", row)


def known_targets(statements: Statements, model: Predictor) -> Targets:
    """Of statements that have been checked."""
    places, catalogue = model.label_places, model.catalogue
    positive, known = np.zeros((2, len(statements), len(places)), bool)
    for row, said in enumerate(statements):
        truths = catalogue.truths(said) if said and catalogue.successors else said or {}
        values = {places[name]: value for name, value in truths.items() if value is not None and name in places}
        known[row, list(values)], positive[row, list(values)] = True, list(values.values())
    return Targets(positive, known)
