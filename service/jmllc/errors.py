"""The errors that users can cure themselves, and the wording that their messages share."""

from bisect import bisect
from collections.abc import Iterable, Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, Self

from jmllc.problems import Cure, Place, Problem, Text, quoted, use

NEIGHBOURS = 25  # on each side of a misspelt name, in each order


class InputError(ValueError):
    """Bad data or options. It takes what a `Problem` takes, and reads as Python's users need it."""

    may_pass = False  # whether the same job may succeed later, with nothing changed

    def __init__(self, cause: str | Text, *cures: Cure | str, **details: Any) -> None:
        self.problem = Problem(cause, *cures, **details)
        super().__init__(str(self.problem))

    def passing(self, may_pass: bool = True) -> Self:
        self.may_pass = may_pass
        return self

    def with_cures(self, *cures: Cure | str) -> "InputError":
        """For cures that are only worth working out once something has failed."""
        problem = self.problem
        return InputError(problem.cause, *cures, place=problem.place, cell=problem.cell, notes=problem.notes)

    def __reduce__(self) -> tuple[Any, ...]:
        """So that any subclass can travel back from a Dask worker, whatever its `__init__` takes."""
        return type(self).__new__, (type(self), *self.args), vars(self)


class StoreError(InputError):
    """A model cannot be found, read or written."""


class RetrainError(InputError):
    """The model is older than what was asked of it."""

    def __init__(self, ability: str) -> None:
        super().__init__(f"This model was saved before models could {ability}.", "retrain it with `jmllc train`")


class DeclinedError(InputError):
    """The new model was stored, but the gate did not make it the current one.

    Args:
        version: The name that it was stored under, which `load` takes.
        reason: What promoting it would have done.
    """

    def __init__(self, version: str, reason: str) -> None:
        self.version = version
        super().__init__(f"Did not promote {version}: {reason}.", use("to promote it all the same", force=True))


class UnknownLabelError(InputError):
    """A caller has named a label that the model lacks."""


class RowError(InputError):
    """A row cannot be scored. `kind` is stable, and the message never repeats a value."""

    def __init__(self, kind: str, cause: str, row: int, feature: str | None = None) -> None:
        self.kind, self.cause, self.row, self.feature = kind, cause, row, feature
        super().__init__(cause, place=Place(row=row, feature=feature))


class CellError(InputError):
    """One cell of a file is at fault."""

    def __init__(self, place: Place, column: str, cell: object, cause: str, *cures: Cure | str) -> None:
        super().__init__(cause, *cures, place=replace(place, column=column), cell=str(cell))


class NoTagsError(InputError):
    """No row seems to have a label."""


class UnnamedLabelsError(NoTagsError):
    """Nothing says which columns are the labels. Each cure names some that are likely."""


class ReadingWarning(UserWarning):
    """The data may have been misread: something was guessed or left out, or the result looks wrong.

    Args:
        message: The cause, and the keywords that would settle it.
    """

    def __init__(self, message: str) -> None:
        super().__init__(message)


def listed(names: Sequence[str], most: int = 8) -> str:
    shown = ", ".join(quoted(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


@lru_cache(maxsize=8)
def _alphabetical(known: tuple[str, ...]) -> tuple[dict[str, str], list[str], list[str]]:
    """The names by their folded forms, and those forms in order, read forwards and backwards."""
    by_folded = {name.casefold(): name for name in known}
    return by_folded, sorted(by_folded), sorted(folded[::-1] for folded in by_folded)


def _neighbours(ordered: list[str], name: str) -> list[str]:
    start = max(0, min(bisect(ordered, name) - NEIGHBOURS, len(ordered) - 2 * NEIGHBOURS))
    return ordered[start : start + 2 * NEIGHBOURS]


def having(count: int, noun: str) -> str:
    return f"1 {noun} has" if count == 1 else f"{count:,} {noun}s have"


def nearest(name: str, known: Iterable[str]) -> str | None:
    """A slip leaves the start or the end of a name as it was, so only names that sort near it are compared."""
    by_folded, forwards, backwards = _alphabetical(tuple(known))
    name = name[:100].casefold()
    near = {*_neighbours(forwards, name), *(other[::-1] for other in _neighbours(backwards, name[::-1]))}
    return next((by_folded[found] for found in get_close_matches(name, near, n=1)), None)


def suggestion(name: str, known: Iterable[str]) -> str:
    return f" Did you mean {quoted(found)}?" if (found := nearest(name, known)) else ""
