"""A catalogue beside a data set: its names as the data spells them, and the labels that only it has."""

import re
from dataclasses import replace

from jmllc.data.dataset import Dataset
from jmllc.data.labels.label_set import too_many_labels
from jmllc.data.labels.lists import single_name
from jmllc.errors import listed, nearest
from jmllc.model.catalogue import Catalogue, Entry
from jmllc.model.inputs.schema import MOST_LABELS
from jmllc.model.inputs.spelling import likeness
from jmllc.problems import Doubt, quoted

MOST_DOUBTS = 10


def _spelt_as_in(dataset: Dataset) -> Catalogue:
    """`Billing` is the data's `billing`, unless both are labels."""
    catalogue, exact = dataset.catalogue, set(dataset.label_names)
    spellings = {likeness(single_name(name)): name for name in dataset.label_names}
    entries: dict[str, Entry] = {}
    for name, entry in catalogue.entries.items():
        spelt = name if name in exact or entry.retired else spellings.get(likeness(name), name)
        other = entries.get(spelt, entry)  # its description and its parent may come from two files
        entries[spelt] = replace(
            entry,
            description=entry.description or other.description,
            parents=entry.parents or other.parents,
            was=entry.was or other.was,
        )
    return replace(catalogue, entries=entries)


def _doubts(catalogue: Catalogue, present: list[str], absent: list[str]) -> list[Doubt]:
    doubts, unlisted = [], tuple(name for name in present if name not in catalogue.entries)
    for name in absent[: 10 * MOST_DOUBTS]:
        if meant := nearest(name, unlisted):
            kind = "described" if name in catalogue.descriptions else "listed"
            doubts.append(
                Doubt(f"No row has the {kind} label {quoted(name)}.", f"if {quoted(meant)} is meant, correct the name")
            )
    for old in catalogue.successors:
        if len(pieces := re.split(r"\s*[,|]\s*", old)) > 1 and (
            staying := [name for name in pieces if name in present]
        ):
            doubts.append(
                Doubt(f"Took {quoted(old)} for one old name, so {listed(staying)} stay.", "put a ; between old names")
            )
    return doubts[:MOST_DOUBTS]


def with_catalogue(dataset: Dataset, can_suggest: bool) -> Dataset:
    """If the model `can_suggest` them, the described labels that no row has are added, as unknown in every row."""
    if not dataset.catalogue.entries:
        return dataset
    catalogue, present = _spelt_as_in(dataset), dataset.label_names
    had = {*present, *dataset.dropped_labels}
    absent = [
        name
        for name, entry in catalogue.live.items()
        if name not in had and (catalogue.is_kept or entry.description is not None)
    ]
    new = [name for name in absent if can_suggest and catalogue.live[name].description is not None]
    if len(present) + len(new) > MOST_LABELS:
        raise too_many_labels(len(present) + len(new), "describe fewer")
    unused = [name for name in absent if name not in new]
    notes = [f"No row has these labels of the catalogue, so the model lacks them: {listed(unused)}."] * bool(unused)
    return replace(
        dataset.with_labels(new) if new else dataset,
        reading=replace(dataset.reading, catalogue=catalogue),
        notes=[*dataset.notes, *notes],
        warnings=[*dataset.warnings, *_doubts(catalogue, present, absent)],
    )
