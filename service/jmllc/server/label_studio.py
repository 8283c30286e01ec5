"""Act as Label Studio's ML backend: suggest labels for its tasks, and store its annotations as corrections."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, compress
from typing import TYPE_CHECKING, Any
from xml.etree import ElementTree

from starlette.responses import Response

from jmllc.errors import RowError
from jmllc.feedback.corrections import LatestLabels
from jmllc.model.catalogue import Catalogue
from jmllc.model.cells import flattened, likeness, value_at
from jmllc.model.decisions import AS_TRAINED
from jmllc.model.predictor import Model
from jmllc.model.records import InputSpec
from jmllc.model.results import as_records
from jmllc.model.schema import digest, matched_columns
from jmllc.server.access import admitted, json_object, stored_reading
from jmllc.server.batching import counted
from jmllc.server.exchange import LABEL_STUDIO_PATH, Exchange, respond, scored_parts
from jmllc.server.feedback_routes import NEWEST, store_corrections
from jmllc.server.instances import Instances, from_document
from jmllc.server.openapi import Interface, router_for
from jmllc.server.responses import JsonObject, RefusalError, json_response, too_many_rows
from jmllc.server.uploads import dumped_rows, typed_cell

if TYPE_CHECKING:
    from jmllc.feedback.database import Snapshot

MOST_VARIABLES = 20
_VARIABLE = re.compile(r"\$(\w+(?:\.\w+)*)")

Path = tuple[str, ...]  # from the outermost option to one within it

LONGEST_CONFIGURATION = 2**21
DEEPEST_OPTION = 16
PATH_SEPARATORS = ("/", " > ")  # between a path's parts in a label's name. An export is read with the first.

SOURCE = "label-studio"
SUBMITTED = ("ANNOTATION_CREATED", "ANNOTATION_UPDATED")
IN_BULK = "ANNOTATIONS_CREATED"
DELETED = "ANNOTATIONS_DELETED"
NO_VERSION = "none"


# Read a project's labeling configuration, and match the options of its controls to the model's labels.


@dataclass(frozen=True)
class Shown:
    """What a project shows of a task: the object tag that a control is about."""

    tag: str = ""
    template: str = ""  # such as "$subject: $body"
    is_address: bool = False  # whether the data only say where it is

    @property
    def field(self) -> str | None:
        """The name of the task's field, if the template is that one variable alone, and otherwise None."""
        return found[1] if (found := _VARIABLE.fullmatch(self.template)) else None

    def columns(self, data: JsonObject) -> JsonObject:
        """Return a task's data, with the cells of a table that is shown, and without a field that is an address."""
        if self.is_address:
            return {name: cell for name, cell in data.items() if name != self.field}
        cells = data.get(self.field or "") if self.tag == "table" else None
        return cells | data if isinstance(cells, dict) else data

    def text(self, data: JsonObject) -> str | None:
        """Return the text that is shown for a task's data, or None if no text can be made from them."""
        if (
            self.is_address
            or self.tag not in ("text", "hypertext")
            or not 0 < self.template.count("$") <= MOST_VARIABLES
        ):
            return None
        try:
            parts = {name: value_at(data, name) for name in _VARIABLE.findall(self.template)}
        except KeyError:
            return None
        if not all(isinstance(part, str | int | float) for part in parts.values()):
            return None
        return _VARIABLE.sub(lambda variable: str(parts[variable[1]]), self.template)


