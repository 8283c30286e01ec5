"""A caller's options for which labels are listed. They never change the vector."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Annotated, Any

from jmllc.errors import InputError
from jmllc.model.inputs.lists import names_in
from jmllc.model.promise import HIGHEST_TARGET, LOWEST_TARGET, Scope
from jmllc.options import Option
from jmllc.problems import option

OTHERS = "*"  # among thresholds by label
THRESHOLD_HELP = (
    "List labels with at least this probability. One for each label leaves the others as they were trained."
)
EXCLUDE_HELP = "Never list these labels."


class ByLabel(dict[str, float]):
    """Hashable, since requests with equal options are scored together. It is never changed."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


def _probability(given: Any) -> float:
    if isinstance(given, bool) or not isinstance(given, Real) or not 0 <= float(given) <= 1:
        raise ValueError("give a number from 0 to 1, or one for each of some labels.")
    return float(given)


def parsed_threshold(given: Any) -> float | ByLabel:
    """From a number, a mapping, or a text such as `0.5` or `billing=0.3,login=0.6`."""
    if isinstance(given, str):
        try:
            pairs = (item.rpartition("=") for item in names_in(given))
            given = (
                json.loads(given)
                if given.startswith("{")
                else {name.strip() or OTHERS: float(value) for name, _, value in pairs}
            )
        except ValueError:
            raise ValueError("give a number from 0 to 1, or LABEL=NUMBER for each of some labels.") from None
        given = given[OTHERS] if list(given) == [OTHERS] else given or None
    if isinstance(given, Mapping):
        return ByLabel({str(name): _probability(value) for name, value in given.items()})
    return _probability(given)


def parsed_names(given: str | Iterable[Any]) -> tuple[str, ...]:
    return tuple(names_in(given) if isinstance(given, str) else map(str, given))


@dataclass(frozen=True, kw_only=True)
class Choice:
    threshold: Annotated[
        float | Mapping[str, float] | None,
        Option(
            THRESHOLD_HELP + " As 0.5, or as billing=0.3,login=0.6.",
            parse=parsed_threshold,
            repeatable=True,
            metavar="PROBABILITY",
            in_python="It may be a dict.",
        ),
    ] = None
    top_k: Annotated[int | None, Option("Then list at most this many.", least=1)] = None
    min_labels: Annotated[int | None, Option("Then list at least this many.", least=0)] = None
    exclude: Annotated[
        Sequence[str] | None, Option(EXCLUDE_HELP, parse=parsed_names, repeatable=True, metavar="LABELS")
    ] = None
    precision: Annotated[
        float | None,
        Option("Say which labels are safe to apply at this precision.", least=LOWEST_TARGET, most=HIGHEST_TARGET),
    ] = None
    promise: Annotated[
        Scope | None,
        Option("Whether the precision holds for all tags overall, which is the default, or for each label."),
    ] = None

    def __post_init__(self) -> None:
        if self.promise == "overall" and self.precision is None:
            raise InputError(option("promise", "overall") + " needs a " + option("precision") + ".")
        if self.precision is not None and self.promise is None:
            object.__setattr__(self, "promise", "overall")


AS_TRAINED = Choice()
