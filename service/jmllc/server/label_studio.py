"""Act as Label Studio's ML backend: suggest labels for its tasks, and store its annotations as corrections."""

import logging
import re
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from xml.etree import ElementTree

import orjson
from fastapi import APIRouter, Depends, Request
from starlette.responses import Response

from jmllc.model.catalogue import Catalogue
from jmllc.model.cells import flattened, likeness, value_at
from jmllc.model.decisions import AS_TRAINED
from jmllc.model.predictor import Model
from jmllc.model.records import InputSpec
from jmllc.model.schema import digest, matched_columns
from jmllc.server import documents
from jmllc.server.access import admitted, json_object, stored_reading
from jmllc.server.exchange import LABEL_STUDIO_PATH, Exchange, exchange_of, json_pieces, records_in_parts, respond
from jmllc.server.feedback_routes import NEWEST, store_corrections
from jmllc.server.instances import Instances, from_document
from jmllc.server.metrics import log
from jmllc.server.openapi import Interface
from jmllc.server.responses import RefusalError, json_response, too_many_rows
from jmllc.server.uploads import Body, typed_cell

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

    def columns(self, data: dict[str, Any]) -> dict[str, Any]:
        """Return a task's data, with the cells of a table that is shown, and without a field that is an address."""
        if self.is_address:
            return {name: cell for name, cell in data.items() if name != self.field}
        cells = data.get(self.field or "") if self.tag == "table" else None
        return cells | data if isinstance(cells, dict) else data

    def text(self, data: dict[str, Any]) -> str | None:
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
    is_single: bool
    has_paths: bool
    labels: dict[Path, str]  # by each option, as Label Studio stores it

    def result(self, labels: list[str]) -> list[dict[str, Any]]:
        """Return Label Studio's result with these labels chosen. A single-choice control gets the first it offers."""
        paths = {label: path for path, label in reversed(self.labels.items())}
        chosen = [paths[label] for label in labels if label in paths]
        chosen = [path for path in chosen if not any(_is_above(path, other) for other in chosen)]
        values = [list(path) if self.has_paths else path[-1] for path in chosen[: 1 if self.is_single else None]]
        value = {"from_name": self.name, "to_name": self.to_name, "type": self.kind, "value": {self.kind: values}}
        return [value] if values else []

    def checked(self, results: list[Any]) -> dict[str, bool | None]:
        """Return whether an annotation's results make each label true, false or, as None, unanswered.

        An option above a chosen one is unanswered, since only some models count it as a tag of the row.
        """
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
    """Return an element's attributes with lower-case names, since Label Studio reads them in any case."""
    return {name.lower(): value for name, value in node.attrib.items()}


def _options(
    node: ElementTree.Element, stored: Path = (), shown: Path = (), depth: int = 0
) -> Iterator[tuple[Path, Path]]:
    """Yield two paths for each option under a node: as it is stored, which uses any alias, and as it is shown."""
    for child in node if depth < DEEPEST_OPTION else ():
        if child.tag.lower() == "choice" and (value := _attributes(child).get("value")):
            paths = (*stored, _attributes(child).get("alias") or value), (*shown, value)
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


def controls_of(configuration: Any, model: InputSpec | None) -> list[Control]:
    """Return a configuration's controls that are about a whole task and offer any of the model's labels.

    While there are no labels yet, return the first control about a whole task. Raise a 422 error if none fits.
    """
    nodes = [(node, _attributes(node)) for node in _parsed(configuration).iter()]
    objects = {
        own.get("name"): Shown(node.tag.lower(), own["value"], own.get("valuetype") == "url")
        for node, own in nodes
        if "value" in own
    }
    conditional = {node for node, own in nodes if "visiblewhen" in own}
    for node, _ in nodes:  # Parents come before their children, so this reaches all descendants.
        if node in conditional:
            conditional.update(node)
    names, catalogue = (model.label_names, model.reading.catalogue) if model else ([], Catalogue())
    controls = []
    for node, own in nodes:
        is_of_task = "true" not in (own.get("perregion"), own.get("peritem"))
        kind = node.tag.lower()
        if kind in ("choices", "taxonomy") and is_of_task and own.keys() >= {"name", "toname"}:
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


