"""The options that go beside a request's rows, in its body or its query string."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import Field

from jmllc.data.read_options import Keep, ReadOptions
from jmllc.feedback.corrections import source_name
from jmllc.model.decisions import (
    EXCLUDE_HELP,
    HIGHEST_TARGET,
    LOWEST_TARGET,
    THRESHOLD_HELP,
    USUAL_TARGET,
    ByLabel,
    Choice,
    parsed_names,
    parsed_threshold,
)
from jmllc.model.reading import FileOptions
from jmllc.model.results import FIELDS_HELP
from jmllc.model.schema import MOST_LABELS
from jmllc.options import Option, declared

Options = dict[str, Option]  # by the name that a request uses

EXPLAINED_ROWS = 10
USUAL_EFFECTS, MOST_EFFECTS = 5, 50
MOST_TAKEN = 500
USUALLY_LISTED = 50
LONGEST_FIELDS = 1000  # names or characters, since they are read on the event loop


class PerRow(Option):
    """An option whose value is a list with an entry for each row. It can only be sent in a body."""


def _only(must_be: str, allows: Callable[[Any], bool], value: Any) -> Any:
    """Return the value if `allows` accepts it, and otherwise raise a ValueError that says what it must be."""
    if not allows(value):
        raise ValueError(f"give {must_be}.")
    return value


def _paths(text: str) -> dict[str, str]:
    """Parse `pick` into a path for each feature's name. A name that is its own path needs no colon."""
    pairs = [
        (name.strip(), (path if colon else name).strip())
        for name, colon, path in (item.partition(":") for item in text.split(","))
    ]
    if not all(map(all, pairs)) or len(dict(pairs)) < len(pairs) or any(path.count(".") > 32 for _, path in pairs):
        raise ValueError("give pairs such as text:ticket.body, with commas between them and each name once.")
    return dict(pairs)


def _is_names(entry: Any) -> bool:
    return type(entry) is list and set(map(type, entry)) <= {str}


def _is_truths(entry: Any) -> bool:
    return type(entry) is dict and set(map(type, entry.values())) == {bool}


def _is_fields(value: Any) -> bool:
    return type(value) in (str, list) and len(value) <= LONGEST_FIELDS and set(map(type, value)) <= {str}


_fields = partial(_only, "a list of field names", _is_fields)
_names = partial(_only, "a list of label names", _is_names)
_keys = partial(
    _only,
    "a list of up to 1,000 keys",
    lambda keys: _is_names(keys) and len(keys) <= 1000 and all(map(str.isalnum, keys)),
)
_words = partial(
    _only,
    "a list of up to 500 words, of up to 50 characters",
    lambda words: _is_names(words) and len(words) <= 500 and all(0 < len(word) <= 50 for word in words),
)
_known = partial(_only, 'a list with an object such as {"billing": true} for each row', lambda rows: type(rows) is list)
_names_of_rows = partial(
    _only,
    'a list of label names for each row, such as [["billing"], []]',
    lambda rows: type(rows) is list and all(map(_is_names, rows)),
)
_truths_of_rows = partial(
    _only,
    'an object for each row that names at least one label, such as [{"billing": true}]',
    lambda rows: type(rows) is list and all(map(_is_truths, rows)),
)


def _threshold(value: Any) -> float | ByLabel:
    """Parse a threshold, or one for each label. JSON has types, so a number that is sent as a string is refused."""
    if isinstance(value, dict):
        fits = len(value) <= MOST_LABELS
    else:
        fits = not isinstance(value, str) or ("=" in value and len(value) < 2**16)
    return parsed_threshold(value if fits else None)


def _excluded(value: Any) -> tuple[str, ...]:
    fits = len(value) < 2**16 if type(value) is str else _is_names(value) and len(value) <= MOST_LABELS
    if not fits:
        raise ValueError("give a list of label names.")
    return parsed_names(value)


Known = Annotated[
    list[dict[str, bool | None] | None] | None,
    PerRow(
        "For each row, the labels that it is known to have or to lack. The rest are conditional on them.",
        parse=_known,
    ),
]


@dataclass(frozen=True, kw_only=True)
class _Predict(Choice):
    threshold: Annotated[
        Annotated[float, Field(ge=0, le=1)] | dict[str, float] | None,
        Option(THRESHOLD_HELP + ' As 0.5, or as {"billing": 0.3}.', parse=_threshold),
    ] = None
    exclude: Annotated[list[str] | None, Option(EXCLUDE_HELP, parse=_excluded, repeatable=True)] = None
    known: Known = None
    include_correlations: Annotated[bool | None, Option("Add the matrix S of the same model version.")] = None
    fields: Annotated[list[str] | None, Option(FIELDS_HELP, parse=_fields, repeatable=True)] = None


@dataclass(frozen=True, kw_only=True)
class _Table:
    keep: Keep = None
    echo: Annotated[bool | None, Option("Add each row as it was read, as `instance`.")] = None
    warning_details: Annotated[bool | None, Option("Give X-Warnings as objects, like errors, not as sentences.")] = None


