"""Turn a request's JSON body and query string into typed rows and checked options."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import Any
from urllib.parse import parse_qsl

import orjson

from jmllc.core.arrays import Array, size_in_bytes, slices
from jmllc.core.targets import Targets
from jmllc.errors import InputError, Message, RowError, quoted, suggestion
from jmllc.model.decisions import AS_TRAINED, Choice
from jmllc.model.predictor import Model, known_targets, weak_targets, weak_warnings
from jmllc.model.records import InputSpec, from_records, ids_of
from jmllc.model.schema import Rows
from jmllc.options import Option
from jmllc.server.json_bodies import number_rows, parse_json
from jmllc.server.request_options import CHOICE_OPTIONS, Options, PerRow
from jmllc.server.responses import JsonObject, RefusalError, invalid_option, too_many_rows

LARGEST_OPTION = 2**31
NEAR_MISS = 0.75  # as alike as "pcik" and "pick", but not "version" and "precision"
_AS_IN_JSON = {"True": "true", "False": "false"}  # Python's clients write a boolean so.

PART_BYTES = 2**18
STRING_BYTES = 64  # that Python takes for a string, beyond the text that the body had


# Check a request's options against their declarations.


def _checked(option: Option, value: Any) -> Any:
    """Return an option's checked value, or raise a ValueError that does not quote it.

    The check is strict, since JSON has types: "3" is not a number.
    """
    if value == "":
        raise ValueError("give a value, or leave it out.")
    if option.parse:
        return option.parse(value)
    if option.kind in (int, float):
        least = option.least or 0
        most = LARGEST_OPTION if option.most is None else option.most
        if type(value) in (int, float) and least <= value <= most and value == option.kind(value):
            return option.kind(value)
        bounds = f", {least} or more" if option.most is None else f" from {least} to {most}"
        raise ValueError(f"give a {'whole ' if option.kind is int else ''}number{bounds}.")
    if option.kind is bool and type(value) is not bool:
        raise ValueError("give true or false.")
    if option.choices and value not in option.choices:
        raise ValueError(f"give {' or '.join(map(repr, option.choices))}.")
    return value


def checked_options(given: JsonObject, options: Options, place: str) -> JsonObject:
    """Return the given options, checked and without nulls, or raise a 422 error. `place` is "body" or "query"."""
    checked = {}
    for name, value in given.items():
        if name not in options:
            problem = f"There is no field {quoted(name)}.{suggestion(name, ['instances', *options])}"
            raise RefusalError(422, "unknown_field", problem, [place, name[:200]])
        if isinstance(options[name], PerRow) and place != "body":
            raise invalid_option(f"{name}: this goes in a JSON body, beside instances.", place, name)
        try:
            if value is not None:
                checked[name] = _checked(options[name], value)
        except ValueError as error:
            raise invalid_option(f"{name}: {error}", place, name) from None
    return checked


def is_like_one_of(name: str, options: Options) -> bool:
    """Return whether a name is one of these options' or a near miss, and so is no parameter of the sender's own."""
    return bool(get_close_matches(name[:100].lower(), options, cutoff=NEAR_MISS))


def query_options(query: bytes, options: Options) -> JsonObject:
    """Parse a query string, and return its options checked against their declarations.

    With `pick`, a name that is nothing like an option's is passed over, since a webhook's sender may add its own.
    """
    texts = defaultdict[str, dict[str, None]](dict)
    for name, text in parse_qsl(query.decode("latin-1"), keep_blank_values=True):
        texts[name][text] = None
    given = {}
    for name, some in texts.items():
        option = options.get(name)
        if option or "pick" not in texts or is_like_one_of(name, options):
            given[name] = ",".join(some)
        if option and len(some) > 1 and not option.repeatable:
            raise invalid_option(f"{name}: it is given more than once, with different values.", "query", name)
        if option and option.kind not in (str, Any) and not option.choices:  # a text stays one, even if it is JSON
            with suppress(orjson.JSONDecodeError):
                given[name] = orjson.loads(_AS_IN_JSON.get(given[name]) or re.sub(r"^\.", "0.", given[name]))
    return checked_options(given, options, "query")


def choice_of(options: JsonObject) -> Choice:
    """Return the Choice of how to decide labels that a request's checked options ask for."""
    if not options:
        return AS_TRAINED
    try:
        return Choice(**{name: options[name] for name in CHOICE_OPTIONS.keys() & options.keys()})
    except InputError as error:
        raise invalid_option(error.problem, "body", "promise") from None


# Read the rows of a JSON body.


