"""Declare an option once: as a dataclass field whose type is annotated with an `Option`.

    header_row: Annotated[int | None, Option("The line of the header.", least=1)] = None

The flag (`cli/console.py`), the keyword (`tagger.py`), the query option and its OpenAPI schema (`server/openapi.py`)
and the page's control all come from that line.
"""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from functools import cache, cached_property
from inspect import get_annotations
from typing import Any, Literal, Self, TypeVar, get_args, get_origin

T = TypeVar("T")


@dataclass(frozen=True)
class Control:
    """How the page offers a choice of how a file is read. Options that have one are also taken over HTTP."""

    title: str
    choices: Mapping[str, str] = field(default_factory=dict)  # the text for each value; without any, it is typed in
    only_for: Literal["text", "workbook"] | None = None


@dataclass(frozen=True, eq=False)
class Option:
    """The help, bounds and parser of one option, from which each interface makes its own form of it."""

    help: str
    _: KW_ONLY
    least: float | None = None
    most: float | None = None
    parse: Callable[[Any], Any] | None = None  # from what a user may give, to the value. It raises ValueError.
    repeatable: bool = False  # a comma-separated list, to which each use of the flag or query option adds

    flag_type: Any = None  # where a flag takes less than the keyword does
    metavar: str | None = None
    short: str | None = None
    negatable: bool = False  # whether there is a --no- flag too
    from_environment: bool = False  # whether JMLLC_NAME gives it
    in_python: str = ""  # more help, for the keyword
    query_name: str | None = None  # where HTTP has its own word
    control: Control | None = None

    # `declared` fills these in from a dataclass's field.
    name: str = ""
    type: Any = None
    default: Any = None
    heading: str | None = None

    @cached_property
    def kind(self) -> Any:
        """The option's type, without its None."""
        return get_args(self.type)[0] if type(None) in get_args(self.type) else self.type

    @cached_property
    def choices(self) -> tuple[Any, ...]:
        """The values that the option allows, or nothing if its type is not a Literal."""
        return get_args(self.kind) if get_origin(self.kind) is Literal else ()


def option_in(annotation: Any, name: str, default: Any) -> Option | None:
    """Return the Option in an annotation, completed with its name, type and default, or None if there is none."""
    found = next((note for note in getattr(annotation, "__metadata__", ()) if isinstance(note, Option)), None)
    return found and replace(found, name=name, type=annotation.__origin__, default=default)


def declared(group: type) -> dict[str, Option]:
    """Return the options of a dataclass and its bases. A class's `heading` is that of its own options in `--help`."""
    return dict(_declared(group))


@cache
def _declared(group: type) -> dict[str, Option]:
    options = {}
    for one in fields(group):
        if option := option_in(one.type, one.name, one.default):
            owner = next(base for base in group.__mro__ if one.name in get_annotations(base))
            options[one.name] = replace(option, heading=vars(owner).get("heading"))
    return options


@dataclass(frozen=True, kw_only=True)
class Overriding:
    """Options that outrank what a model remembers, even where they equal their defaults."""

    given: frozenset[str] = frozenset()

    def was_given(self, name: str) -> bool:
        """Return whether the user gave this option."""
        return name in self.given or getattr(self, name) != getattr(type(self), name)

    def or_else(self, remembered: Mapping[str, Any]) -> Self:
        """Return these options, with remembered values for those that the user did not give."""
        return replace(self, **{name: value for name, value in remembered.items() if not self.was_given(name)})


@dataclass(frozen=True)
class Command:
    """All the options of one command, which a subclass gathers by inheriting from their groups."""

    given: frozenset[str] = field(default=frozenset(), init=False)

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """Make the command from only the options that the user gave, and remember which those were."""
        command = cls(**given)
        object.__setattr__(command, "given", frozenset(name for name, value in given.items() if value is not None))
        return command

    def values(self) -> dict[str, Any]:
        """Return the options that were given, by name. `of` makes the command again from them."""
        options = declared(type(self))
        return {
            name: getattr(self, name)
            for name, one in options.items()
            if name in self.given or getattr(self, name) is not one.default
        }

    def part(self, group: type[T], **others: Any) -> T:
        """Return the options that belong to one group, as an object of that group's class."""
        values = {name: getattr(self, name) for name in declared(group).keys() & declared(type(self)).keys()}
        given = {"given": self.given.intersection(values)} if issubclass(group, Overriding) else {}
        return group(**values, **given, **others)


def spec_of(names: Iterable[str]) -> str:
    """Return the comma-separated text that names these columns in an option."""
    return ",".join(
        '"' + name.replace('"', '""') + '"' if "," in name or name.startswith('"') else name for name in names
    )


def joined_specs(*specs: str | None) -> str | None:
    """Return one option's text for all the columns that several name, or None if they name none."""
    return ",".join(filter(None, specs)) or None


def as_spec(given: Any) -> str:
    """Return a column option as text. Python may give a path, a list, or the numbers of a frame's columns."""
    if isinstance(given, os.PathLike):
        return str(os.fspath(given))
    return spec_of(map(str, given)) if isinstance(given, Iterable) and not isinstance(given, str) else str(given)
