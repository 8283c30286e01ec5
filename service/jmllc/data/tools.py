"""Handle the exports of particular tools, such as Jira and Label Studio, so that the readers need name none."""

import json
import math
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from jmllc.errors import InputError
from jmllc.model import cells
from jmllc.model.schema import matched_columns

Record = dict[str, Any]

EXPORT = "Export it as plain Parquet first; in Spark, spark.read.format({!r}).load(TABLE).write.parquet(FOLDER)."

# The tables whose logs are not read, each with a glob that its folder matches.
UNREAD_TABLES = {"Hudi": ".hoodie", "Iceberg": "metadata/*.metadata.json"}
SIDE_FILES = ("state.json", "dataset_info.json", "dataset_infos.json", "dataset_dict.json")  # Hugging Face's

# Prodigy writes a line for each question that it asked. Its answer says whether the line's labels apply, unless a
# list column holds all of the row's labels.
ANSWER_COLUMNS = {"answer"}
ANSWERS = {"accept": 1, "accepted": 1, "reject": 0, "rejected": 0, "ignore": math.nan, "ignored": math.nan}
LIST_COLUMNS = {"accept"}

STATUSES = ("submitted", "discarded", "draft", "pending", "skipped")  # of Argilla's responses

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
SURVEY_COLUMNS = (
    *TITLES,
    "Status",
    "Progress",
    "Duration (in seconds)",
    "Finished",
    "LocationLatitude",
    "LocationLongitude",
)


# The columns that tools add to describe the tagging, and that no new row will have.


@dataclass(frozen=True)
class Tool:
    """A tool whose exports have columns of its own."""

    name: str
    id_column: str
    signs: set[str]  # an export has all of these columns
    own_columns: list[str]  # globs
    answers_ending: str | None = None  # of its own columns that list people's answers

    def wrote(self, names: Collection[str]) -> bool:
        """Return whether this tool may have exported a table with these column names."""
        return self.signs.issubset(names)


ARGILLA = Tool(
    "Argilla",
    id_column="id",
    signs={"_server_id"},
    own_columns=["id", "status", "_server_id", "inserted_at", "updated_at", "*.responses*", "*.suggestion*"],
    answers_ending=".responses",
)
LABEL_STUDIO = Tool(
    "Label Studio",
    id_column="id",
    signs={"annotation_id", "annotator", "lead_time"},
    own_columns=["id", "annotation_id", "annotator", "lead_time", "created_at", "updated_at", "agreement"],
)
PRODIGY = Tool("Prodigy", id_column="_input_hash", signs={"_input_hash"}, own_columns=["_*"])
QUALTRICS = Tool("Qualtrics", id_column="ResponseId", signs={"ResponseId"}, own_columns=["ResponseId"])


def own_columns(names: Collection[str]) -> dict[str, Tool]:
    """Map each column that an exporting tool added for its own use to that tool."""
    return {
        name: tool
        for tool in (ARGILLA, LABEL_STUDIO, PRODIGY, QUALTRICS)
        if tool.wrote(names)
        for name in names
        if any(fnmatchcase(name, glob) for glob in tool.own_columns)
    }


def may_number_tasks(names: Collection[str]) -> bool:
    """Return whether these are the columns of Label Studio's export, whose ids may be only its tasks' numbers."""
    return "annotations" in names or LABEL_STUDIO.wrote(names)


# Argilla and Label Studio keep each person's answer. Argilla's are objects, or lists in columns side by side.


def _is_response(item: Record) -> bool:
    """Return whether an object is an Argilla response.

    Some exports leave out the status. A value that is not a list may then be just one tag, with who gave it.
    """
    status = item.get("status")
    if "value" not in item or (isinstance(status, str) and status not in STATUSES):
        return False
    return "status" in item or ("user_id" in item and isinstance(item["value"], list))