def objects_at(document: dict[str, Any], name: str, most: int) -> list[dict[str, Any]]:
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


def row_of(task: dict[str, Any], model: InputSpec | None, controls: list[Control]) -> dict[str, Any]:
    """Return a task as a row, with only the columns that the model reads.

    The task's own id is not used as the row's, since every project counts from 1.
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
    row = {name: typed_cell(schema, name, named[column]) for name, column in columns.items()}
    if text is not None and len(schema.features) == 1 and schema.textual:  # whatever the project calls it
        row.setdefault(schema.names[0], text)
    return row


def readable_tasks(rows: list[dict[str, Any]], size: int, model: InputSpec) -> tuple[list[int], Instances]:
    """Return the indices of the rows that the model can score, and those rows. Raise RefusalError if there are none."""

    def read(some: list[dict[str, Any]]) -> Instances:
        return from_document({"instances": some}, size, model, len(rows), {})

    def is_readable(row: dict[str, Any]) -> bool:
        with suppress(RefusalError):
            return bool(read([row]))
        return False

    with suppress(RefusalError):
        return list(range(len(rows))), read(rows)
    places = [at for at, row in enumerate(rows) if is_readable(row)]
    return places, read([rows[at] for at in places] or rows)


@dataclass(frozen=True)
class Annotation:
    """One annotation that a webhook sent, with the project that it belongs to."""

    fields: dict[str, Any]
    project: dict[str, Any]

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

    def task_among(self, tasks: list[dict[str, Any]]) -> dict[str, Any]:
        """Return the task that this annotates, or raise a 422 error if it is not among `tasks`."""
        for task in tasks:
            if len(tasks) == 1 or task.get("id") == self.fields.get("task"):
                return task
        raise RefusalError(422, "missing_path", "The body lacks an annotation's task.", ["body", "task"])

    def as_feedback(
        self, row: dict[str, Any], model: InputSpec | None, controls: list[Control], labels: set[str]
    ) -> bytes:
        """Return the annotation as a body for /feedback, which omits the labels that the person could not choose.

        An option that is not chosen counts as false only if it is among the `labels` that the loop has already.
        """
        results = self.fields.get("result")
        if not isinstance(results, list):
            raise RefusalError(422, "invalid_annotation", "An annotation needs its result, which is a list.")
        truths: dict[str, bool | None] = {}
        for control in controls:
            truths |= {name: true for name, true in control.checked(results).items() if not truths.get(name)}
        chosen = [name for name, true in truths.items() if true]
        if model:  # a parent that its child implies is true, whether or not it was ticked
            truths |= {name: True for label in chosen for name in _ancestors(model, label)}
        known = {name: true for name, true in truths.items() if true or (true is not None and name in labels)}
        is_whole = known.keys() >= labels
        checked = {"labels": [[name for name in known if known[name]]]} if is_whole else {"known": [known]}
        try:
            return orjson.dumps({"instances": [row], **checked})
        except orjson.JSONEncodeError:
            raise RefusalError(422, "value_type", "The task's data are nested too deeply.") from None


def _ancestors(model: InputSpec, label: str) -> list[str]:
    """Return a label's ancestors, nearest first, for as long as each label has only one parent."""
    parents = model.reading.catalogue.parents
    line = [label]
    while len(above := parents.get(line[-1], [])) == 1 and above[0] not in line:
        line += above
    return line[1:]


# The routes that Label Studio calls. They never call it, so the token that it sends is not even read.


async def _logging_causes(request: Request) -> AsyncIterator[None]:
    """Log the cause of a 422 error, since Label Studio shows only its status at most."""
    try:
        yield
    except RefusalError as refusal:
        if refusal.status == 422:
            fields = exchange_of(request).service.log_fields
            log(logging.WARNING, "Label Studio sent what does not fit the model", cause=str(refusal), **fields)
        raise


router = APIRouter(prefix=LABEL_STUDIO_PATH.rstrip("/"), tags=["Label Studio"], dependencies=[Depends(_logging_causes)])


