"""The options that go beside a request's rows, in its body or its query string."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from pydantic import Field

from jmllc.commands import Prediction
from jmllc.data.read_options import ReadOptions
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
_weak_of_rows = partial(
    _only,
    'a list of label names, or null, for each row, such as [["billing"], null]',
    lambda rows: type(rows) is list and all(names is None or _is_names(names) for names in rows),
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


_KNOWN = PerRow(
    "For each row, the labels that it is known to have or to lack. The rest are conditional on them.",
    type=list[dict[str, bool | None] | None],
    parse=_known,
)

CHOICE_OPTIONS = declared(Choice)
PREDICT_OPTIONS = CHOICE_OPTIONS | {
    "threshold": Option(
        THRESHOLD_HELP + ' As 0.5, or as {"billing": 0.3}.',
        type=Annotated[float, Field(ge=0, le=1)] | dict[str, float],
        parse=_threshold,
    ),
    "exclude": Option(EXCLUDE_HELP, type=list[str], parse=_excluded, repeatable=True),
    "known": _KNOWN,
    "weak": PerRow(
        "For each row, all the labels that an LLM or a rule gave it, or null. They improve its answer.",
        type=list[list[str] | None],
        parse=_weak_of_rows,
    ),
    "include_correlations": Option("Add the matrix S of the same model version.", type=bool),
    "fields": Option(FIELDS_HELP, type=list[str], parse=_fields, repeatable=True),
}
READING_OPTIONS = {one.query_name or name: one for name, one in declared(FileOptions).items() if one.control}
TABLE_OPTIONS = READING_OPTIONS | {
    "keep": declared(Prediction)["keep"],
    "weak_labels": declared(Prediction)["weak_labels"],
    "echo": Option("Add each row as it was read, as `instance`.", type=bool),
    "warning_details": Option("Give X-Warnings as objects, like errors, not as sentences.", type=bool),
}
QUERY_OPTIONS = (
    PREDICT_OPTIONS
    | TABLE_OPTIONS
    | {
        "pick": Option(
            "The body is any JSON or form, and these make one row: text:ticket.body,id:ticket.id.",
            type=str,
            parse=_paths,
        ),
        "queue": Option(
            "Also queue the rows that need review, by default at 0.9 overall. It takes a feedback key.", type=bool
        ),
    }
)
EXPLAIN_OPTIONS = {
    "labels": Option("The labels to explain; by default the predicted ones.", type=list[str], parse=_names),
    "top": Option(f"Effects for each label; {USUAL_EFFECTS} by default.", type=int, least=1, most=MOST_EFFECTS),
    "words": Option("In a script with no spaces, the words to take out whole.", type=list[str], parse=_words),
    "known": _KNOWN,
}
FEEDBACK_OPTIONS = {
    "labels": PerRow("For each row, all its labels. Send this or known.", type=list[list[str]], parse=_names_of_rows),
    "known": PerRow("For each row, the labels that were checked.", type=list[dict[str, bool]], parse=_truths_of_rows),
    "weak": Option("No person has checked these labels. They never replace a person's.", type=bool),
    "seen": Option(
        "Refuse with 409 to contradict a correction whose number is above this.", type=int, least=0, most=2**62
    ),
    "source": Option("Who or what sends them. By default, a name for the caller's key.", type=str, parse=source_name),
}
_COLUMN_OPTIONS = (
    "labels",
    "weak_labels",
    "label_separator",
    "unlabelled",
    "id",
    "ignore",
    "text",
    "numeric",
    "categorical",
)
UPLOAD_OPTIONS = READING_OPTIONS | {
    **{name: declared(ReadOptions)[name] for name in _COLUMN_OPTIONS},
    "replace": Option("Empty the queue first, unless the table is refused.", type=bool),
    "name": Option("The name of the table's file, which the page's reports show.", type=str),
    "dry_run": Option("Say how a table would be read, and store nothing.", type=bool),
}
PRECISION = Option(
    f"For all accepted tags together; {USUAL_TARGET} by default.", type=float, least=LOWEST_TARGET, most=HIGHEST_TARGET
)
KEYS = Option("As /queue/next and /queue/rows give them.", type=list[str], parse=_keys)