@dataclass(slots=True)
class Instances:
    """A request's typed rows, with their ids and the caller's options."""

    rows: Rows
    ids: list[Any] | None = None
    options: JsonObject = field(default_factory=dict)
    per_row: JsonObject = field(default_factory=dict)  # lists or arrays, which are sliced with the rows
    warnings: Sequence[Message] = ()

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, part: slice) -> "Instances":
        per_row = {name: values[part] for name, values in self.per_row.items()}
        return Instances(self.rows[part], self.ids and self.ids[part], self.options, per_row)

    @property
    def size_in_bytes(self) -> int:
        """An estimate of the memory that the rows take beyond the body."""
        vectors = 0 if self.rows.vectors is None else self.rows.vectors.nbytes
        weak = 2 * self.rows.weak.known.size if self.rows.weak else 0
        return size_in_bytes(self.rows.numbers) + vectors + weak + STRING_BYTES * self.rows.strings.size


def typed_rows(model: InputSpec, records: list[Any] | Array, body_bytes: int) -> Rows:
    """Check records against the model's schema, and return them as Rows.

    This takes a part of the body at a time, since checking makes a Python object of every cell.
    """
    parts = []
    for part in slices(len(records), len(records) * PART_BYTES // body_bytes):
        some = records[part] if isinstance(records, list) else records[part].tolist()
        try:
            parts.append(from_records(model.schema, some, model.reading.dialect.date_order))
        except RowError as error:
            raise RowError(error.kind, error.cause, part.start + error.row, error.feature) from None
    return parts[0] if len(parts) == 1 else Rows.joined(parts)


def _with_options(rows: Rows, ids: list[Any] | None, options: JsonObject, allowed: Options) -> Instances:
    per_row = {name: options.pop(name) for name in list(options) if isinstance(allowed[name], PerRow)}
    for name, values in per_row.items():
        if len(values) != len(rows):
            problem = f"{name} needs an entry for each row: it has {len(values):,}, and instances has {len(rows):,}."
            raise invalid_option(problem, "body", name)
    return Instances(rows, ids, options, per_row)


def from_numbers(body: bytes, model: InputSpec, most_rows: int, allowed: Options) -> Instances | None:
    """Decode a body whose rows are all arrays of ordinary numbers, and return None for any other body.

    This is much quicker than the general decoder.
    """
    if not model.schema.plain_numbers or not (plain := number_rows(body, len(model.schema.features))):
        return None
    numbers, fields = plain
    if len(numbers) > most_rows:
        raise too_many_rows(most_rows)
    return _with_options(Rows.of_numbers(numbers), None, checked_options(fields, allowed, "body"), allowed)


def from_json(body: bytes, model: InputSpec, most_rows: int, allowed: Options) -> Instances:
    """Decode a JSON body into rows and options, by the quick decoder for numbers if that applies."""
    if instances := from_numbers(body, model, most_rows, allowed):
        return instances
    return from_document(parse_json(body), len(body), model, most_rows, allowed)


def from_document(document: Any, body_bytes: int, model: InputSpec, most_rows: int, allowed: Options) -> Instances:
    """Return the rows and options of a parsed JSON body, and remove "instances" from `document`."""
    records = document.pop("instances", None) if isinstance(document, dict) else None
    if not isinstance(records, list):
        problem = (
            'The body must be an object with a list of rows: {"instances": [row, ...]}. GET /model has an example.'
        )
        raise RefusalError(422, "missing_instances", problem, ["body", "instances"])
    if not records:
        raise RefusalError(422, "empty_instances", "instances is empty: send at least one row.", ["body", "instances"])
    if len(records) > most_rows:
        raise too_many_rows(most_rows)
    options = checked_options(document, allowed, "body") if document else document
    rows, ids = typed_rows(model, records, body_bytes), ids_of(model.schema, records)
    return _with_options(rows, ids, options, allowed) if options else Instances(rows, ids)


# Labels that come with the rows. `known` stays as the caller's objects until they are scored, which takes less memory.


def known_of(model: Model, instances: Instances) -> Targets | None:
    """Return the labels that the request says are known, or None if it has no option `known`."""
    return known_targets(instances.per_row["known"], model) if "known" in instances.per_row else None


def attach_weak_labels(model: Model, instances: Instances) -> None:
    """Put the option `weak` on the rows, with a warning if any of it is of no use."""
    weak, strange = weak_targets(instances.per_row["weak"], model)
    instances.rows, instances.warnings = replace(instances.rows, weak=weak), weak_warnings(model, strange)


def check_label(model: Model, name: str, where: list[str], status: int = 422) -> None:
    """Raise an HTTP error, which suggests a similar name, if the model has no label of this name."""
    if name not in model.label_names:
        problem = f"The model has no label {quoted(name)}.{suggestion(name, model.label_names)}"
        raise RefusalError(status, "unknown_label", problem, where)
