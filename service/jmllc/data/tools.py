"""Handle the exports of particular tools, such as Jira and Label Studio, so that the readers need name none."""

import json
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote

import pyarrow as pa

from jmllc.errors import InputError
from jmllc.model import cells
from jmllc.model.schema import matched_columns

Record = dict[str, Any]

EXPORT = "Export it as plain Parquet first; in Spark, spark.read.format({!r}).load(TABLE).write.parquet(FOLDER)."

SIGNS = {"Hudi": ".hoodie", "Iceberg": "metadata/*.metadata.json"}  # a glob that such a table's folder matches

# Label Studio's results that hold no labels, and the keys under which a span has its labels.
NO_LABELS = ("textarea", "rating", "number", "datetime", "pairwise", "ranker", "relation")
NO_LABEL_KEYS = {"text", "rating", "number", "datetime"}
SPAN_KEYS = ("labels", "hypertextlabels", "paragraphlabels")

# Qualtrics' own columns, and what stands under each in the row of questions.
TITLES = {
    "StartDate": "Start Date",
    "EndDate": "End Date",
    "IPAddress": "IP Address",
    "RecordedDate": "Recorded Date",
    "ResponseId": "Response ID",
    "RecipientEmail": "Recipient Email",
    "DistributionChannel": "Distribution Channel",
    "UserLanguage": "User Language",
}

T = TypeVar("T")


@dataclass(frozen=True)
class Tool:
    """The ways in which one tool's exports differ from a plain table.

    A tool sets only the fields that it needs. Each function returns None for input that is not that tool's export.
    """

    name: str

    # Folders
    parts: Callable[[Path], list[Path] | None] | None = None  # the files that hold the rows
    side_files: tuple[str, ...] = ()  # those that hold none

    # Tables
    more_header_rows: Callable[[list[str], list[list[str]]], int | None] | None = None  # counts them below a header
    shared_column: Callable[[Sequence[pa.Array]], pa.Array | None] | None = None  # merges columns with one header
    record: Callable[[Record], Record | None] | None = None  # the row in a JSON object
    class_names: Callable[[pa.Schema], dict[str, list[str]] | None] | None = None  # for the whole numbers of a column

    # Columns that describe the tagging, and that no new row will have
    signs: tuple[str, ...] = ()  # an export has all of these
    own_columns: tuple[str, ...] = ()  # globs
    possible_features: tuple[str, ...] = ()  # its own columns that a new row might have after all
    id_column: str | None = None

    # Labels
    labels: Callable[[Any], Any] | None = None  # extracts the labels from an object, as a plainer list or object
    opinions: Callable[[list[Any]], list[Any] | None] | None = None  # picks the valid annotations of a cell
    question: Callable[[Any], str | None] | None = None  # names the question that a part of an annotation answers
    answers_ending: str | None = None  # of a column with a list of people's answers, whose statuses are in another
    status_ending: str = ""  # what the name of that column of statuses adds
    answer_column: str | None = None  # says whether each line's labels apply
    answers: Mapping[str, float] = field(default_factory=dict)  # its words: 1 for yes, 0 for no, NaN for unknown
    list_column: str | None = None  # holds all of a row's labels, even if there is an `answer_column`


# Argilla keeps each person's response with its status: as objects, or as lists in columns side by side.


def _is_response(item: Any) -> bool:
    """Return whether an item is an Argilla response.

    Some exports leave out the status. A value that is not a list may then be just one tag, with who gave it.
    """
    if not isinstance(item, dict) or "value" not in item:
        return False
    return "status" in item or ("user_id" in item and isinstance(item["value"], list))


def _submitted(responses: list[Any]) -> list[Any] | None:
    if not responses or not all(map(_is_response, responses)):
        return None
    statuses = {one["status"] for one in responses if isinstance(one.get("status"), str)}
    if not statuses <= {"submitted", "discarded", "draft", "pending", "skipped"}:
        return None
    return [one["value"] or [] for one in responses if one.get("status", "submitted") == "submitted"]


ARGILLA = Tool(
    "Argilla",
    signs=("_server_id",),
    own_columns=("id", "status", "_server_id", "inserted_at", "updated_at", "*.responses*", "*.suggestion*"),
    id_column="id",
    opinions=_submitted,
    answers_ending=".responses",
    status_ending=".status",
)


# Delta Lake keeps old rows in the folder. Its log says which files still count.


def _needs_more(protocol: dict[str, Any]) -> bool:
    """Return whether a Delta table's protocol asks more of a reader than plain Parquet.

    From version 3, a table lists the features that a reader needs, and some of these ask nothing more.
    """
    version = protocol.get("minReaderVersion", 1)
    features = protocol.get("readerFeatures", ["unlisted"])
    return bool(version > 1 and (version != 3 or not {"timestampNtz", "vacuumProtocolCheck"}.issuperset(features)))


