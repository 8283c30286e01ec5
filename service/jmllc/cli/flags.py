"""Typer's flags, made from the options' declarations.

A command's parameter may be one declared option, or a dataclass of them, for which it gets all their flags.
"""

from collections.abc import Callable
from dataclasses import is_dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Annotated, Any

import typer

from jmllc.options import Command, Option, declared, option_in
from jmllc.problems import FLAGS

JsonOption = Annotated[bool, Option("Print one JSON object.")]


def _parsed(parse: Callable[[Any], Any], text: str) -> Any:
    """Typer would replace the message of a ValueError with the value."""
    try:
        return parse(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def _added_up(option: Option, texts: list[str]) -> Any:
    try:
        return (option.parse or str)(",".join(texts))
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint=repr(FLAGS.spelt(option.name, None))) from None


def _flag(option: Option) -> Parameter:
    name, parse = FLAGS.spelt(option.name, None), None if option.repeatable else option.parse
    flag = typer.Option(
        f"{name}/--no-{name[2:]}" if option.negatable else name,
        *filter(None, [option.short]),
        help=option.help,
        rich_help_panel=option.heading,
        min=option.least,
        max=option.most,
        parser=parse and (lambda text: _parsed(parse, text)),  # older Typers want a __name__, which a partial lacks
        metavar=option.metavar or ("TEXT" if parse else None),
        envvar=f"JMLLC_{option.name.upper()}" if option.from_environment else None,
    )
    kind = list[str] | None if option.repeatable else option.flag_type or (str if parse else option.type)
    return Parameter(option.name, Parameter.KEYWORD_ONLY, default=option.default, annotation=Annotated[kind, flag])


def _flags(parameter: Parameter) -> list[Parameter]:
    group = parameter.annotation
    if is_dataclass(parameter.annotation):
        return list(map(_flag, declared(group).values()))
    option = option_in(parameter.annotation, parameter.name, parameter.default)
    return [_flag(option) if option else parameter.replace(kind=Parameter.KEYWORD_ONLY)]


def _argument(parameter: Parameter, context: typer.Context, values: dict[str, Any]) -> Any:
    group = parameter.annotation
    if not is_dataclass(parameter.annotation):
        return values[parameter.name]
    given = {
        name: _added_up(option, values[name]) if option.repeatable else values[name]
        for name, option in declared(group).items()
        if (source := context.get_parameter_source(name)) and source.name != "DEFAULT"
    }
    return group.of(given) if issubclass(group, Command) else group(**given)


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer must see it."""
    parameters = signature(command).parameters.values()
    flags = [flag for parameter in parameters for flag in _flags(parameter)]
    flags.append(Parameter("context", Parameter.KEYWORD_ONLY, annotation=typer.Context))

    @wraps(command)
    def run(context: typer.Context, **values: Any) -> None:
        command(**{parameter.name: _argument(parameter, context, values) for parameter in parameters})

    run.__signature__ = Signature(flags)  # type: ignore[attr-defined]
    run.__annotations__ = {flag.name: flag.annotation for flag in flags}
    return run
