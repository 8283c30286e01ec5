"""What a change of model would break for the programs that call the service."""

from jmllc.errors import listed
from jmllc.model.catalogue import changes
from jmllc.model.model import Model


def _declared(old: Model, new: Model) -> list[str]:
    """The old model's labels that the new one's catalogue retires, or turns into labels that it has."""
    changed = {name: new.catalogue.current(name) for name in new.catalogue.changed(old.label_names)}
    return [name for name, now in changed.items() if not now or any(label in new.label_places for label in now)]


def _withdrawn(old: Model, new: Model) -> list[str]:
    """The labels that only corrections had given it, which have since been forgotten, retracted or changed."""
    before, after = (model.card["data"].get("feedback") for model in (old, new))
    brought = before["new_labels"] if before and after else []
    return [name for name in brought if name not in new.label_places and new.catalogue.current(name) == (name,)]


def declared_changes(old: Model, new: Model) -> str | None:
    """They are meant, and clients must still follow them."""
    names, withdrawn = _declared(old, new), _withdrawn(old, new)
    said = [changes(new.catalogue, names, 30), withdrawn and f"no correction has {listed(withdrawn, 30)} any more"]
    if not any(said):
        return None
    return (
        f"Clients of {old.version} that look for these labels in its answers, or for any label by its position, must "
        f"change for {new.version}: {'; '.join(str(part) for part in said if part)}."
    )


def breaking_changes(old: Model, new: Model) -> list[str]:
    before, after = old.schema, new.schema
    declared = {*_declared(old, new), *_withdrawn(old, new)}
    shared = [name for name in before.names if name in after.places]
    accepted = after.other_names.union(after.names)
    by_index = bool(before.index_range and after.index_range)  # which are in use changes with every file
    breaks = {
        "features removed": [
            n for n in before.names if n not in after.places and not (by_index and after.passes_over(n))
        ],
        "features added": [] if by_index else [name for name in after.names if name not in before.places],
        "features of another type": [n for n in shared if before.places[n][0].kind != after.places[n][0].kind],
        "columns no longer accepted": sorted(before.other_names - accepted - {*old.reading.labels.columns, "labels"}),
        "id no longer echoed": [before.id_column] if before.id_column and before.id_column != after.id_column else [],
        "labels removed": [name for name in old.label_names if name not in new.label_places and name not in declared],
    }
    found = [f"{change}: {listed(names)}" for change, names in breaks.items() if names]
    if shared != [name for name in after.names if name in before.places]:
        found.append("features reordered")
    if before.sparse and not after.sparse:
        found.append("an absent feature no longer means 0")
    return found
