"""Turn nested dataclasses into the plain data that models and databases keep, and back."""

from dataclasses import fields, is_dataclass
from typing import Any, TypeVar, cast, get_args, get_origin

T = TypeVar("T")


def plain(value: Any, kind: type[Any] | None = None) -> Any:
    """Return a dataclass as a dict of its fields, or of `kind`'s, and any other value as it is. No array is copied."""
    if not is_dataclass(value):
        return value
    return {field.name: plain(getattr(value, field.name)) for field in fields(kind or value)}


def rebuilt(kind: type[T], saved: Any) -> T:
    """Return the dataclass whose fields were saved, with those inside it rebuilt as their annotations say.

    None stays None, and a field that an older format lacks gets its default.
    """
    parts: list[Any] = list(filter(is_dataclass, get_args(kind)))
    if isinstance(saved, dict) and is_dataclass(kind):
        kinds: dict[str, Any] = {field.name: field.type for field in fields(kind)}
        saved = kind(**{name: rebuilt(kinds.get(name, object), value) for name, value in saved.items()})
    elif parts and get_origin(kind) is list:
        saved = [rebuilt(parts[0], item) for item in saved]
    elif parts and get_origin(kind) is dict:
        saved = {key: rebuilt(parts[0], item) for key, item in saved.items()}
    elif parts:  # a union with None
        saved = rebuilt(parts[0], saved)
    return cast(T, saved)