@dataclass(frozen=True)
class Control:
    """A `Choices` or `Taxonomy` control of a project, with the label that each of its options stands for."""

    name: str
    kind: str  # "choices" or "taxonomy"
    to_name: str
    shown: Shown
    may_be_hidden: bool
    most: int | None  # how many options may be chosen
    has_paths: bool
    labels: dict[Path, str]  # by each option, as Label Studio stores it

    def result(self, labels: list[str]) -> list[JsonObject]:
        """Return Label Studio's result with these labels chosen, or with as many of the first as it has room for."""
        paths = {label: path for path, label in reversed(self.labels.items())}
        chosen = [paths[label] for label in labels if label in paths]
        above = _above(chosen)
        values = [path if self.has_paths else path[-1] for path in chosen if path not in above][: self.most]
        value = {"from_name": self.name, "to_name": self.to_name, "type": self.kind, "value": {self.kind: values}}
        return [value] if values else []

    def checked(self, results: list[Any], before: set[str], groups: list[list[str]]) -> dict[str, bool]:
        """Return the labels that an annotation's results answer, and whether each is true.

        An option above a chosen one is unanswered, since only some models count it as a tag of the row. So is one that
        a full control had no room for, unless it was chosen `before` or shares an exclusive group with a chosen one.
        """
        own = (one for one in results if isinstance(one, dict) and one.get("from_name") == self.name)
        chosen = {path for result in own for path in _chosen_in(result, self.kind)}
        if self.may_be_hidden and not chosen:
            return {}
        true = {self.labels.get(path) or "/".join(path) for path in chosen}
        false = set(self.labels.values())
        if len(chosen) == self.most:
            false &= before.union(*(group for group in groups if true.intersection(group)))
        false.difference_update(map(self.labels.get, _above(chosen)))
        return dict.fromkeys(false, False) | dict.fromkeys(true, True)


def _above(paths: Iterable[Path]) -> set[Path]:
    return {path[:depth] for path in paths for depth in range(1, len(path))}


def _chosen_in(result: JsonObject, kind: str) -> Iterator[Path]:
    values = result["value"].get(kind) if isinstance(result.get("value"), dict) else None
    for value in values if isinstance(values, list) else [None]:
        path: list[Any] = value if isinstance(value, list) else [value]
        if not 0 < len(path) <= DEEPEST_OPTION or not all(isinstance(part, str) for part in path):
            raise RefusalError(422, "invalid_annotation", f"A result of type {kind} needs a list of them in its value.")
        yield tuple(path)


def _options(
    node: ElementTree.Element, stored: Path = (), shown: Path = (), depth: int = 0
) -> Iterator[tuple[Path, Path]]:
    """Yield two paths for each option under a node: as it is stored, which uses any alias, and as it is shown."""
    for child in node if depth < DEEPEST_OPTION else ():
        if child.tag == "choice" and (value := child.get("value")):
            paths = (*stored, child.get("alias") or value), (*shown, value)
            yield paths
            yield from _options(child, *paths, depth + 1)
        else:
            yield from _options(child, stored, shown, depth + 1)


def _labels_of(options: list[tuple[Path, Path]], names: list[str], catalogue: Catalogue) -> dict[Path, str]:
    """Map each option's stored path to a label, matched by the path or by the option's own name if that is unique.

    A label that the model lacks is named by its path.
    """
    spellings = {likeness(name): name for name in names} | {name: name for name in names}
    uses = Counter(name for paths in options for name in {path[-1] for path in paths})
    separators = [*PATH_SEPARATORS, *filter(None, [catalogue.levels])]

    def label_of(paths: tuple[Path, Path]) -> str:
        joined = [separator.join(path) for path in paths for separator in separators]
        for name in [*joined, *(path[-1] for path in paths if uses[path[-1]] == 1)]:
            now = catalogue.current(name)
            if len(now) == 1 and (label := spellings.get(now[0]) or spellings.get(likeness(now[0]))):
                return label
        return joined[0]

    return {paths[0]: label_of(paths) for paths in options}


def _elements(configuration: Any) -> list[ElementTree.Element]:
    """Return a configuration's elements, parents first. Names are put in lower case, as Label Studio takes any."""
    is_safe = (
        isinstance(configuration, str) and "<!ENTITY" not in configuration
    )  # it could stand for any amount of text
    if is_safe and len(configuration) <= LONGEST_CONFIGURATION:
        with suppress(ElementTree.ParseError):
            nodes = list(ElementTree.fromstring(configuration.strip()).iter())
            for node in nodes:
                node.tag = node.tag.lower()
                node.attrib = {name.lower(): value for name, value in node.items()}
            return nodes
    problem = (
        f"Send the labeling configuration as XML, of up to {LONGEST_CONFIGURATION:,} characters, with no entities."
    )
    raise RefusalError(422, "invalid_configuration", problem)