@router.get("/health")
async def label_studio_health() -> Response:
    """Answer Label Studio's health check.

    Give Label Studio the address of /label-studio, and any key as the password of its Basic authentication.
    """
    return json_response({"status": "UP", "model_class": "jmllc"})


@router.post("/setup")
@Interface(body=documents.Document)
async def label_studio_setup(request: Request) -> Response:
    """Check that the project's `schema` has a control for the model's labels."""
    exchange = exchange_of(request)
    document = await json_object(request)
    await exchange.pool().run(controls_of, document.get("schema"), exchange.model)
    return json_response({"model_version": exchange.model.version if exchange.model else NO_VERSION})


def _suggestion(model: Model, record: dict[str, Any], controls: list[Control], offered: list[int]) -> dict[str, Any]:
    chances = record["probabilities"]
    labels = sorted(record["labels"], key=lambda name: -chances[model.label_places[name]])
    listed = {model.label_places[name] for name in labels}
    return {
        "result": [result for control in controls for result in control.result(labels)],
        "score": min(chances[at] if at in listed else 1 - chances[at] for at in offered),
        "model_version": model.version,
    }


def _suggestions(
    exchange: Exchange, tasks: int, places: list[int], instances: Instances, controls: list[Control]
) -> Iterator[Any]:
    model, readable = exchange.served.model, set(places)
    names = {label for control in controls for label in control.labels.values()}
    offered = [at for name, at in model.label_places.items() if name in names]
    records = (record for part in records_in_parts(exchange, instances, AS_TRAINED) for record in part)
    return (_suggestion(model, next(records), controls, offered) if at in readable else [] for at in range(tasks))


@router.post("/predict")
@Interface(body=documents.Document)
async def label_studio_predict(request: Request) -> Response:
    """Suggest labels for each of `tasks`, in the controls of `label_config`.

    A suggestion's score is the probability of its least certain decision.
    """
    exchange = exchange_of(request)
    document = await json_object(request)
    tasks = objects_at(document, "tasks", exchange.service.settings.max_rows)
    model = exchange.model
    if not model or not tasks:
        return json_response({"results": [[]] * len(tasks)})

    def read() -> tuple[list[int], Instances, list[Control]]:
        controls = controls_of(document.get("label_config"), model)
        return *readable_tasks([row_of(task, model, controls) for task in tasks], exchange.body_bytes, model), controls

    pool = exchange.pool(len(tasks))
    places, instances, controls = await pool.run(read)
    exchange.hold(instances.size_in_bytes)
    if unread := len(tasks) - len(places):
        log(logging.WARNING, "Some tasks do not fit the model's features", tasks=unread, **exchange.service.log_fields)
    results = _suggestions(exchange, len(tasks), places, instances, controls)
    return await respond(exchange, pool, json_pieces({"model_version": model.version, "results": results}))


@router.post("/webhook")
@Interface(body=documents.Document)
async def label_studio_webhook(request: Request) -> Response:
    """Store a submitted annotation as a correction, and take back one that is deleted or skipped.

    Other events are ignored.
    """
    document = await json_object(request)
    action = document.get("action")
    if action not in (*SUBMITTED, IN_BULK, DELETED):
        return json_response({"stored": 0, "withdrawn": 0})
    exchange, client = admitted(request)
    from jmllc.feedback.catalogue_edits import loop_catalogue, loop_labels
    from jmllc.feedback.storing import withdraw_requests

    def labels_now(snapshot: "Snapshot") -> set[str]:
        return set(loop_labels(snapshot, exchange.model, loop_catalogue(snapshot, exchange.model)))

    settings = exchange.service.settings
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
        controls = await exchange.pool().run(controls_of, project.get("label_config"), spec)
        row = row_of(annotation.task_among(objects_at(document, "task", settings.max_rows)), spec, controls)
        labels = await client.read(labels_now)
        content = await exchange.pool().run(annotation.as_feedback, row, spec, controls, labels)
        await store_corrections(request, Body(content, "", {}, settings), annotation.source, annotation.key)
    return json_response({"stored": len(kept), "withdrawn": withdrawn})
