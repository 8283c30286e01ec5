"""Problems and warnings as data, and the errors that users can put right themselves."""

import shlex
from bisect import bisect
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, Self

_TYPED_AS = {"\t": r"\t", "\n": r"\n"}

NEIGHBOURS = 25  # on each side of a misspelt name, in each order


# A problem is a place, a cause and some hints. Each front end puts it into its own words.


def quoted(text: object) -> str:
    """Quote a user's text for a message, cut to 60 characters and with control characters escaped."""
    text = str(text)
    return repr(text if len(text) <= 60 else text[:57] + "...")


@dataclass(frozen=True)
class Place:
    """Where in a file or a request a problem lies. Any part may be absent."""

    file: str | None = None
    line: int | None = None
    row: int | None = None  # where there are no lines
    column: str | None = None
    feature: str | None = None  # in a request, which has no columns

    def __str__(self) -> str:
        numbers = [f"{unit} {at}" for unit, at in (("line", self.line), ("row", self.row)) if at is not None]
        names = (("column", self.column), ("feature", self.feature))
        named = [f"{kind} {quoted(name)}" for kind, name in names if name is not None]
        return ", ".join([*filter(None, [self.file]), *numbers, *named])


NOWHERE = Place()


@dataclass(frozen=True)
class Text:
    """A sentence that names options: strings, and pairs of an option and its value. It is built with `+`."""

    parts: tuple[str | tuple[str, Any], ...]

    def __add__(self, other: "str | Text") -> "Text":
        return Text(self.parts + (other.parts if isinstance(other, Text) else (other,)))

    def __radd__(self, other: str) -> "Text":
        return Text((other, *self.parts))


def option(name: str, value: Any = None) -> Text:
    """Return a mention of an option, and perhaps of its value, that each front end spells in its own way."""
    return Text(((name, value),))


@dataclass(frozen=True)
class Hint:
    """One way to fix a problem: options to pass, or something to do by hand."""

    text: str  # when to use the options. Without any, what to do by hand.
    options: Mapping[str, Any] = field(default_factory=dict)  # a value of None is the user's to choose


def use(when: str = "", /, **options: Any) -> Hint:
    """Return a hint to pass some options, as in `use("if cells are never quoted", no_quotes=True)`."""
    return Hint(when, options)


class Problem:
    """An error's content, a warning or a note. `hints` are alternatives, and a string is something to do by hand.

    `cell` is the value at fault, which is then the subject of the cause. `notes` are guesses that may have led here.
    """

    def __init__(
        self,
        cause: str | Text,
        *hints: Hint | str,
        place: Place = NOWHERE,
        cell: str | None = None,
        notes: Iterable["Message"] = (),
    ) -> None:
        self.cause, self.place, self.cell = cause, place, cell
        self.notes = tuple(notes)
        self.hints = tuple(Hint(hint) if isinstance(hint, str) else hint for hint in hints)

    def __str__(self) -> str:
        return KEYWORDS.sentence(self)

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> Self:
        """Rebuild a problem, without its notes, from what `Phrasing.plain` returned."""
        return cls(plain["cause"], *(Hint(**hint) for hint in plain["cures"]), place=Place(**plain["place"]))


class WarningNote(Problem):
    """A file may have been misread: something was guessed or left out, or the result looks wrong."""


Message = str | Problem


def without_repeats(messages: Iterable[Message]) -> list[Message]:
    """Return the messages in order, with one of each wording."""
    return list({str(message): message for message in messages}.values())


class Phrasing:
    """Puts problems into words. This class spells options as Python keywords, and other front ends override it."""

    def spelt(self, name: str, value: Any) -> str:
        """Return an option, with its value unless that is None, as a user of this front end would write it."""
        return f"`{name}`" if value is None else f"`{name}={value!r}`"

    def offered(self, hint: Hint) -> Hint | None:
        """Return the hint under this front end's names, or None if the front end lacks one of its options."""
        return hint

    def place(self, place: Place) -> Place:
        """Return a place as this front end shows it."""
        return place

    def cell(self, cell: str) -> str:
        """Return the words that stand for the value at fault."""
        return quoted(cell)

    def text(self, text: str | Text) -> str:
        """Return a text as a string, with its options spelt out."""
        parts = text.parts if isinstance(text, Text) else [text]
        return "".join(part if isinstance(part, str) else self.spelt(*part) for part in parts)

    def _cause(self, problem: Problem) -> str:
        return self.text(problem.cause if problem.cell is None else f"{self.cell(problem.cell)} " + problem.cause)

    def _hints(self, problem: Problem) -> list[Hint]:
        return list(filter(None, map(self.offered, problem.hints)))

    def _advice(self, hints: list[Hint]) -> str:
        """Join alternative hints into one sentence that starts with a space, or return "" if there are none."""
        advice = ""
        for before, hint in zip([None, *hints], hints, strict=False):
            continues = before and before.options and hint.options
            if continues and hint is not hints[-1]:
                advice += ", "
            elif before:
                advice += ", or " if before.text else " or "
            options = " and ".join(self.spelt(*pair) for pair in hint.options.items())
            verb = "pass" if options and not continues else ""
            advice += " ".join(filter(None, [verb, options, hint.text]))
        return f" {advice[0].upper()}{advice[1:]}." if advice else ""

    def sentence(self, message: Message) -> str:
        """Return a message in words: its place, its cause and its hints, and then a line for each note."""
        if isinstance(message, str):
            return message
        place = str(self.place(message.place))
        prefix = f"{place}: " if place else ""
        own = prefix + self._cause(message) + self._advice(self._hints(message))
        return "\n".join([own, *map(self.sentence, message.notes)])

    def sentences(self, messages: Iterable[Message]) -> list[str]:
        """Return each of the messages in words."""
        return list(map(self.sentence, messages))

    def plain(self, message: Message) -> dict[str, Any]:
        """Return a message as a dict for JSON, with its hints under the key `cures`."""
        problem = Problem(message) if isinstance(message, str) else message
        return {
            "place": {name: part for name, part in vars(self.place(problem.place)).items() if part is not None},
            "cause": self._cause(problem),
            "cures": [{"text": hint.text, "options": dict(hint.options)} for hint in self._hints(problem)],
            **({"notes": list(map(self.plain, problem.notes))} if problem.notes else {}),
        }