def controls_of(configuration: Any, model: InputSpec | None) -> list[Control]:
    """Return a configuration's controls that are about a whole task and offer any of the model's labels.

    While there are no labels yet, return the first control about a whole task. Raise a 422 error if none fits.
    """
    nodes = _elements(configuration)
    objects = {
        node.get("name"): Shown(node.tag, node.attrib["value"], node.get("valuetype") == "url")
        for node in nodes
        if "value" in node.attrib
    }
    conditional = set[ElementTree.Element]()
    for node in nodes:  # Parents come before their children, so this reaches all descendants.
        if node in conditional or "visiblewhen" in node.attrib:
            conditional.update([node, *node])
    names, catalogue = (model.label_names, model.reading.catalogue) if model else ([], Catalogue())
    controls = []
    for node in nodes:
        kind, own = node.tag, node.attrib
        is_of_task = "true" not in (own.get("perregion"), own.get("peritem"))
        if kind in ("choices", "taxonomy") and is_of_task and own.keys() >= {"name", "toname"}:
            most = "1" if kind == "choices" and own.get("choice") != "multiple" else own.get("maxusages", "")
            control = Control(
                own["name"],
                kind,
                own["toname"],
                objects.get(own["toname"], Shown()),
                may_be_hidden=node in conditional,
                most=int(most) if re.fullmatch("[1-9][0-9]{0,5}", most) else None,
                has_paths=kind == "taxonomy" or own.get("allownested") == "true",
                labels=_labels_of(list(_options(node)), names, catalogue),
            )
            if control.labels:
                controls.append(control)
    own_controls = [one for one in controls if set(names) & set(one.labels.values())] if names else controls[:1]
    if not own_controls:
        problem = (
            "The project needs a Choices or Taxonomy control that lists some of the model's labels as Choice tags."
        )
        raise RefusalError(422, "no_control", problem)
    if model and len(model.schema.features) == 1 and len({one.shown for one in own_controls}) > 1:
        problem = "The controls with the model's labels are about several objects, but the model reads one column."
        raise RefusalError(422, "no_control", problem)
    return own_controls


# Turn Label Studio's tasks into rows, and its annotations into corrections.


def objects_at(document: JsonObject, name: str, most: int) -> list[JsonObject]:
    """Return the list of up to `most` objects under a name. A webhook may send one object in place of a list."""
    found = document.get(name)
    if isinstance(found, dict):
        found = [found]
    if not isinstance(found, list) or not all(isinstance(one, dict) for one in found):
        problem = f"The body has no {name}. A webhook must be set to send its payload."
        raise RefusalError(422, "missing_path", problem, ["body", name])
    if len(found) > most:
        raise too_many_rows(most)
    return found


def row_of(task: JsonObject, model: InputSpec | None, controls: list[Control]) -> JsonObject:
    """Return a task as a row, with only the columns that the model reads.

    The task's own number is never the row's id, since it may be the id of another row.
    """
    data = task["data"] if isinstance(task.get("data"), dict) else {}
    shown = controls[0].shown
    text = shown.text(data)
    data = shown.columns(data)
    if model is None:
        return data if text is None else {shown.field or "text": text}
    schema, reading = model.schema, model.reading
    named = flattened(data, schema.paths)
    others = filter(None, [schema.id_column, reading.group_column, reading.time_column])
    columns = matched_columns([*schema.names, *others], named)
    row = {name: typed_cell(model, name, named[column]) for name, column in columns.items()}
    if text is not None and len(schema.features) == 1 and schema.textual:  # whatever the project calls it
        row.setdefault(schema.names[0], text)
    return row


def readable_tasks(
    tasks: list[JsonObject], size: int, model: InputSpec, controls: list[Control]
) -> tuple[list[bool], Instances]:
    """Return whether the model can score each task, and the rows of those that it can, or raise if there are none."""
    rows = [row_of(task, model, controls) for task in tasks]

    def read(some: list[JsonObject]) -> Instances:
        return from_document({"instances": some}, size, model, len(rows), {})

    def is_readable(row: JsonObject) -> bool:
        with suppress(RowError):
            return bool(read([row]))
        return False

    with suppress(RowError):
        return [True] * len(rows), read(rows)
    fits = list(map(is_readable, rows))
    return fits, read(list(compress(rows, fits)) or rows)


