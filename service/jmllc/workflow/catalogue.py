"""The catalogue that a training job is given, from its options and the model whose settings it reuses."""

from pathlib import Path

from jmllc.data.catalogue.reading import read_catalogue, read_descriptions, read_hierarchy
from jmllc.data.files.source import path_of
from jmllc.errors import InputError
from jmllc.model.catalogue import NO_CATALOGUE, Catalogue, describing, with_parents
from jmllc.model.model import Model
from jmllc.problems import option
from jmllc.training.options import FOUND
from jmllc.workflow.listener import Listener
from jmllc.workflow.options import Training


def finds_parents(given: Training) -> bool:
    return path_of(given.hierarchy) == Path(FOUND)


def given_catalogue(given: Training, current: Model | None, listener: Listener) -> Catalogue:
    """A kept catalogue is not reused here, but once the data has turned out to be the model's own."""
    if given.label_descriptions is not None and given.preset == "paper":
        cause = " are weighed by the search, which " + option("preset", "paper") + " leaves out."
        raise InputError(option("label_descriptions") + cause)
    catalogue = (
        NO_CATALOGUE if given.catalogue is None else read_catalogue(given.catalogue, given.encoding, listener.note)
    )
    reused = current if given.reuse_settings else None
    kept = reused.catalogue if reused and reused.catalogue.is_kept else NO_CATALOGUE
    if given.label_descriptions is not None:
        catalogue = catalogue.updated(read_descriptions(given.label_descriptions, given.encoding))
    elif reused and not catalogue.descriptions and not kept.descriptions:
        catalogue = catalogue.updated(describing(reused.catalogue.descriptions))
    if given.hierarchy is not None and not finds_parents(given):
        catalogue = catalogue.updated(read_hierarchy(given.hierarchy, given.encoding))
    elif given.hierarchy is None and reused and not (catalogue.parents or kept.parents or reused.catalogue.levels):
        constraints = reused.postprocessing.constraints
        catalogue = catalogue.updated(
            with_parents(constraints.named(reused.label_names)["parents"] if constraints else {})
        )
    return catalogue
