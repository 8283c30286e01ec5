"""GET /catalogue and PUT /catalogue: the tags of a running loop."""

from typing import TYPE_CHECKING, Any

from fastapi import APIRouter, Request
from starlette.responses import Response

from jmllc.api.decoding.catalogue import changes_in
from jmllc.api.decoding.options import query_options
from jmllc.api.options import COUNTING_OPTIONS
from jmllc.api.responses import json_response
from jmllc.api.routes.inspection import described
from jmllc.api.routes.loop import SEARCHED_ROWS, admitted, json_object
from jmllc.model.model import Model

if TYPE_CHECKING:
    from jmllc.feedback.database import Snapshot

router = APIRouter(tags=["feedback"])


def _catalogue(snapshot: "Snapshot", model: Model | None) -> dict[str, Any]:
    from jmllc.feedback.catalogue import Edits, listed_entries

    return {"revision": Edits.of(snapshot).revision, "catalogue": described(listed_entries(snapshot, model))}


def _response(content: dict[str, Any]) -> Response:
    return json_response(content, headers={"ETag": f'"{content["revision"]}"', "Cache-Control": "no-cache"})


@router.get("/catalogue")
async def read_catalogue(request: Request) -> Response:
    """Every label, with the edits that the model has not learned yet."""
    exchange, client = admitted(request)
    from jmllc.feedback.catalogue import rows_by_label

    with_counts = query_options(request.scope["query_string"], COUNTING_OPTIONS).get("counts", False)

    def read(snapshot: "Snapshot") -> dict[str, Any]:
        counts = {"rows": rows_by_label(snapshot, exchange.model)} if with_counts else {}
        return _catalogue(snapshot, exchange.model) | counts

    return _response(await client.read(read, SEARCHED_ROWS * with_counts))


@router.put("/catalogue")
async def edit_catalogue(request: Request) -> Response:
    """Add or change the labels that are sent. Other labels, and fields that are left out, stay as they are.

    With the `revision` that was read, in the body or as `If-Match`, changing what someone has changed since is refused.
    """
    exchange, client = admitted(request)
    from jmllc.feedback.catalogue import edit

    document, condition = await json_object(request), request.headers.get("if-match")
    changes, seen = await exchange.lane().run(changes_in, document, condition)

    def store(snapshot: "Snapshot") -> dict[str, Any]:
        edit(snapshot, exchange.model, changes, seen)
        return _catalogue(snapshot, exchange.model)

    return _response(await client.write(store, len(changes)))
