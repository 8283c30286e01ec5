"""Python's keywords, made from the options' declarations, and what a job says to a Python user."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import wraps
from inspect import cleandoc, signature
from typing import Annotated, Any, Concatenate, ParamSpec, TypeVar

from pydantic import Field, TypeAdapter, ValidationError

from jmllc.errors import InputError, ReadingWarning
from jmllc.options import Command, Option, declared
from jmllc.problems import Doubt, Message, option
from jmllc.training.options import Progress
from jmllc.workflow.listener import Listener

P = ParamSpec("P")
Call = TypeVar("Call", bound=Command)
Owner = TypeVar("Owner")
Result = TypeVar("Result")


def _checked(declaration: Option, value: Any) -> Any:
    try:
        if declaration.parse:
            return None if value is None else declaration.parse(value)
        bounded: Any = Annotated[declaration.type, Field(ge=declaration.least, le=declaration.most)]
        return TypeAdapter(bounded).validate_python(value)
    except (ValueError, TypeError) as error:
        cause = error.errors()[0]["msg"] if isinstance(error, ValidationError) else str(error)
        raise InputError(option(declaration.name) + f": {cause}") from None


def _help(declaration: Option) -> str:
    choices = declaration.choices and f"One of {', '.join(map(repr, declaration.choices))}."
    parts = declaration.help, declaration.in_python, choices or ""
    return f"    {declaration.name}: {' '.join(filter(None, parts))}"


def _with_keywords(function: Callable[..., Any], group: Any) -> Callable[..., Any]:
    *leading, _ = signature(function).parameters.values()  # a method has `self`
    options, own = declared(group), signature(group).parameters.values()
    parameters = [*leading, *(parameter.replace(annotation=options[parameter.name].type) for parameter in own)]
    public = signature(function).replace(parameters=parameters)

    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        try:
            given = public.bind(*arguments, **keywords).arguments
        except TypeError as error:
            raise TypeError(f"{function.__name__}() {error}") from None
        first = [given.pop(parameter.name) for parameter in leading]
        return function(*first, group.of({name: _checked(options[name], value) for name, value in given.items()}))

    call.__signature__ = public  # type: ignore[attr-defined]
    call.__doc__ = "\n".join([cleandoc(function.__doc__ or ""), "", "Args:", *(_help(options[p.name]) for p in own)])
    return call


def takes(group: Callable[P, Call]) -> Callable[[Callable[[Call], Result]], Callable[P, Result]]:
    """The function's parameters become the dataclass's fields, for callers, `help()` and editors alike."""
    return lambda function: _with_keywords(function, group)


def method_takes(
    group: Callable[P, Call],
) -> Callable[[Callable[[Owner, Call], Result]], Callable[Concatenate[Owner, P], Result]]:
    return lambda method: _with_keywords(method, group)


@dataclass(frozen=True, kw_only=True)
class Verbosity:
    verbose: Annotated[bool, Option("Print the stages, notes and warnings to stderr.")] = False


class PythonListener(Listener):
    """A doubt about the reading is always issued as a warning. Other warnings are, unless the result holds them."""

    def __init__(self, verbose: bool = False, result_has_warnings: bool = False) -> None:
        self.verbose, self.result_has_warnings = verbose, result_has_warnings

    @contextmanager
    def progress(self) -> Iterator[Progress]:
        """Each stage once, however often it reports its counts."""
        seen: set[str] = set()

        def report(stage: str) -> None:
            if (name := stage.partition(":")[0]) not in seen:
                seen.add(name)
                self.note(name)

        yield report

    def note(self, message: Message) -> None:
        if isinstance(message, Doubt):
            warn_caller(message)
        elif self.verbose:
            print(message, file=sys.stderr)

    def warn(self, message: Message) -> None:
        if self.result_has_warnings and not isinstance(message, Doubt):
            self.note(f"warning: {message}")
        else:
            warn_caller(message)


def warn_caller(message: Message) -> None:
    """At the user's own line."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("jmllc."):
        level, frame = level + 1, frame.f_back
    warnings.warn(str(message), ReadingWarning if isinstance(message, Doubt) else UserWarning, stacklevel=level)
