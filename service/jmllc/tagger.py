"""A model as Python users get it, and the keyword arguments of the Python functions."""

import dataclasses
import math
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, wraps
from inspect import cleandoc, signature
from typing import Annotated, Any, Concatenate, ParamSpec, Self, TypeVar

from pydantic import Field, TypeAdapter, ValidationError

from jmllc.commands import Listener, Prediction, Progress
from jmllc.errors import InputError, Message, ReadingWarning, WarningNote, option
from jmllc.model.predictor import Model
from jmllc.model.reading import Dialect
from jmllc.model.schema import Rows
from jmllc.old_pickles import upgraded_model
from jmllc.options import Command, Option, declared
from jmllc.store import versions
from jmllc.store.model_file import from_plain, to_plain

P = ParamSpec("P")
Call = TypeVar("Call", bound=Command)
Owner = TypeVar("Owner")
Result = TypeVar("Result")

Data = Annotated[Any, Option("A path, or a pandas, Polars or Arrow frame.")]


# Python's keywords, made from the options' declarations, and what a job says to a Python user.


@cache
def _validator(kind: Any, least: float | None, most: float | None) -> TypeAdapter[Any]:
    return TypeAdapter(Annotated[kind, Field(ge=least, le=most)])


def _checked(declaration: Option, value: Any) -> Any:
    try:
        if declaration.parse:
            return None if value is None else declaration.parse(value)
        return _validator(declaration.type, declaration.least, declaration.most).validate_python(value)
    except (ValueError, TypeError) as error:
        cause = error.errors()[0]["msg"] if isinstance(error, ValidationError) else str(error)
        raise InputError(option(declaration.name) + f": {cause}") from None


def _help(declaration: Option) -> str:
    choices = declaration.choices and f"One of {', '.join(map(repr, declaration.choices))}."
    parts = declaration.help, declaration.in_python, choices or ""
    return f"    {declaration.name}: {' '.join(filter(None, parts))}"


def _with_keywords(function: Callable[..., Any], group: Any) -> Callable[..., Any]:
    *leading, _ = signature(function).parameters.values()  # a method has `self`
    options = declared(group)
    own = signature(group).parameters.values()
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
    """Return a decorator that gives a function a dataclass's fields as its parameters, also for help and editors."""
    return lambda function: _with_keywords(function, group)


def method_takes(
    group: Callable[P, Call],
) -> Callable[[Callable[[Owner, Call], Result]], Callable[Concatenate[Owner, P], Result]]:
    """Return a decorator that does for a method what `takes` does for a function."""
    return lambda method: _with_keywords(method, group)


@dataclass(frozen=True, kw_only=True)
class Verbosity:
    """The option that only the Python functions have."""

    verbose: Annotated[bool, Option("Print the stages, notes and warnings to stderr.")] = False


class PythonListener(Listener):
    """Issues a job's warnings as Python warnings, unless the result holds them. A ReadingWarning is always issued."""

    def __init__(self, verbose: bool = False, result_has_warnings: bool = False) -> None:
        self.verbose, self.result_has_warnings = verbose, result_has_warnings

    @contextmanager
    def progress(self) -> Iterator[Progress]:
        """Give a function that notes each stage once, however often the stage reports its counts."""
        seen: set[str] = set()

        def report(stage: str) -> None:
            if (name := stage.partition(":")[0]) not in seen:
                seen.add(name)
                self.note(name)

        yield report

    def note(self, message: Message) -> None:
        if isinstance(message, WarningNote):
            warn_caller(message)
        elif self.verbose:
            print(message, file=sys.stderr)

    def warn(self, message: Message) -> None:
        if self.result_has_warnings and not isinstance(message, WarningNote):
            self.note(f"warning: {message}")
        else:
            warn_caller(message)


def warn_caller(message: Message) -> None:
    """Issue a Python warning that points at the user's own line."""
    level = 1
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("jmllc."):
        level += 1
        frame = frame.f_back
    warnings.warn(str(message), ReadingWarning if isinstance(message, WarningNote) else UserWarning, stacklevel=level)


# A model as Python users get it.


@dataclasses.dataclass(frozen=True)
class _Tag(Prediction):
    data: Data


class Tagger(Model):
    """A model that also reads frames as the command line reads files."""

    __module__ = "jmllc"  # the name that pickles hold
    __reduce__ = object.__reduce__

    def __getstate__(self) -> dict[str, Any]:
        return to_plain(self) | {"version": self.version}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(from_plain(upgraded_model(state), state["version"])))

    @classmethod
    def of(cls, model: Model) -> Self:
        """Return a model as a Tagger, which shares its arrays."""
        return cls(**{field.name: getattr(model, field.name) for field in dataclasses.fields(Model)})

    def rows(self, X: Any) -> Rows:
        """Convert an array, a list of records or a frame to typed rows. A frame is read as `tag` reads it."""
        if not hasattr(type(X), "columns"):
            return super().rows(X)
        from jmllc.data.later_data import ModelInput

        names = self.schema.names
        if hasattr(X, "iloc"):
            if list(X.columns) == list(range(len(names))) and set(names) != set(map(str, X.columns)):
                X = X.set_axis(names, axis=1)
            if self.schema.plain_numbers and X.columns.is_unique and set(X.columns).issuperset(names):
                numbers = X[names]
                if all(dtype.kind in "iuf" for dtype in numbers.dtypes):  # Arrow would take a step for each column.
                    return super().rows(numbers.to_numpy(float, na_value=math.nan))
        source = ModelInput.at(self, X, Dialect())
        return Rows.joined([*map(source.read, source.tables[0].chunks())] or [super().rows([])])

    @method_takes(_Tag)
    def tag(self, call: _Tag) -> Any:
        """Tag every row, as `jmllc predict` does.

        Returns a frame of the same kind as `data`, or of pandas for a path. It has the index of a pandas frame, and
        the columns of `predict`'s CSV, with `labels` and `accepted` as lists. With an `output`, the rows are written
        as they come, and it returns None. The keywords that describe labels are for `known` and `weak_labels`.
        """
        from jmllc import tagging

        if not call.output:
            return tagging.predict_frame(self, call.data, call, PythonListener())
        tagging.predict(self, call.data, call, PythonListener())
        return None


def load(path: str | os.PathLike[str] = "model_store", version: str | None = None) -> Tagger:
    """Load a stored model.

    Args:
        path: A store, a version's folder or a model.joblib.
        version: Of a store, such as "v3". By default its current one.
    """
    return Tagger.of(versions.load(path, version))


def model_at(given: object) -> Model:
    """Return the model that was given, or load it if a path was given."""
    if isinstance(given, str | os.PathLike):
        return load(given)
    if not isinstance(given, Model):
        raise InputError(
            f"a model comes from `train` or `load`, and this is a {type(given).__name__}. `save` stores an estimator."
        )
    return given
