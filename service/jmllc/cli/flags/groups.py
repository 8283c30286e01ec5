"""Groups of flags, which Typer lacks.

A group is a function whose parameters are flags. A command that takes `Annotated[Dialect, Group(dialect)]` gets all
of `dialect`'s flags, and is called with what `dialect` makes of them. Groups may hold groups.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Any


@dataclass(frozen=True)
class Group:
    build: Callable[..., Any]


def _group_of(parameter: Parameter) -> Group | None:
    return next((note for note in getattr(parameter.annotation, "__metadata__", ()) if isinstance(note, Group)), None)


def _flags(function: Callable[..., Any]) -> list[Parameter]:
    flags = []
    for parameter in signature(function).parameters.values():
        group = _group_of(parameter)
        flags += _flags(group.build) if group else [parameter.replace(kind=Parameter.KEYWORD_ONLY)]
    return flags


def _call(function: Callable[..., Any], values: dict[str, Any]) -> Any:
    arguments = {}
    for name, parameter in signature(function).parameters.items():
        group = _group_of(parameter)
        arguments[name] = _call(group.build, values) if group else values[name]
    return function(**arguments)


def expanded(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer must see it, with each group's flags in the group's place."""

    @wraps(command)
    def run(**values: Any) -> None:
        _call(command, values)

    run.__signature__ = Signature(_flags(command))  # type: ignore[attr-defined]
    run.__annotations__ = {flag.name: flag.annotation for flag in _flags(command)}
    return run
