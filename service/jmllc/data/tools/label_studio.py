"""Label Studio's tasks: the row under `data`, and the labels inside each annotation's results."""

from typing import Any

from jmllc.data.tools.tool import Record, Tool
from jmllc.model.inputs import cells

NO_LABELS = ("textarea", "rating", "number", "datetime", "pairwise", "ranker", "relation")
NO_LABEL_KEYS = {"text", "rating", "number", "datetime"}
SPAN_KEYS = ("labels", "hypertextlabels", "paragraphlabels")


def _row(task: Record) -> Record | None:
    if not isinstance(task.get("data"), dict) or "annotations" not in task:
        return None
    return dict(task["data"]) | {name: task[name] for name in ("id", "annotations") if name in task}


def _results(annotations: list[Any]) -> list[Any] | None:
    """Those of each annotation that counts. One that is marked as ground truth overrules the others."""
    if not annotations or not all(isinstance(one, dict) and "result" in one for one in annotations):
        return None
    done = [one for one in annotations if not one.get("was_cancelled") and not one.get("skipped")]
    return [one["result"] or [] for one in [one for one in done if one.get("ground_truth")] or done]


def _question(result: Any) -> str | None:
    return str(result.get("from_name")) if isinstance(result, dict) and result.get("type") == "choices" else None


def _labels(value: Record) -> Any:
    """Of one result. A note, a rating or a link between regions has none."""
    is_result, parts = "from_name" in value or "from_id" in value, value.get("value", {})
    if is_result and (value.get("type") in NO_LABELS or (isinstance(parts, dict) and parts.keys() <= NO_LABEL_KEYS)):
        return []
    if isinstance(paths := value.get("taxonomy"), list) and all(isinstance(path, list) for path in paths):
        return ["/".join(map(cells.string, path)) for path in paths]
    if "start" in value and (kinds := [key for key in SPAN_KEYS if isinstance(value.get(key), list)]):
        return value[kinds[0]]  # a span's `text` is only what was marked
    inner = [part for part in value.values() if isinstance(part, list | dict)] if "from_name" in value else []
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
