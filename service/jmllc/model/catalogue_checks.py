"""What a catalogue may not say."""

from collections.abc import Mapping
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from jmllc.errors import InputError, listed
from jmllc.model.catalogue import Catalogue, Entry
from jmllc.model.inputs.spelling import likeness
from jmllc.problems import option, quoted


def check_acyclic(parents: Mapping[str, list[str]], named_by: str) -> None:
    try:
        TopologicalSorter(parents).prepare()
    except CycleError as error:
        cycle = " > ".join(map(quoted, error.args[1][:12]))
        raise InputError(option(named_by) + f" has a cycle: {cycle}. A label cannot lie below itself.") from None


def _check_not_old(catalogue: Catalogue, name: str) -> None:
    successors = catalogue.successors.get(name)
    cause = option("catalogue") + f" has {quoted(name)} both as a label and as an old name of "
    if successors == ():
        raise InputError(cause + "a retired one.")
    if others := [label for label in successors or () if label != name]:
        # After two renames, the first name would be lost with the line.
        moving = f", and add its old names to those of {listed(others)}" * bool(catalogue.live[name].was)
        raise InputError(
            cause + f"{listed(others)}.", "remove its own line" + moving, "give the label that stays a new name"
        )


def _current_parents(catalogue: Catalogue, entry: Entry) -> list[str]:
    for parent in entry.parents:
        if not catalogue.current(parent):
            children = [child for child, some in catalogue.parents.items() if parent in some]
            cause = f" retires {quoted(parent)}, which is still the parent of {listed(children)}."
            raise InputError(option("catalogue") + cause, "retire them too", "give them another parent")
    return [label for parent in entry.parents for label in catalogue.current(parent)]


def checked(catalogue: Catalogue) -> Catalogue:
    """With parents under their names of today, each in one spelling."""
    entries, spellings = dict(catalogue.entries), {likeness(name): name for name in catalogue.live}
    for name, entry in catalogue.live.items():
        _check_not_old(catalogue, name)
        parents = (
            parent if parent in entries else spellings.setdefault(likeness(parent), parent)
            for parent in _current_parents(catalogue, entry)
        )
        entries[name] = replace(entry, parents=list(dict.fromkeys(parents)), implies_parent=True)
    catalogue = replace(catalogue, entries=entries)
    check_acyclic(catalogue.parents, "catalogue")
    return catalogue
