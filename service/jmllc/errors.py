"""The errors that users can cure themselves, and the wording that their messages share."""

import re
import shlex
from bisect import bisect
from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches
from functools import lru_cache

NEIGHBOURS = 25  # on each side of a misspelt name, in each order
_COMMAND = re.compile(r"^( +)jmllc train (.* --labels .*)$", re.MULTILINE)  # a line that suggests the labels
# Quoted text is the user's, and is matched only to be left alone.
_FLAG = re.compile(r"(?<!\w)'[^']*'(?!\w)|(?<![\w-])--(?P<flag>[a-z][a-z0-9-]*)(?: (?P<value>'[^']*'|\w[\w-]*))?")


class InputError(ValueError):
    """Bad data or options. The message names the cause and the cure."""


class StoreError(InputError):
    """A model cannot be found, read or written."""


class RetrainError(InputError):
    """The model is older than what was asked of it."""

    def __init__(self, ability: str) -> None:
        self.ability = ability
        super().__init__(f"This model was saved before models could {ability}. Retrain it with `jmllc train`.")

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), (self.ability,)


class RowError(InputError):
    """A row cannot be scored. `kind` is stable, and the message never repeats a value."""

    def __init__(self, kind: str, problem: str, row: int, feature: str | None = None) -> None:
        self.kind, self.problem, self.row, self.feature = kind, problem, row, feature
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


def as_keywords(message: str, choices: Collection[str] = ()) -> str:
    """A message for Python, where `--top-k 3` is `top_k=3`. A word after a flag is its value if it is in `choices`."""

    def keyword(match: re.Match[str]) -> str:
        if not match["flag"]:
            return match[0]
        name, value = match["flag"].replace("-", "_"), match["value"] or ""
        if value in choices:
            return f"`{name}={value!r}`"
        return f"`{name}={value}`" if value.isdigit() or value.startswith("'") else f"`{name}` {value}".rstrip()

    return _FLAG.sub(keyword, _COMMAND.sub(lambda line: f"{line[1]}labels={shlex.split(line[2])[-1]!r}", message))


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


def nearest(name: str, known: Iterable[str]) -> str | None:
    """A slip leaves the start or the end of a name as it was, so only names that sort near it are compared."""
    by_folded, forwards, backwards = _alphabetical(tuple(known))
    name = name[:100].casefold()
    near = {*_neighbours(forwards, name), *(other[::-1] for other in _neighbours(backwards, name[::-1]))}
    return next((by_folded[found] for found in get_close_matches(name, near, n=1)), None)


def suggestion(name: str, known: Iterable[str]) -> str:
    return f" Did you mean {quoted(found)}?" if (found := nearest(name, known)) else ""
