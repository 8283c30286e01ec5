"""Hugging Face's data sets store labels as whole numbers, with their names in the metadata."""

import json
from contextlib import suppress

import pyarrow as pa

from jmllc.data.tools.tool import Tool
from jmllc.model.inputs import cells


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
