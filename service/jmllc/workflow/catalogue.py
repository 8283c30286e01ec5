"""The catalogue that a training job is given, from its options and the model that it inherits from."""

from pathlib import Path
from typing import Any

from jmllc.data.catalogue.reading import read_catalogue, read_descriptions, read_hierarchy
from jmllc.data.files.source import path_of
from jmllc.errors import InputError
from jmllc.model.catalogue import NO_CATALOGUE, Catalogue, describing, with_parents
from jmllc.model.model import Model
from jmllc.problems import option, use
from jmllc.training.options import FOUND
from jmllc.workflow.listener import Listener
from jmllc.workflow.options import Training


def finds_parents(given: Training) -> bool:
    return path_of(given.hierarchy) == Path(FOUND)


def names_a_table(given: Any) -> bool:
    """Return whether an option has a value other than the empty name, which drops what the store remembers."""
    return given is not None and not (isinstance(given, str) and not given)


def given_catalogue(given: Training, inherited: Model | None, listener: Listener) -> Catalogue:
    """Read the catalogue, descriptions and hierarchy that the options name. Each that they do not is the model's."""
    if names_a_table(given.label_descriptions) and given.preset == "paper":
        cause = " are weighed by the search, which " + option("preset", "paper") + " leaves out."
        raise InputError(option("label_descriptions") + cause, use("to go without", label_descriptions=""))
    before = inherited.catalogue if inherited else NO_CATALOGUE
    kept = before if before.is_kept else NO_CATALOGUE
    catalogue = kept if given.catalogue is None else read_catalogue(given.catalogue, given.encoding, listener.note)
    if names_a_table(given.label_descriptions):
        catalogue = catalogue.updated(read_descriptions(given.label_descriptions, given.encoding))
    elif given.label_descriptions is None and not catalogue.descriptions and not kept.descriptions:
        catalogue = catalogue.updated(describing(before.descriptions))
    if names_a_table(given.hierarchy) and not finds_parents(given):
        catalogue = catalogue.updated(read_hierarchy(given.hierarchy, given.encoding))
    elif given.hierarchy is None and inherited and not (catalogue.parents or kept.parents or before.levels):
        constraints = inherited.postprocessing.constraints
        parents = constraints.named(inherited.label_names)["parents"] if constraints else {}
        catalogue = catalogue.updated(with_parents(parents))
    return catalogue.with_labels_named([*inherited.label_names, *before.literal]) if inherited else catalogue


def copied_parts(given: Training, catalogue: Catalogue) -> list[str]:
    """Name the parts of a job's catalogue that no option gave, and which therefore come from the current model."""
    if catalogue.is_kept:
        return ["catalogue"] if given.catalogue is None and catalogue.entries else []
    parts = {
        "descriptions": given.label_descriptions is None and catalogue.descriptions,
        "hierarchy": given.hierarchy is None and catalogue.parents,
    }
    return [name for name, is_copied in parts.items() if is_copied]