def _live_parts(folder: Path) -> list[Path] | None:
    """Return the current files of a Delta table, or None for another folder. Its log may only add and remove files."""
    if not (folder / "_delta_log").is_dir():
        return None
    logs = sorted((folder / "_delta_log").glob("[0-9]" * 20 + ".json"))
    live: dict[str, None] = {}
    try:
        if not logs or int(logs[-1].stem) != len(logs) - 1:
            raise ValueError("the start of its log has been folded into a checkpoint")
        for action in (json.loads(line) for log in logs for line in log.read_bytes().splitlines() if line.strip()):
            if _needs_more(action.get("protocol", {})) or action.get("add", {}).get("deletionVector"):
                raise ValueError("it uses features such as deletion vectors or column mapping")
            if "add" in action:
                live[unquote(action["add"]["path"])] = None
            elif "remove" in action:
                live.pop(unquote(action["remove"]["path"]), None)
        if not all((folder / name).resolve().is_relative_to(folder.resolve()) for name in live):
            raise ValueError("its files lie elsewhere")
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"cannot read the Delta table {folder}: {error}. {EXPORT.format('delta')}") from None
    return [folder / name for name in live]


DELTA = Tool("Delta Lake", parts=_live_parts)


# Hugging Face's data sets store labels as whole numbers, with their names in the metadata.


def _class_names(schema: pa.Schema) -> dict[str, list[str]] | None:
    found = {}
    with suppress(KeyError, TypeError, ValueError, AttributeError):
        for column, feature in json.loads(schema.metadata[b"huggingface"])["info"]["features"].items():
            inner = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
            if isinstance(inner.get("names"), list):
                found[cells.string(column)] = list(map(cells.string, inner["names"]))
    return found or None


HUGGING_FACE = Tool(
    "Hugging Face",
    side_files=("state.json", "dataset_info.json", "dataset_infos.json", "dataset_dict.json"),
    class_names=_class_names,
)


# Iceberg and Hudi keep old rows in the folder too, but their logs are not read, so their tables are refused.


def _refuse(name: str, folder: Path) -> None:
    if any(folder.glob(SIGNS[name])):
        problem = f"{folder} is a table in the {name} format, whose files include old rows."
        raise InputError(f"{problem} {EXPORT.format(name.lower())}")


UNREAD_LOGS = [Tool(name, parts=partial(_refuse, name)) for name in SIGNS]


# Jira writes a field with several values as several columns under one header. They are read as one column of lists.


def _as_lists(columns: Sequence[pa.Array]) -> pa.Array:
    rows = zip(*(column.to_pylist() for column in columns), strict=True)
    lists = ([text for text in map(cells.string, row) if text] for row in rows)
    return pa.array([json.dumps(names, ensure_ascii=False) if names else "" for names in lists], pa.string())


JIRA = Tool("Jira", shared_column=_as_lists)


# Label Studio's tasks: the row under `data`, and the labels inside each annotation's results.


def _row(task: Record) -> Record | None:
    """Return a task's row. As in the tool's CSV export, the task's number is the `id` only if its data have none."""
    if not isinstance(task.get("data"), dict) or "annotations" not in task:
        return None
    number = {"id": task["id"]} if "id" in task and not matched_columns(["id"], task["data"]) else {}
    return dict(task["data"]) | number | {"annotations": task["annotations"]}


def _results(annotations: list[Any]) -> list[Any] | None:
    """Return the results of each annotation that was not cancelled or skipped. Ground truth overrules the others."""
    if not annotations or not all(isinstance(one, dict) and "result" in one for one in annotations):
        return None
    done = [one for one in annotations if not one.get("was_cancelled") and not one.get("skipped")]
    ground_truth = [one for one in done if one.get("ground_truth")]
    return [one["result"] or [] for one in ground_truth or done]


def _question(result: Any) -> str | None:
    return str(result.get("from_name")) if isinstance(result, dict) and result.get("type") == "choices" else None


def _labels(value: Record) -> Any:
    """Return the labels in one Label Studio result, or None for another object. A note, rating or link has none."""
    is_result = not value.keys().isdisjoint(["from_name", "to_name", "from_id"])
    parts = value.get("value", {})
    if is_result and (value.get("type") in NO_LABELS or (isinstance(parts, dict) and parts.keys() <= NO_LABEL_KEYS)):
        return []
    paths = value.get("taxonomy")
    if isinstance(paths, list) and all(isinstance(path, list) for path in paths):
        return ["/".join(map(cells.string, path)) for path in paths]
    if "start" in value and (kinds := [key for key in SPAN_KEYS if isinstance(value.get(key), list)]):
        return value[kinds[0]]  # a span's `text` is only what was marked
    inner = [part for part in value.values() if isinstance(part, list | dict)] if is_result else []
    return inner[0] if len(inner) == 1 else None