class _Flags(Phrasing):
    """Spells options as command-line flags."""

    def spelt(self, name: str, value: Any) -> str:
        flag = f"--{name.replace('_', '-')}"
        return flag if value is None or value is True else f"{flag} {shlex.quote(_TYPED_AS.get(value, str(value)))}"


KEYWORDS = Phrasing()
FLAGS = _Flags()  # also for cards, and for the other objects that `--json` prints


# The errors that users can put right themselves.


class InputError(ValueError):
    """Raised for bad data or options. It takes the arguments of `Problem`, and its text is worded for Python."""

    may_pass = False  # whether the same job may succeed later, with nothing changed

    def __init__(self, cause: str | Text, *hints: Hint | str, **details: Any) -> None:
        self.problem = Problem(cause, *hints, **details)
        super().__init__(str(self.problem))

    def passing(self, may_pass: bool = True) -> Self:
        """Record whether the cause is temporary, so that a retry may succeed, and return this error."""
        self.may_pass = may_pass
        return self

    def with_hints(self, *hints: Hint | str) -> "InputError":
        """Return a plain InputError with other hints, for those that are worth working out only after a failure."""
        problem = self.problem
        return InputError(problem.cause, *hints, place=problem.place, cell=problem.cell, notes=problem.notes)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle without calling `__init__`, so that any subclass can travel back from a Dask worker."""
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

    def __init__(self, place: Place, column: str, cell: object, cause: str, *hints: Hint | str) -> None:
        super().__init__(cause, *hints, place=replace(place, column=column), cell=str(cell))


class NoTagsError(InputError):
    """No row seems to have a label."""


class UnnamedLabelsError(NoTagsError):
    """Nothing says which columns are the labels. Each hint names some that are likely."""


class ReadingWarning(UserWarning):
    """The data may have been misread: something was guessed or left out, or the result looks wrong.

    Args:
        message: The cause, and the keywords that would resolve it.
    """

    def __init__(self, message: str) -> None:
        super().__init__(message)


# Wording that messages share.


def listed(names: Sequence[str], most: int = 8) -> str:
    """Return the first `most` names, quoted and joined by commas, and a count of the rest."""
    shown = ", ".join(quoted(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def having(count: int, noun: str) -> str:
    """Return the start of a sentence, such as "1 row has" or "2 rows have"."""
    return f"1 {noun} has" if count == 1 else f"{count:,} {noun}s have"


@lru_cache(maxsize=8)
def _alphabetical(known: tuple[str, ...]) -> tuple[dict[str, str], list[str], list[str]]:
    """Return the names by their case-folded forms, those forms sorted, and their reversals sorted."""
    by_folded = {name.casefold(): name for name in known}
    return by_folded, sorted(by_folded), sorted(folded[::-1] for folded in by_folded)


def _neighbours(ordered: list[str], name: str) -> list[str]:
    start = max(0, min(bisect(ordered, name) - NEIGHBOURS, len(ordered) - 2 * NEIGHBOURS))
    return ordered[start : start + 2 * NEIGHBOURS]


def nearest(name: str, known: Iterable[str]) -> str | None:
    """Return the known name that is most like a misspelt one, or None if none is close.

    A typo leaves the start or the end of a name as it was, so only names that sort near it are compared.
    """
    by_folded, forwards, backwards = _alphabetical(tuple(known))
    name = name[:100].casefold()
    near = {*_neighbours(forwards, name), *(other[::-1] for other in _neighbours(backwards, name[::-1]))}
    return next((by_folded[found] for found in get_close_matches(name, near, n=1)), None)


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return " Did you mean ...?" with the nearest known name, or "" if none is close."""
    found = nearest(name, known)
    return f" Did you mean {quoted(found)}?" if found else ""
