"""Label Studio's ML backend: its projects, its tasks and its annotations."""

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
from jmllc.server.access import admitted, json_object, stored_reading
from jmllc.server.exchange import LABEL_STUDIO_PATH, Exchange, exchange_of, json_pieces, records_in_parts, respond
from jmllc.server.feedback_routes import NEWEST, store_corrections
from jmllc.server.instances import Instances, from_document
from jmllc.server.metrics import log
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


# What a project shows of a task: the object that a control is about.


@dataclass(frozen=True)
class Shown:
    tag: str = ""
    template: str = ""  # such as "$subject: $body"
    is_address: bool = False  # whether the data only say where it is

    @property
    def field(self) -> str | None:
        """If it shows one alone."""
        return found[1] if (found := _VARIABLE.fullmatch(self.template)) else None

    def columns(self, data: dict[str, Any]) -> dict[str, Any]:
        """The task's data, with the cells of a table that is shown, and without an address."""
        if self.is_address:
            return {name: cell for name, cell in data.items() if name != self.field}
        cells = data.get(self.field or "") if self.tag == "table" else None
        return cells | data if isinstance(cells, dict) else data

    def text(self, data: dict[str, Any]) -> str | None:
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


# The `Choices` and `Taxonomy` controls of a project, and which of a model's labels their options are.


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
    separators = [*PATH_SEPARATORS, *filter(None, [catalogue.levels])]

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


def controls_of(configuration: Any, model: InputSpec | None) -> list[Control]:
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


# Label Studio's tasks as rows, and its annotations as corrections.


def objects_at(document: dict[str, Any], name: str, most: int) -> list[dict[str, Any]]:
    """A webhook has one or a list, under the same name."""
    found = document.get(name)
    if not isinstance(found := [found] if isinstance(found, dict) else found, list) or not all(
        isinstance(one, dict) for one in found
    ):
        problem = f"The body has no {name}. A webhook must be set to send its payload."
        raise RefusalError(422, "missing_path", problem, ["body", name])
    if len(found) > most:
        raise too_many_rows(most)
    return found


def row_of(task: dict[str, Any], model: InputSpec | None, controls: list[Control]) -> dict[str, Any]:
    """Only the columns that the model reads. The task's own id is not a row's, since every project counts from 1."""
    data, shown = task["data"] if isinstance(task.get("data"), dict) else {}, controls[0].shown
    text, data = shown.text(data), shown.columns(data)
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
    """The places of those that the model can score, and their rows. It raises if there are none."""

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
    fields: dict[str, Any]
    project: dict[str, Any]

    @property
    def key(self) -> str:
        """The time tells apart the first projects of two installations."""
        if self.fields.get("id") is None:
            raise RefusalError(422, "invalid_annotation", "An annotation needs its id.")
        return digest([SOURCE, *map(str, [self.project.get("id"), self.project.get("created_at"), self.fields["id"]])])

    @property
    def source(self) -> str:
        person = self.fields.get("completed_by")
        person = person.get("id") if isinstance(person, dict) else person
        return f"{SOURCE}:{person}" if isinstance(person, int) else SOURCE

    def task_among(self, tasks: list[dict[str, Any]]) -> dict[str, Any]:
        for task in tasks:
            if len(tasks) == 1 or task.get("id") == self.fields.get("task"):
                return task
        raise RefusalError(422, "missing_path", "The body lacks an annotation's task.", ["body", "task"])

    def as_feedback(
        self, row: dict[str, Any], model: InputSpec | None, controls: list[Control], labels: set[str]
    ) -> bytes:
        """The body that /feedback would be sent. It says nothing of the labels that the person could not choose.

        An option that is not chosen is denied only if it is among the `labels` that the loop has already.
        """
        if not isinstance(results := self.fields.get("result"), list):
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
    """As far as each has only one parent."""
    line, parents = [label], model.reading.catalogue.parents
    while len(above := parents.get(line[-1], [])) == 1 and above[0] not in line:
        line += above
    return line[1:]


# The routes that Label Studio calls. They never call it, so the token that it sends is not even read.


async def _logging_causes(request: Request) -> AsyncIterator[None]:
    """Label Studio shows a refusal's status at most."""
    try:
        yield
    except RefusalError as refusal:
        if refusal.status == 422:
            fields = exchange_of(request).service.log_fields
            log(logging.WARNING, "Label Studio sent what does not fit the model", cause=str(refusal), **fields)
        raise


router = APIRouter(prefix=LABEL_STUDIO_PATH.rstrip("/"), tags=["Label Studio"], dependencies=[Depends(_logging_causes)])

SUBMITTED = ("ANNOTATION_CREATED", "ANNOTATION_UPDATED")
IN_BULK, DELETED = "ANNOTATIONS_CREATED", "ANNOTATIONS_DELETED"
NO_VERSION = "none"


@router.get("/health")
async def label_studio_health() -> Response:
    """Give Label Studio the address of /label-studio, and any key as the password of its Basic authentication."""
    return json_response({"status": "UP", "model_class": "jmllc"})


@router.post("/setup")
async def label_studio_setup(request: Request) -> Response:
    """Checks that the project's `schema` has a control for the model's labels."""
    exchange, document = exchange_of(request), await json_object(request)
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
async def label_studio_predict(request: Request) -> Response:
    """A suggestion for each of `tasks`, in the controls of `label_config`. Its score is its least sure decision's."""
    exchange, document = exchange_of(request), await json_object(request)
    tasks, model = objects_at(document, "tasks", exchange.service.settings.max_rows), exchange.model
    if not model or not tasks:
        return json_response({"results": [[]] * len(tasks)})

    def read() -> tuple[list[int], Instances, list[Control]]:
        controls = controls_of(document.get("label_config"), model)
        return *readable_tasks([row_of(task, model, controls) for task in tasks], exchange.body_bytes, model), controls

    places, instances, controls = await (pool := exchange.pool(len(tasks))).run(read)
    exchange.hold(instances.size_in_bytes)
    if unread := len(tasks) - len(places):
        log(logging.WARNING, "Some tasks do not fit the model's features", tasks=unread, **exchange.service.log_fields)
    results = _suggestions(exchange, len(tasks), places, instances, controls)
    return await respond(exchange, pool, json_pieces({"model_version": model.version, "results": results}))


@router.post("/webhook")
async def label_studio_webhook(request: Request) -> Response:
    """A submitted annotation becomes a correction, and one that is deleted or skipped is taken back.

    Other events are passed over.
    """
    document, withdrawn = await json_object(request), 0
    if (action := document.get("action")) not in (*SUBMITTED, IN_BULK, DELETED):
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
    if gone := {one.key for one in annotations if action == DELETED or one.fields.get("was_cancelled")}:
        withdrawn = await client.write(lambda snapshot: withdraw_requests(snapshot, gone), NEWEST)
    # Predictions that were made into annotations in bulk have been checked by nobody.
    kept = [
        one
        for one in annotations
        if one.key not in gone and not (action == IN_BULK and one.fields.get("parent_prediction"))
    ]
    for annotation in kept:
        expecting = await stored_reading(exchange)
        controls = await exchange.pool().run(controls_of, project.get("label_config"), expecting)
        row = row_of(annotation.task_among(objects_at(document, "task", settings.max_rows)), expecting, controls)
        labels = await client.read(labels_now)
        body = Body(
            await exchange.pool().run(annotation.as_feedback, row, expecting, controls, labels), "", {}, settings
        )
        await store_corrections(request, body, annotation.source, annotation.key)
    return json_response({"stored": len(kept), "withdrawn": withdrawn})