def opinions(items: list[Any]) -> list[Any] | None:
    """Return the answers that count among a cell's responses or annotations, or None if its items are neither.

    In Label Studio, ground truth overrules the others.
    """
    if not items or not all(isinstance(one, dict) for one in items):
        return None
    if all(map(_is_response, items)):
        return [one["value"] or [] for one in items if one.get("status", "submitted") == "submitted"]
    if not all("result" in one for one in items):
        return None
    done = [one for one in items if not one.get("was_cancelled") and not one.get("skipped")]
    ground_truth = [one for one in done if one.get("ground_truth")]
    return [one["result"] or [] for one in ground_truth or done]


def status_column(column: str, names: Collection[str]) -> str | None:
    """Return the column that holds the status of each of Argilla's responses in `column`, or None if there is none."""
    statuses = f"{column}.status"
    return statuses if column.endswith(".responses") and statuses in names else None


# Delta Lake, Iceberg and Hudi keep old rows in the folder. Only a log says which files still count.


def _needs_more(protocol: dict[str, Any]) -> bool:
    """Return whether a Delta table's protocol asks more of a reader than plain Parquet.

    From version 3, a table lists the features that a reader needs, and some of these ask nothing more.
    """
    version = protocol.get("minReaderVersion", 1)
    features = protocol.get("readerFeatures", ["unlisted"])
    return bool(version > 1 and (version != 3 or not {"timestampNtz", "vacuumProtocolCheck"}.issuperset(features)))


def live_parts(folder: Path) -> list[Path] | None:
    """Return the current files of a Delta table, whose log may only add and remove files, or None for a plain folder.

    Iceberg and Hudi tables are refused.
    """
    for name, sign in UNREAD_TABLES.items():
        if any(folder.glob(sign)):
            problem = f"{folder} is a table in the {name} format, whose files include old rows."
            raise InputError(f"{problem} {EXPORT.format(name.lower())}")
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


# Hugging Face's data sets store labels as whole numbers, with their names in the metadata.


def class_names(schema: pa.Schema) -> dict[str, list[str]]:
    """Return the names that the whole numbers of each column stand for, where the metadata gives them."""
    found = {}
    with suppress(KeyError, TypeError, ValueError, AttributeError):
        for column, feature in json.loads(schema.metadata[b"huggingface"])["info"]["features"].items():
            inner = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
            if isinstance(inner.get("names"), list):
                found[cells.string(column)] = list(map(cells.string, inner["names"]))
    return found


# Jira writes a field with several values as several columns under one header. They are read as one column of lists.


def shared_column(columns: Sequence[pa.Array]) -> pa.Array:
    """Merge the columns that have one header into a column of JSON lists."""
    rows = zip(*(column.to_pylist() for column in columns), strict=True)
    lists = ([text for text in map(cells.string, row) if text] for row in rows)
    return pa.array([json.dumps(names, ensure_ascii=False) if names else "" for names in lists], pa.string())


# Label Studio's tasks: the row under `data`, and the labels inside each annotation's results.


def record(task: Record) -> Record:
    """Return the row in a task, or any other object as it is.

    As in the tool's CSV export, the task's number is the `id` only if its data have none.
    """
    if not isinstance(task.get("data"), dict) or "annotations" not in task:
        return task
    number = {"id": task["id"]} if "id" in task and not matched_columns(["id"], task["data"]) else {}
    return {**task["data"], **number, "annotations": task["annotations"]}


def question(result: Any) -> str | None:
    """Return the name of the question that a result answers, or None unless it is a choice."""
    return str(result.get("from_name")) if isinstance(result, dict) and result.get("type") == "choices" else None


def labels(value: Record) -> Any:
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


# Qualtrics puts up to two more rows under its header: the questions, and their ids.


def _is_header(header: list[str], row: list[str]) -> bool:
    if row[0].startswith('{"ImportId"'):
        return True
    if row[0] != header[0] and row[0] in ("Response ID", "ResponseID", "Start Date"):
        return True
    return any(TITLES.get(name) == cell for name, cell in zip(header, row, strict=False))


def more_header_rows(header: list[str], below: list[list[str]]) -> int:
    """Return how many of the rows below a header belong to it."""
    return max((count for count, row in enumerate(below[:2], 1) if _is_header(header, row)), default=0)
