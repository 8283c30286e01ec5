"""Single flags that several commands take."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

from typer import BadParameter, Option

from jmllc import machine

T = TypeVar("T")

DEFAULT_STORE = Path("model_store")


def parsed_by(parse: Callable[[str], T]) -> Callable[[str], T]:
    """Typer would replace the message of a ValueError with the value."""

    def parser(text: str) -> T:
        try:
            return parse(text)
        except ValueError as error:
            raise BadParameter(str(error)) from None

    return parser


byte_size = parsed_by(machine.byte_size)

StoreOption = Annotated[Path, Option(envvar="JMLLC_STORE", help="The folder of model versions.")]
ModelOption = Annotated[
    str | None, Option(envvar="JMLLC_MODEL", metavar="VERSION", help="A version other than the current one.")
]
JsonOption = Annotated[bool, Option("--json", help="Print one JSON object.")]
DaskOption = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler, or `local`.")]


def feedback_option(text: str) -> Any:
    return Option(envvar="JMLLC_FEEDBACK", metavar="DATABASE", help=text)