@dataclass(frozen=True, kw_only=True)
class _Explain:
    labels: Annotated[
        list[str] | None, Option("The labels to explain; by default the predicted ones.", parse=_names)
    ] = None
    top: Annotated[
        int | None, Option(f"Effects for each label; {USUAL_EFFECTS} by default.", least=1, most=MOST_EFFECTS)
    ] = None
    words: Annotated[
        list[str] | None, Option("In a script with no spaces, the words to take out whole.", parse=_words)
    ] = None
    known: Known = None


@dataclass(frozen=True, kw_only=True)
class _Feedback:
    labels: Annotated[
        list[list[str]] | None, PerRow("For each row, all its labels. Send this or known.", parse=_names_of_rows)
    ] = None
    known: Annotated[
        list[dict[str, bool]] | None, PerRow("For each row, the labels that were checked.", parse=_truths_of_rows)
    ] = None
    source: Annotated[
        str | None, Option("Who or what sends them. By default, a name for the caller's key.", parse=source_name)
    ] = None


@dataclass(frozen=True, kw_only=True)
class _InQueryOnly:
    pick: Annotated[
        str | None,
        Option("The body is any JSON or form, and these make one row: text:ticket.body,id:ticket.id.", parse=_paths),
    ] = None
    queue: Annotated[
        bool | None, Option("Also queue the rows that need review, by default at 0.9 overall. It takes a feedback key.")
    ] = None


@dataclass(frozen=True, kw_only=True)
class _Precision:
    precision: Annotated[
        float | None,
        Option(f"For all accepted tags together; {USUAL_TARGET} by default.", least=LOWEST_TARGET, most=HIGHEST_TARGET),
    ] = None


@dataclass(frozen=True, kw_only=True)
class _Next(_Precision):
    rows: Annotated[int | None, Option("How many to take; 1 by default.", least=1, most=MOST_TAKEN)] = None


@dataclass(frozen=True, kw_only=True)
class _Keys:
    keys: Annotated[list[str] | None, Option("As /queue/next and /queue/rows give them.", parse=_keys)] = None


@dataclass(frozen=True, kw_only=True)
class _Listing:
    state: Annotated[Literal["checked", "waiting", "skipped"] | None, Option("Which rows; checked by default.")] = None
    search: Annotated[str | None, Option("Words that a row must all have, in its cells or its labels.")] = None
    label: Annotated[str | None, Option("A label that a checked row must have.")] = None
    offset: Annotated[int | None, Option("How many to pass over.", least=0)] = None
    limit: Annotated[int | None, Option(f"How many to give; {USUALLY_LISTED} by default.", least=1, most=1000)] = None


@dataclass(frozen=True, kw_only=True)
class _Upload:
    dry_run: Annotated[bool | None, Option("Say how a table would be read, and store nothing.")] = None


@dataclass(frozen=True, kw_only=True)
class _TakingBack:
    number: Annotated[int | None, Option("A correction's, as /queue/rows gives it.", least=1, most=2**62)] = None


@dataclass(frozen=True, kw_only=True)
class _Counting:
    counts: Annotated[bool | None, Option("Add `rows`: how many checked rows have each label.")] = None


@dataclass(frozen=True, kw_only=True)
class _Trainer:
    encoder: Annotated[bool | None, Option("Whether it reads texts with the usual English encoder too.")] = None


CHOICE_OPTIONS = frozenset(declared(Choice))
KSERVE_OPTIONS = {name: declared(Choice)[name] for name in ("precision", "promise")}
PREDICT_OPTIONS = declared(_Predict)
EXPLAIN_OPTIONS = declared(_Explain)
FEEDBACK_OPTIONS = declared(_Feedback)
READING_OPTIONS = {one.query_name or name: one for name, one in declared(FileOptions).items() if one.control}
TABLE_OPTIONS = declared(_Table) | READING_OPTIONS
QUERY_OPTIONS = PREDICT_OPTIONS | TABLE_OPTIONS | declared(_InQueryOnly)
_COLUMN_OPTIONS = ("labels", "label_separator", "unlabelled", "id", "ignore", "text", "numeric", "categorical")
UPLOAD_OPTIONS = READING_OPTIONS | {name: declared(ReadOptions)[name] for name in _COLUMN_OPTIONS} | declared(_Upload)
PRECISION_OPTIONS = declared(_Precision)
NEXT_OPTIONS = declared(_Next)
KEY_OPTIONS = declared(_Keys)
LISTING_OPTIONS = declared(_Listing)
TAKING_BACK_OPTIONS = declared(_TakingBack)
COUNTING_OPTIONS = declared(_Counting)
TRAINER_OPTIONS = declared(_Trainer)
SOURCE_OPTIONS = {"source": FEEDBACK_OPTIONS["source"]}