@dataclass(frozen=True)
class Annotation:
    """One annotation that a webhook sent, with the project that it belongs to."""

    fields: JsonObject
    project: JsonObject

    @property
    def key(self) -> str:
        """A digest that identifies the annotation. The project's creation time tells two installations apart."""
        if self.fields.get("id") is None:
            raise RefusalError(422, "invalid_annotation", "An annotation needs its id.")
        return digest([SOURCE, *map(str, [self.project.get("id"), self.project.get("created_at"), self.fields["id"]])])

    @property
    def source(self) -> str:
        """The source to store with its correction, which has the annotator's id if that was sent."""
        person = self.fields.get("completed_by")
        person = person.get("id") if isinstance(person, dict) else person
        return f"{SOURCE}:{person}" if isinstance(person, int) else SOURCE

    def task_among(self, tasks: list[JsonObject]) -> JsonObject:
        """Return the task that this annotates, or raise a 422 error if it is not among `tasks`."""
        for task in tasks:
            if len(tasks) == 1 or task.get("id") == self.fields.get("task"):
                return task
        raise RefusalError(422, "missing_path", "The body lacks an annotation's task.", ["body", "task"])

    def as_feedback(self, task: JsonObject, model: InputSpec | None, labels: set[str], before: set[str]) -> bytes:
        """Return the annotation as a body for /feedback, which omits the labels that the person could not choose.

        An option that is not chosen counts as false only if it is among the `labels` that the loop has already.
        `before` has the labels that earlier versions of the annotation gave.
        """
        results = self.fields.get("result")
        if not isinstance(results, list):
            raise RefusalError(422, "invalid_annotation", "An annotation needs its result, which is a list.")
        controls = controls_of(self.project.get("label_config"), model)
        truths: dict[str, bool] = {}
        for control in controls:
            checked = control.checked(results, before, _exclusive_groups(model))
            truths |= {name: true for name, true in checked.items() if not truths.get(name)}
        if model:  # a parent that its child implies is true, whether or not it was ticked
            truths |= {name: True for label in truths if truths[label] for name in _ancestors(model, label)}
        known = {name: true for name, true in truths.items() if true or name in labels}
        is_whole = known.keys() >= labels
        answer = {"labels": [[name for name in known if known[name]]]} if is_whole else {"known": [known]}
        return dumped_rows({"instances": [row_of(task, model, controls)], **answer})


def _exclusive_groups(model: InputSpec | None) -> list[list[str]]:
    """Return the groups in which a row has at most one label: those given to training, and those that it found."""
    rules = model.card.get("rules") if isinstance(model, Model) else None
    kinds = [rules["used"], rules["found"]] if rules else []
    return [group["labels"] for kind in kinds if kind for group in kind["exclusive"]]


def _ancestors(model: InputSpec, label: str) -> list[str]:
    """Return a label's ancestors, nearest first, for as long as each label has only one parent."""
    parents = model.reading.catalogue.parents
    line = [label]
    while len(above := parents.get(line[-1], [])) == 1 and above[0] not in line:
        line += above
    return line[1:]


# The routes that Label Studio calls. They never call it, so the token that it sends is not even read.


router = router_for("Label Studio", LABEL_STUDIO_PATH.rstrip("/"))


@router.get("/health")
async def label_studio_health() -> Response:
    """Answer Label Studio's health check.

    Give Label Studio the address of /label-studio, and any key as the password of its Basic authentication.
    """
    return json_response({"status": "UP", "model_class": "jmllc"})


@router.post("/setup")
@Interface(body="Document")
async def label_studio_setup(exchange: Exchange) -> Response:
    """Check that the project's `schema` has a control for the model's labels."""
    document = await json_object(exchange)
    await exchange.pool().run(controls_of, document.get("schema"), exchange.model)
    return json_response({"model_version": exchange.model.version if exchange.model else NO_VERSION})


