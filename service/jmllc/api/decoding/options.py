"""The options beside a request's rows, in its body or its query string."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

import orjson

from jmllc.api.responses import RefusalError
from jmllc.errors import quoted, suggestion


class Rule(NamedTuple):
    must_be: str
    allows: Callable[[Any], bool]
    per_row: bool = False  # a list with an entry for each row, which only a body can hold
    verbatim: bool = False  # in a query string it is text, even if it reads as JSON


Rules = dict[str, Rule]


def whole_number(least: int, most: float = 2**31) -> Rule:
    text = f"a whole number, {least} or more" if most == 2**31 else f"a whole number from {least} to {most}"
    return Rule(text, lambda value: type(value) in (int, float) and least <= value <= most and value == int(value))


def one_of(*texts: str) -> Rule:
    return Rule(" or ".join(map(repr, texts)), texts.__contains__, verbatim=True)


def checked_options(options: dict[str, Any], rules: Rules, place: str) -> dict[str, Any]:
    for name, value in options.items():
        if name not in rules:
            problem = f"There is no field {quoted(name)}.{suggestion(name, ['instances', *rules])}"
            raise RefusalError(422, "unknown_field", problem, [place, name[:200]])
        if rules[name].per_row and place != "body":
            raise RefusalError(422, "invalid_option", f"{name} goes in a JSON body, beside instances.", [place, name])
        if value is not None and not rules[name].allows(value):
            raise RefusalError(422, "invalid_option", f"{name} must be {rules[name].must_be}.", [place, name])
    return {name: value for name, value in options.items() if value is not None}


def query_options(query: bytes, rules: Rules) -> dict[str, Any]:
    options: dict[str, Any] = dict(parse_qsl(query.decode("latin-1"), keep_blank_values=True))
    for name, text in options.items():
        with suppress(orjson.JSONDecodeError):
            options[name] = text if name in rules and rules[name].verbatim else orjson.loads(text)
    return checked_options(options, rules, "query")
