"""The `Choices` and `Taxonomy` controls of a project, and which of a model's labels their options are."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

from jmllc.api.label_studio.objects import Shown
from jmllc.api.responses import RefusalError
from jmllc.model.catalogue import Catalogue
from jmllc.model.inputs.layout import Expecting
from jmllc.model.inputs.spelling import likeness

Path = tuple[str, ...]  # from the outermost option to one within it

LONGEST_CONFIGURATION = 2**21
DEEPEST_OPTION = 16
SEPARATORS = ("/", " > ")  # between a path's parts in a label's name. An export is read with the first.


@dataclass(frozen=True)
class Control:
    name: str
    kind: str  # "choices" or "taxonomy"
    to_name: str
    shown: Shown
    may_be_hidden: bool
    is_single: bool
    has_paths: bool
    labels: dict[Path, str]  # by each option, as Label Studio stores it

    def result(self, labels: list[str]) -> list[dict[str, Any]]:
        """With these labels chosen, or only the first of them that it offers if it takes one."""
        paths = {label: path for path, label in reversed(self.labels.items())}
        chosen = [paths[label] for label in labels if label in paths]
        chosen = [path for path in chosen if not any(_is_above(path, other) for other in chosen)]
        values = [list(path) if self.has_paths else path[-1] for path in chosen[: 1 if self.is_single else None]]
        value = {"from_name": self.name, "to_name": self.to_name, "type": self.kind, "value": {self.kind: values}}
        return [value] if values else []

    def checked(self, results: list[Any]) -> dict[str, bool | None]:
        """An option above a chosen one is left open, since only some models take it for a tag of the row."""
        own = (one for one in results if isinstance(one, dict) and one.get("from_name") == self.name)
        chosen = {path for result in own for path in _chosen_in(result, self.kind)}
        if self.may_be_hidden and not chosen:
            return {}
        above = {path[:depth] for path in chosen for depth in range(1, len(path))}
        truths: dict[str, bool | None] = dict.fromkeys(self.labels.values(), False)
        truths |= {self.labels[path]: None for path in above if path in self.labels}
        return truths | {self.labels.get(path) or "/".join(path): True for path in chosen}


def _is_above(path: Path, other: Path) -> bool:
    return len(path) < len(other) and other[: len(path)] == path


def _chosen_in(result: dict[str, Any], kind: str) -> Iterator[Path]:
    values = result["value"].get(kind) if isinstance(result.get("value"), dict) else None
    for value in values if isinstance(values, list) else [None]:
        path: list[Any] = value if isinstance(value, list) else [value]
        if not 0 < len(path) <= DEEPEST_OPTION or not all(isinstance(part, str) for part in path):
            raise RefusalError(422, "invalid_annotation", f"A result of type {kind} needs a list of them in its value.")
        yield tuple(path)


def _attributes(node: ElementTree.Element) -> dict[str, str]:
    """Label Studio reads their names in any case."""
    return {name.lower(): value for name, value in node.attrib.items()}


def _options(
    node: ElementTree.Element, stored: Path = (), shown: Path = (), depth: int = 0
) -> Iterator[tuple[Path, Path]]:
    """Each as it is stored, which is by its alias if it has one, and as it is shown."""
    for child in node if depth < DEEPEST_OPTION else ():
        if child.tag.lower() == "choice" and (value := _attributes(child).get("value")):
            paths = (*stored, _attributes(child).get("alias") or value), (*shown, value)
            yield paths
            yield from _options(child, *paths, depth + 1)
        else:
            yield from _options(child, stored, shown, depth + 1)


def _labels_of(options: list[tuple[Path, Path]], names: list[str], catalogue: Catalogue) -> dict[Path, str]:
    """By an option's path, or by its own name if no other has that. A label that the model lacks goes by its path."""
    spellings = {likeness(name): name for name in names} | {name: name for name in names}
    uses = Counter(name for paths in options for name in {path[-1] for path in paths})
    separators = [*SEPARATORS, *filter(None, [catalogue.levels])]

    def label_of(paths: tuple[Path, Path]) -> str:
        joined = [separator.join(path) for path in paths for separator in separators]
        for name in [*joined, *(path[-1] for path in paths if uses[path[-1]] == 1)]:
            if len(now := catalogue.current(name)) == 1 and (
                label := spellings.get(now[0]) or spellings.get(likeness(now[0]))
            ):
                return label
        return joined[0]

    return {paths[0]: label_of(paths) for paths in options}


def _parsed(configuration: Any) -> ElementTree.Element:
    # An entity could stand for any amount of text.
    if (
        isinstance(configuration, str)
        and len(configuration) <= LONGEST_CONFIGURATION
        and "<!ENTITY" not in configuration
    ):
        try:
            return ElementTree.fromstring(configuration.strip())
        except ElementTree.ParseError:
            pass
    problem = (
        f"Send the labeling configuration as XML, of up to {LONGEST_CONFIGURATION:,} characters, with no entities."
    )
    raise RefusalError(422, "invalid_configuration", problem)


def controls_of(configuration: Any, model: Expecting | None) -> list[Control]:
    """Those about a whole task that offer any of the model's labels. While it has none, the first."""
    nodes = [(node, _attributes(node)) for node in _parsed(configuration).iter()]
    objects = {
        own.get("name"): Shown(node.tag.lower(), own["value"], own.get("valuetype") == "url")
        for node, own in nodes
        if "value" in own
    }
    conditional = {node for node, own in nodes if "visiblewhen" in own}
    for node, _ in nodes:  # which has each before those within it
        conditional.update(node if node in conditional else ())
    names, catalogue = (model.label_names, model.reading.catalogue) if model else ([], Catalogue())
    controls = []
    for node, own in nodes:
        is_of_task = "true" not in (own.get("perregion"), own.get("peritem"))
        if (kind := node.tag.lower()) in ("choices", "taxonomy") and is_of_task and own.keys() >= {"name", "toname"}:
            control = Control(
                own["name"],
                kind,
                own["toname"],
                objects.get(own["toname"], Shown()),
                may_be_hidden=node in conditional,
                is_single=own.get("choice") != "multiple" if kind == "choices" else own.get("maxusages") == "1",
                has_paths=kind == "taxonomy" or own.get("allownested") == "true",
                labels=_labels_of(list(_options(node)), names, catalogue),
            )
            controls += [control] if control.labels else []
    if not (
        own_controls := [one for one in controls if set(names) & set(one.labels.values())] if names else controls[:1]
    ):
        problem = (
            "The project needs a Choices or Taxonomy control that lists some of the model's labels as Choice tags."
        )
        raise RefusalError(422, "no_control", problem)
    if model and len(model.schema.features) == 1 and len({one.shown for one in own_controls}) > 1:
        problem = "The controls with the model's labels are about several objects, but the model reads one column."
        raise RefusalError(422, "no_control", problem)
    return own_controls
