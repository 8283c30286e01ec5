"""What each label means, which may also bring labels that no row has yet."""

from collections.abc import Mapping
from dataclasses import replace

from jmllc.data.columns.lookalikes import likeness
from jmllc.data.dataset import Dataset
from jmllc.data.files.source import Source
from jmllc.data.labels.label_set import too_many_labels
from jmllc.data.labels.pairs import Pair, read_pairs
from jmllc.errors import InputError, nearest
from jmllc.model.inputs import cells
from jmllc.model.inputs.schema import MOST_LABELS
from jmllc.problems import Doubt, option, quoted

LABEL_HEADERS = ["label", "tag", "name", "class", "category", "intent", "topic"]
DESCRIPTION_HEADERS = ["description", "definition", "meaning", "desc"]


def read_descriptions(source: Source | Mapping[str, str], encoding: str | None = None) -> dict[str, str]:
    if isinstance(source, Mapping):
        pairs = [Pair(cells.string(label), cells.string(text)) for label, text in source.items()]
    else:
        pairs = read_pairs(source, LABEL_HEADERS, DESCRIPTION_HEADERS, encoding)
    if not pairs:
        raise InputError(option("label_descriptions") + " describes no label.")
    described: dict[str, str] = {}
    for label, text, place in pairs:
        if not label:
            raise InputError(f"the description {quoted(text)} has no label.", place=place)
        if described.setdefault(label, text) != text:
            raise InputError(f"{quoted(label)} is described twice, in different words.", "keep one", place=place)
    return described


def as_spelt_in(dataset: Dataset, described: dict[str, str]) -> dict[str, str]:
    """`Billing` describes the data's `billing`, unless both are labels."""
    exact = set(dataset.label_names)
    spelling = {likeness(name): name for name in dataset.label_names if name not in described}
    return {name if name in exact else spelling.get(likeness(name), name): text for name, text in described.items()}


def with_described(dataset: Dataset, described: dict[str, str]) -> Dataset:
    """With the described labels that no row has, as unknown in every row."""
    present = set(dataset.label_names)
    new = [name for name in described if name not in present and name not in dataset.dropped_labels]
    if len(present) + len(new) > MOST_LABELS:
        raise too_many_labels(len(present) + len(new), "describe fewer")
    undescribed = present.difference(described)
    doubts = [
        Doubt(
            f"No row has the described label {quoted(name)}.", f"if {quoted(meant)} is meant, correct the description"
        )
        for name in new
        if (meant := nearest(name, undescribed))
    ]
    return replace(dataset.with_labels(new), warnings=[*dataset.warnings, *doubts[:10]]) if new else dataset
