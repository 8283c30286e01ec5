"""What Typer does for flags, done for keywords: check them, and gather them into options."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from functools import wraps
from inspect import signature
from typing import Annotated, Any, Literal, ParamSpec, TypeVar, get_args, get_origin, get_type_hints

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, ValidationError

from jmllc.data.columns.selection import spec_of
from jmllc.errors import InputError, as_keywords
from jmllc.machine import byte_size
from jmllc.training.options import Progress
from jmllc.workflow.listener import Listener

P = ParamSpec("P")
T = TypeVar("T")


def _as_list_of_names(given: Any) -> Any:
    """A flag's spelling."""
    if given is None or isinstance(given, str | os.PathLike):
        return given and os.fspath(given)
    try:
        names = [str(name) for name in given]
    except TypeError:
        return str(given)  # a frame's columns may be numbered
    return spec_of(names)


Names = Annotated[Any, BeforeValidator(_as_list_of_names)]  # a list, or a text of comma-separated names and globs
Cell = Annotated[Any, BeforeValidator(lambda value: None if value is None else str(value))]
Address = Annotated[
    str | None, BeforeValidator(lambda given: os.fspath(given) if isinstance(given, os.PathLike) else given)
]
Size = Annotated[int | str, AfterValidator(byte_size)]
Delimiter = Annotated[str, Field(pattern=r'^[^"\r\n]$')]
Count = Annotated[int, Field(ge=0)]
Positive = Annotated[int, Field(ge=1)]
Share = Annotated[float, Field(ge=0, le=1)]


def _choices(hint: Any) -> list[str]:
    if get_origin(hint) is Literal:
        return [str(choice) for choice in get_args(hint)]
    return [choice for part in get_args(hint) for choice in _choices(part)]


def checked_keywords(function: Callable[..., Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Those that the function annotates, as its annotations convert them."""
    hints, checked = get_type_hints(function, include_extras=True), {}
    for name in given.keys() & hints.keys():
        try:
            checked[name] = TypeAdapter(hints[name]).validate_python(given[name])
        except ValidationError as error:
            raise InputError(f"`{name}`: {error.errors()[0]['msg'].removeprefix('Value error, ')}") from None
    return checked


def for_python(function: Callable[P, T]) -> Callable[P, T]:
    """Check the arguments against their annotations, and let errors name keywords where they would name flags."""

    @wraps(function)
    def checked(*arguments: P.args, **keywords: P.kwargs) -> T:
        hints = get_type_hints(function, include_extras=True)
        call = signature(function).bind(*arguments, **keywords)
        call.arguments.update(checked_keywords(function, call.arguments))
        try:
            return function(*call.args, **call.kwargs)
        except InputError as error:
            error.args = (as_keywords(str(error), [choice for hint in hints.values() for choice in _choices(hint)]),)
            raise

    return checked


def gathered(options: type[T], keywords: Mapping[str, Any], **more: Any) -> T:
    """A dataclass of options, from the keywords that have its fields' names."""
    names = [field.name for field in fields(options)]  # type: ignore[arg-type]
    return options(**{name: keywords[name] for name in names if name in keywords} | more)


class Verbose(Listener):
    """Each stage once, however often it reports its counts."""

    @contextmanager
    def progress(self) -> Iterator[Progress]:
        seen: set[str] = set()

        def report(stage: str) -> None:
            if (name := stage.partition(":")[0]) not in seen:
                seen.add(name)
                self.note(name)

        yield report

    def note(self, text: str) -> None:
        print(as_keywords(text), file=sys.stderr)


def listener_for(verbose: bool) -> Listener:
    return Verbose() if verbose else Listener()
