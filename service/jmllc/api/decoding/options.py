"""Check a request's options against their declarations."""

from collections import defaultdict
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl

import orjson

from jmllc.api.options import CHOICE_OPTIONS, Options, PerRow
from jmllc.api.responses import RefusalError
from jmllc.errors import InputError, suggestion
from jmllc.model.choice import AS_TRAINED, Choice
from jmllc.options import Option
from jmllc.problems import quoted

LARGEST = 2**31


def _checked(option: Option, value: Any) -> Any:
    """Strictly, since JSON has types: "3" is no number. Raises ValueError, without the value."""
    if value == "":
        raise ValueError("give a value, or leave it out.")
    if option.parse:
        return option.parse(value)
    if option.kind in (int, float):
        least, most = option.least or 0, LARGEST if option.most is None else option.most
        if type(value) in (int, float) and least <= value <= most and value == option.kind(value):
            return option.kind(value)
        bounds = f", {least} or more" if option.most is None else f" from {least} to {most}"
        raise ValueError(f"give a {'whole ' if option.kind is int else ''}number{bounds}.")
    if option.kind is bool and type(value) is not bool:
        raise ValueError("give true or false.")
    if option.choices and value not in option.choices:
        raise ValueError(f"give {' or '.join(map(repr, option.choices))}.")
    return value


def _invalid(name: str, cause: str, place: str) -> RefusalError:
    return RefusalError(422, "invalid_option", f"{name}: {cause}", [place, name])


def checked_options(given: dict[str, Any], options: Options, place: str) -> dict[str, Any]:
    checked = {}
    for name, value in given.items():
        if name not in options:
            problem = f"There is no field {quoted(name)}.{suggestion(name, ['instances', *options])}"
            raise RefusalError(422, "unknown_field", problem, [place, name[:200]])
        if isinstance(options[name], PerRow) and place != "body":
            raise _invalid(name, "this goes in a JSON body, beside instances.", place)
        try:
            if value is not None:
                checked[name] = _checked(options[name], value)
        except ValueError as error:
            raise _invalid(name, str(error), place) from None
    return checked


def query_options(query: bytes, options: Options) -> dict[str, Any]:
    texts = defaultdict[str, dict[str, None]](dict)
    for name, text in parse_qsl(query.decode("latin-1"), keep_blank_values=True):
        texts[name][text] = None
    given: dict[str, Any] = {name: ",".join(some) for name, some in texts.items()}
    for name in (name for name in texts if name in options):
        option = options[name]
        if len(texts[name]) > 1 and not option.repeatable:
            raise _invalid(name, "it is given more than once, with different values.", "query")
        if option.kind not in (str, Any) and not option.choices:  # a text stays one, even if it reads as JSON
            with suppress(orjson.JSONDecodeError):
                given[name] = orjson.loads(given[name])
    return checked_options(given, options, "query")


def choice_of(options: dict[str, Any]) -> Choice:
    """Of options that have been checked."""
    try:
        return Choice(**{name: options[name] for name in CHOICE_OPTIONS & options.keys()}) if options else AS_TRAINED
    except InputError as error:
        raise RefusalError(422, "invalid_option", error.problem, ["body", "promise"]) from None
