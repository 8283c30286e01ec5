"""The routes that Label Studio calls. They never call it, so the token that it sends is not even read."""

import logging
from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING, Any

from fastapi import APIRouter, Depends, Request
from starlette.responses import Response

from jmllc.api.bounded.scoring import records_in_parts
from jmllc.api.bounded.writing import json_pieces, respond
from jmllc.api.decoding.instances import Instances
from jmllc.api.decoding.queued import Body
from jmllc.api.exchange import LABEL_STUDIO, Exchange, exchange_of
from jmllc.api.label_studio.controls import Control, controls_of
from jmllc.api.label_studio.tasks import Annotation, objects_at, readable_tasks, row_of
from jmllc.api.responses import RefusalError, json_response
from jmllc.api.routes.feedback import NEWEST, store_corrections
from jmllc.api.routes.loop import admitted, json_object, settled_reading
from jmllc.api.runtime.logs import log
from jmllc.model.choice import AS_TRAINED
from jmllc.model.model import Model

if TYPE_CHECKING:
    from jmllc.feedback.database import Snapshot


async def _logging_causes(request: Request) -> AsyncIterator[None]:
    """Label Studio shows a refusal's status at most."""
    try:
        yield
    except RefusalError as refusal:
        if refusal.status == 422:
            fields = exchange_of(request).service.log_fields
            log(logging.WARNING, "Label Studio sent what does not fit the model", cause=str(refusal), **fields)
        raise


router = APIRouter(prefix=LABEL_STUDIO.rstrip("/"), tags=["Label Studio"], dependencies=[Depends(_logging_causes)])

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
    await exchange.lane().run(controls_of, document.get("schema"), exchange.model)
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

    places, instances, controls = await (lane := exchange.lane(len(tasks))).run(read)
    exchange.hold(instances.size_in_bytes)
    if unread := len(tasks) - len(places):
        log(logging.WARNING, "Some tasks do not fit the model's features", tasks=unread, **exchange.service.log_fields)
    results = _suggestions(exchange, len(tasks), places, instances, controls)
    return await respond(exchange, lane, json_pieces({"model_version": model.version, "results": results}))


@router.post("/webhook")
async def label_studio_webhook(request: Request) -> Response:
    """A submitted annotation becomes a correction, and one that is deleted or skipped is taken back.

    Other events are passed over.
    """
    document, withdrawn = await json_object(request), 0
    if (action := document.get("action")) not in (*SUBMITTED, IN_BULK, DELETED):
        return json_response({"stored": 0, "withdrawn": 0})
    exchange, client = admitted(request)
    from jmllc.feedback.catalogue import loop_catalogue, loop_labels
    from jmllc.feedback.withdrawing import withdraw_requests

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
        expecting = await settled_reading(exchange)
        controls = await exchange.lane().run(controls_of, project.get("label_config"), expecting)
        row = row_of(annotation.task_among(objects_at(document, "task", settings.max_rows)), expecting, controls)
        labels = await client.read(labels_now)
        body = Body(
            await exchange.lane().run(annotation.as_feedback, row, expecting, controls, labels), "", {}, settings
        )
        await store_corrections(request, body, annotation.source, annotation.key)
    return json_response({"stored": len(kept), "withdrawn": withdrawn})
