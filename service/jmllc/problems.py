"""What is wrong or doubtful, as data: a place, a cause and its cures. Each front end puts that into its own words."""

import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

_TYPED_AS = {"\t": r"\t", "\n": r"\n"}


def quoted(text: object) -> str:
    """Users' text for a message: short, and with control characters escaped."""
    text = str(text)
    return repr(text if len(text) <= 60 else text[:57] + "...")


@dataclass(frozen=True)
class Place:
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
    return Text(((name, value),))


@dataclass(frozen=True)
class Cure:
    text: str  # when to use the options. Without any, what to do by hand.
    options: Mapping[str, Any] = field(default_factory=dict)  # a value of None is the user's to choose


def use(when: str = "", /, **options: Any) -> Cure:
    """As in `use("if cells are never quoted", no_quotes=True)`."""
    return Cure(when, options)


class Problem:
    """An error's content, a warning or a note. `cures` are alternatives, and a string is something to do by hand.

    `cell` is the value at fault, which is then the subject of the cause. `notes` are guesses that may have led here.
    """

    def __init__(
        self,
        cause: str | Text,
        *cures: Cure | str,
        place: Place = NOWHERE,
        cell: str | None = None,
        notes: Iterable["Message"] = (),
    ) -> None:
        self.cause, self.place, self.cell, self.notes = cause, place, cell, tuple(notes)
        self.cures = tuple(Cure(cure) if isinstance(cure, str) else cure for cure in cures)

    def __str__(self) -> str:
        return KEYWORDS.sentence(self)

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> Self:
        """The inverse of `Phrasing.plain`."""
        return cls(plain["cause"], *(Cure(**cure) for cure in plain["cures"]), place=Place(**plain["place"]))


class Doubt(Problem):
    """A file may have been misread: something was guessed or left out, or the result looks wrong."""


Message = str | Problem


def without_repeats(messages: Iterable[Message]) -> list[Message]:
    return list({str(message): message for message in messages}.values())


class Phrasing:
    """How a front end spells options. This one is Python's."""

    def spelt(self, name: str, value: Any) -> str:
        return f"`{name}`" if value is None else f"`{name}={value!r}`"

    def offered(self, cure: Cure) -> Cure | None:
        """The cure under this front end's names, or None if it lacks one of the options."""
        return cure

    def place(self, place: Place) -> Place:
        return place

    def cell(self, cell: str) -> str:
        return quoted(cell)

    def text(self, text: str | Text) -> str:
        parts = text.parts if isinstance(text, Text) else [text]
        return "".join(part if isinstance(part, str) else self.spelt(*part) for part in parts)

    def _cause(self, problem: Problem) -> str:
        return self.text(problem.cause if problem.cell is None else f"{self.cell(problem.cell)} " + problem.cause)

    def _cures(self, problem: Problem) -> list[Cure]:
        return list(filter(None, map(self.offered, problem.cures)))

    def _advice(self, cures: list[Cure]) -> str:
        advice = ""
        for before, cure in zip([None, *cures], cures, strict=False):
            continues = before and before.options and cure.options
            if before:
                advice += ", " if continues and cure is not cures[-1] else ", or " if before.text else " or "
            options = " and ".join(self.spelt(*pair) for pair in cure.options.items())
            advice += " ".join(filter(None, ["pass" if options and not continues else "", options, cure.text]))
        return advice and f" {advice[0].upper()}{advice[1:]}."

    def sentence(self, message: Message) -> str:
        if isinstance(message, str):
            return message
        place = str(self.place(message.place))
        own = (place and f"{place}: ") + self._cause(message) + self._advice(self._cures(message))
        return "\n".join([own, *map(self.sentence, message.notes)])

    def sentences(self, messages: Iterable[Message]) -> list[str]:
        return list(map(self.sentence, messages))

    def plain(self, message: Message) -> dict[str, Any]:
        """For JSON."""
        problem = Problem(message) if isinstance(message, str) else message
        return {
            "place": {name: part for name, part in vars(self.place(problem.place)).items() if part is not None},
            "cause": self._cause(problem),
            "cures": [{"text": cure.text, "options": dict(cure.options)} for cure in self._cures(problem)],
            **({"notes": list(map(self.plain, problem.notes))} if problem.notes else {}),
        }


class _Flags(Phrasing):
    def spelt(self, name: str, value: Any) -> str:
        flag = f"--{name.replace('_', '-')}"
        return flag if value is None or value is True else f"{flag} {shlex.quote(_TYPED_AS.get(value, str(value)))}"


KEYWORDS = Phrasing()
FLAGS = _Flags()  # also for cards, and for the other objects that `--json` prints