def _suggestions(exchange: Exchange, instances: Instances, controls: list[Control]) -> Iterator[JsonObject]:
    model = exchange.served.model
    offered = {label for control in controls for label in control.labels.values()}.intersection(model.label_names)
    parts = (
        counted(exchange.service.metrics, model, scores, AS_TRAINED) for scores in scored_parts(exchange, instances)
    )
    for record in chain.from_iterable(map(as_records, parts)):
        chances = dict(zip(model.label_names, record["probabilities"], strict=True))
        labels = sorted(record["labels"], key=chances.__getitem__, reverse=True)
        yield {
            "result": [result for control in controls for result in control.result(labels)],
            "score": min(chances[name] if name in labels else 1 - chances[name] for name in offered),
            "model_version": model.version,
        }


@router.post("/predict")
@Interface(body="Document")
async def label_studio_predict(exchange: Exchange) -> Response:
    """Suggest labels for each of `tasks`, in the controls of `label_config`.

    A suggestion's score is the probability of its least certain decision. A request that is too large gets one empty
    result, after which Label Studio sends its tasks one at a time.
    """
    try:
        document = await json_object(exchange)
        tasks = objects_at(document, "tasks", exchange.settings.max_rows)
    except RefusalError as refusal:
        if refusal.status != 413:
            raise
        exchange.service.log.warning("Asked Label Studio to send one task at a time", cause=str(refusal))
        return json_response({"results": [[]]})
    model = exchange.model
    if not model or not tasks:
        return json_response({"results": [[]] * len(tasks)})

    pool = exchange.pool(len(tasks))
    controls = await pool.run(controls_of, document.get("label_config"), model)
    fits, instances = await pool.run(readable_tasks, tasks, exchange.body_bytes, model, controls)
    exchange.hold(instances.size_in_bytes)
    if not all(fits):
        exchange.service.log.warning("Some tasks do not fit the model's features", tasks=fits.count(False))
    suggestions = _suggestions(exchange, instances, controls)
    results = (next(suggestions) if does_fit else () for does_fit in fits)
    return await respond(exchange, pool, {"model_version": model.version, "results": results})


@router.post("/webhook")
@Interface(body="Document")
async def label_studio_webhook(exchange: Exchange) -> Response:
    """Store a submitted annotation as a correction, and take back one that is deleted or skipped.

    Other events are ignored.
    """
    document = await json_object(exchange)
    action = document.get("action")
    if action not in (*SUBMITTED, IN_BULK, DELETED):
        return json_response({"stored": 0, "withdrawn": 0})
    client = admitted(exchange)
    from jmllc.feedback.catalogue_edits import loop_catalogue, loop_labels
    from jmllc.feedback.storing import withdraw_requests

    def labels_of(key: str, snapshot: "Snapshot") -> tuple[set[str], set[str]]:
        catalogue = loop_catalogue(snapshot, exchange.model)
        before = LatestLabels.of(snapshot.corrections(request_key=key), catalogue).true
        return set(loop_labels(snapshot, exchange.model, catalogue)), set(before)

    settings = exchange.settings
    [project, *_] = objects_at(document, "project", 1) or [{}]
    name = "annotations" if action == DELETED else "annotation"
    annotations = [Annotation(fields, project) for fields in objects_at(document, name, settings.max_rows)]
    gone = {one.key for one in annotations if action == DELETED or one.fields.get("was_cancelled")}
    withdrawn = await client.write(lambda snapshot: withdraw_requests(snapshot, gone), NEWEST) if gone else 0
    # Predictions that were made into annotations in bulk have been checked by nobody.
    kept = [
        one
        for one in annotations
        if one.key not in gone and not (action == IN_BULK and one.fields.get("parent_prediction"))
    ]
    for annotation in kept:
        spec = await stored_reading(exchange)
        task = annotation.task_among(objects_at(document, "task", settings.max_rows))
        labels, before = await client.read(partial(labels_of, annotation.key))
        content = await exchange.pool().run(annotation.as_feedback, task, spec, labels, before)
        await store_corrections(exchange, content, annotation.source, annotation.key)
    return json_response({"stored": len(kept), "withdrawn": withdrawn})
