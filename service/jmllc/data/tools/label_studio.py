"""Label Studio's tasks: the row under `data`, and the labels inside each annotation's results."""

from typing import Any

from jmllc.data.tools.tool import Record, Tool
from jmllc.model.inputs import cells


def _row(task: Record) -> Record | None:
    if not isinstance(task.get("data"), dict) or "annotations" not in task:
        return None
    return dict(task["data"]) | {name: task[name] for name in ("id", "annotations") if name in task}


def _last_results(annotations: list[Any]) -> Any:
    if not annotations or not all(isinstance(one, dict) and "result" in one for one in annotations):
        return None
    return next((one["result"] or [] for one in annotations[::-1] if not one.get("was_cancelled")), [])


def _labels(value: list[Any] | Record) -> Any:
    if isinstance(value, list):
        return _last_results(value)
    if isinstance(paths := value.get("taxonomy"), list) and all(isinstance(path, list) for path in paths):
        return ["/".join(map(cells.string, path)) for path in paths]
    inner = [part for part in value.values() if isinstance(part, list | dict)] if "from_name" in value else []
    return inner[0] if len(inner) == 1 else None


TOOL = Tool(
    "Label Studio",
    record=_row,
    labels=_labels,
    signs=("annotation_id", "annotator", "lead_time"),
    own_columns=("id", "annotation_id", "annotator", "lead_time", "created_at", "updated_at", "agreement"),
    id_column="id",
)
