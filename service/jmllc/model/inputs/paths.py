"""A dotted path, such as `fields.labels`, names a value inside an object."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

DEEPEST = 8


def value_at(record: Any, path: str) -> Any:
    """Raises KeyError if there is none. A key may hold dots itself, and all that lies below a null is null."""
    if record is None:
        return None
    if isinstance(record, Mapping):
        if path in record:
            return record[path]
        for at in (at for at, character in enumerate(path) if character == "." and path[:at] in record):
            return value_at(record[path[:at]], path[at + 1 :])
    raise KeyError(path)


def paths_in(record: Any, depth: int = DEEPEST) -> Iterator[tuple[str, Any]]:
    """Every path into an object, with its value."""
    for key, value in record.items() if isinstance(record, Mapping) and depth else ():
        yield str(key), value
        yield from ((f"{key}.{path}", inner) for path, inner in paths_in(value, depth - 1))


def flattened(record: Mapping[str, Any], paths: list[str]) -> Mapping[str, Any]:
    """With the values at these paths under their dotted names, in place of the objects that hold them."""
    found = {}
    for path in paths:
        if path not in record:
            with suppress(KeyError):
                found[path] = value_at(record, path)
    if not found:
        return record
    objects = {path[:at] for path in found for at, character in enumerate(path) if character == "."}
    return {name: value for name, value in record.items() if name not in objects} | found