LABEL_STUDIO = Tool(
    "Label Studio",
    record=_row,
    opinions=_results,
    question=_question,
    labels=_labels,
    signs=("annotation_id", "annotator", "lead_time"),
    own_columns=("id", "annotation_id", "annotator", "lead_time", "created_at", "updated_at", "agreement"),
    id_column="id",
)


# Prodigy writes a line for each question that it asked, with the `answer`.


PRODIGY = Tool(
    "Prodigy",
    signs=("_input_hash",),
    own_columns=("_*",),
    id_column="_input_hash",
    answer_column="answer",
    answers={"accept": 1, "accepted": 1, "reject": 0, "rejected": 0, "ignore": math.nan, "ignored": math.nan},
    list_column="accept",
)


# Qualtrics puts up to two more rows under its header: the questions, and their ids.


def _is_header(header: list[str], row: list[str]) -> bool:
    if row[0].startswith('{"ImportId"'):
        return True
    if row[0] != header[0] and row[0] in ("Response ID", "ResponseID", "Start Date"):
        return True
    return any(TITLES.get(name) == cell for name, cell in zip(header, row, strict=False))


def _more_header_rows(header: list[str], below: list[list[str]]) -> int | None:
    return max((count for count, row in enumerate(below[:2], 1) if _is_header(header, row)), default=None)


QUALTRICS = Tool(
    "Qualtrics",
    more_header_rows=_more_header_rows,
    signs=("ResponseId",),
    own_columns=("ResponseId",),
    possible_features=(
        *TITLES,
        "Status",
        "Progress",
        "Duration (in seconds)",
        "Finished",
        "LocationLatitude",
        "LocationLongitude",
    ),
    id_column="ResponseId",
)


TOOLS = (
    *UNREAD_LOGS,
    ARGILLA,
    DELTA,
    HUGGING_FACE,
    JIRA,
    LABEL_STUDIO,
    PRODIGY,
    QUALTRICS,
)


def _first_answer(functions: Iterable[Callable[..., T | None] | None]) -> Callable[..., T | None]:
    """Combine the tools' functions into one that returns the first result that is not None."""
    present = [function for function in functions if function]

    def ask(*arguments: Any) -> T | None:
        for function in present:
            if (answer := function(*arguments)) is not None:
                return answer
        return None

    return ask


parts = _first_answer(tool.parts for tool in TOOLS)
more_header_rows = _first_answer(tool.more_header_rows for tool in TOOLS)
shared_column = _first_answer(tool.shared_column for tool in TOOLS)
record = _first_answer(tool.record for tool in TOOLS)
class_names = _first_answer(tool.class_names for tool in TOOLS)
opinions = _first_answer(tool.opinions for tool in TOOLS)
question = _first_answer(tool.question for tool in TOOLS)
labels = _first_answer(tool.labels for tool in TOOLS)

SIDE_FILES = {name for tool in TOOLS for name in tool.side_files}
ANSWER_COLUMNS = {tool.answer_column for tool in TOOLS}
ANSWERS = {word: value for tool in TOOLS for word, value in tool.answers.items()}
LIST_COLUMNS = {tool.list_column for tool in TOOLS}


def exporting(names: Collection[str]) -> list[Tool]:
    """Return the tools that may have exported a table with these column names."""
    return [tool for tool in TOOLS if tool.signs and all(sign in names for sign in tool.signs)]


def may_number_tasks(names: Collection[str]) -> bool:
    """Return whether these are the columns of Label Studio's export, whose ids may be only its tasks' numbers."""
    return "annotations" in names or LABEL_STUDIO in exporting(names)


def own_columns(names: Collection[str]) -> dict[str, Tool]:
    """Map each column that an exporting tool added for its own use to that tool."""
    found = ((name, tool) for tool in exporting(names) for name in names)
    return {name: tool for name, tool in found if any(fnmatchcase(name, glob) for glob in tool.own_columns)}


def status_column(column: str, names: Collection[str]) -> str | None:
    """Return the column that holds the status of each answer in `column`, or None if there is none."""
    found = (
        column + tool.status_ending for tool in TOOLS if tool.answers_ending and column.endswith(tool.answers_ending)
    )
    return next((name for name in found if name in names), None)
