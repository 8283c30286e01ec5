"""The errors that users can cure themselves, and the wording that their messages share."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class InputError(ValueError):
    """Bad data or options. The message names the cause and the cure."""


class StoreError(InputError):
    """A model cannot be found, read or written."""


class RowError(InputError):
    """A row cannot be scored. `kind` is stable, and the message never repeats a value."""

    def __init__(self, kind: str, problem: str, row: int, feature: str | None = None) -> None:
        self.kind, self.row, self.feature = kind, row, feature
        super().__init__(f"row {row}{'' if feature is None else f', feature {quoted(feature)}'}: {problem}")


class CellError(InputError):
    """One cell of a file is at fault. `discreet` is the message without the cell's value."""

    def __init__(self, place: str, column: str, value: object, problem: str) -> None:
        self._parts = place, column, value, problem
        self.discreet = f"{place}, column {quoted(column)}: the value {problem}"
        super().__init__(f"{place}, column {quoted(column)}: {quoted(value)} {problem}")

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), self._parts  # so that it can travel back from a Dask worker


def quoted(text: object) -> str:
    """Users' text for a message: short, and with control characters escaped."""
    text = str(text)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(names: Sequence[str], most: int = 8) -> str:
    shown = ", ".join(quoted(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def suggestion(name: str, known: Iterable[str]) -> str:
    by_folded = {candidate.casefold(): candidate for candidate in known}
    nearest = get_close_matches(name[:100].casefold(), by_folded, n=1)
    return f" Did you mean {quoted(by_folded[nearest[0]])}?" if nearest else ""
