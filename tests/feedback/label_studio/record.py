"""Connect a real Label Studio to the service, check what each makes of the other, and record what it sent.

    python -m tests.feedback.label_studio.record http://127.0.0.1:8080 TOKEN

It needs a Label Studio of its own on loopback, started with ML_BLOCK_LOCAL_IP=false, SSRF_PROTECTION_ENABLED=false,
--enable-legacy-api-token and --user-token TOKEN.
"""

import json
import re
import sys
import tempfile
import threading
from pathlib import Path

import httpx
import pandas as pd
import uvicorn

from jmllc.server.app import create_app
from jmllc.server.settings import Settings
from tests.feedback.clients import INBOX, TICKETS, exported
from tests.support import cli, eventually, free_port

EXCHANGE = Path(__file__).parent / "exchange.json"
KEYS = {"api_keys": ("reader",), "feedback_keys": ("writer",)}
TEXTS = ["I was charged twice, and my parcel is late.", "My password is rejected.", "The box arrived damaged."]
CONTROLS = {
    "choices": """<Choices name="tags" toName="ticket" choice="multiple">
        <Choice value="Billing"/><Choice value="Delivery" alias="shipping"/><Choice value="login"/><Choice value="bug"/>
        <Choice value="legal"/></Choices>""",
    "taxonomy": """<Taxonomy name="tags" toName="ticket">
        <Choice value="Orders"><Choice value="billing"/><Choice value="shipping"/></Choice>
        <Choice value="Site"><Choice value="login"/><Choice value="bug"/></Choice></Taxonomy>""",
}
SUGGESTED = {"choices": ["Billing", "shipping"], "taxonomy": [["Orders", "billing"], ["Orders", "shipping"]]}
EVERYTHING = {"selectedItems": {"all": True, "excluded": []}}
MOST_ROWS = 10
CHOSEN = {"choices": ["Billing", "legal"], "taxonomy": [["Site", "bug"]]}


def recording(app, calls):
    async def record(scope, receive, send):
        if scope["type"] != "http":
            return await app(scope, receive, send)
        call, received, sent = {"method": scope["method"], "path": scope["path"]}, [], []

        async def receiving():
            received.append(message := await receive())
            return message

        async def sending(message):
            sent.append(message)
            await send(message)

        await app(scope, receiving, sending)
        body, answer = (b"".join(message.get("body", b"") for message in some) for some in (received, sent))
        headers = {name.decode(): value.decode() for name, value in scope["headers"]}
        call["headers"] = {name: headers[name] for name in ("authorization", "content-type") if name in headers}
        calls.append(call | {"body": (body and json.loads(body)) or None, "answer": json.loads(answer)})

    return record


def use_project(call, kind, backend):
    configuration = f'<View><Text name="ticket" value="$body"/>{CONTROLS[kind]}</View>'
    project = call("POST", "projects/", title=kind, label_config=configuration)["id"]
    if kind == "choices":  # a key in the address reaches the webhook too
        connected = call("POST", "ml/", project=project, title="jmllc", url=backend.replace("//", "//studio:writer@"))
    else:
        login = {"auth_method": "BASIC_AUTH", "basic_auth_user": "studio", "basic_auth_pass": "reader"}
        connected = call("POST", "ml/", project=project, title="jmllc", url=backend, **login)
        [webhook] = call("GET", f"webhooks/?project={project}")
        call("PATCH", f"webhooks/{webhook['id']}/", headers={"Authorization": "Bearer writer"})
    assert connected["state"] == "CO"
    tasks = [
        call("POST", "tasks/", project=project, data={"body": f"{text} ({kind})", "town": "Köln"}) for text in TEXTS
    ]
    call("POST", f"dm/actions?id=retrieve_tasks_predictions&project={project}", **EVERYTHING)
    [prediction] = call("GET", f"predictions/?task={tasks[0]['id']}")
    assert sorted(prediction["result"][0]["value"][kind]) == SUGGESTED[kind]

    def annotate(task, result, **more):
        return call("POST", f"tasks/{task['id']}/annotations/", result=result, **more)["id"]

    first = annotate(tasks[0], prediction["result"])
    call("PATCH", f"annotations/{first}/", result=[prediction["result"][0] | {"value": {kind: CHOSEN[kind]}}])
    call("DELETE", f"annotations/{annotate(tasks[1], [])}/")
    annotate(tasks[2], [], was_cancelled=True)
    call("POST", f"dm/actions?id=predictions_to_annotations&project={project}", **EVERYTHING)
    call("POST", f"ml/{connected['id']}/train")
    assert call("GET", f"ml/{connected['id']}")["state"] != "ER"


def check_sampling(call, backend):
    """More tasks than the service takes at once all get a suggestion, and can then be ordered by uncertainty."""
    configuration = f'<View><Text name="ticket" value="$body"/>{CONTROLS["choices"]}</View>'
    project = call("POST", "projects/", title="many", label_config=configuration, sampling="Uncertainty sampling")["id"]
    call("POST", "ml/", project=project, title="jmllc", url=backend.replace("//", "//studio:writer@"))
    for text in pd.read_csv(INBOX)["text"][: 3 * MOST_ROWS]:
        call("POST", "tasks/", project=project, data={"body": text})
    call("POST", f"dm/actions?id=retrieve_tasks_predictions&project={project}", **EVERYTHING)
    scores = {one["task"]: one["score"] for one in call("GET", f"predictions/?project={project}")}
    assert len(scores) == 3 * MOST_ROWS
    call("PATCH", f"projects/{project}/", model_version="v1")
    for score in sorted(scores.values())[:5]:
        task = call("GET", f"projects/{project}/next")
        assert (scores[task["id"]], len(task["predictions"])) == (score, 1)
        call("POST", f"tasks/{task['id']}/annotations/", result=[])


def record(address, token, folder):
    cli("train", TICKETS, "--labels", "tags", "--kernel", "linear", "--store", folder)
    settings = Settings(folder, feedback=str(folder / "feedback.db"), max_rows=MOST_ROWS, **KEYS)
    app, calls, port = create_app(settings), [], free_port()
    server = uvicorn.Server(uvicorn.Config(recording(app, calls), port=port, log_level="warning"))
    threading.Thread(target=server.run, daemon=True).start()
    eventually(lambda: server.started)
    with httpx.Client(base_url=f"{address}/api", headers={"Authorization": f"Token {token}"}, timeout=60) as studio:

        def call(method, path, **body):
            response = studio.request(method, path, json=body or None)
            assert response.is_success, response.text
            return response.content and response.json()

        for kind in CONTROLS:
            use_project(call, kind, f"http://127.0.0.1:{port}/label-studio")
        kept = list(calls)
        check_sampling(call, f"http://127.0.0.1:{port}/label-studio")
        release = call("GET", "version/")["release"]
    lines = (re.sub(r'"token": "\w+"', '"token": ""', json.dumps(call, ensure_ascii=False)) for call in kept)
    distinct = list(dict.fromkeys(lines))
    EXCHANGE.write_text(f'{{"release": "{release}", "calls": [\n' + ",\n".join(distinct) + "\n]}\n", "utf-8")
    print(json.dumps(exported(folder / "feedback.db"), indent=1))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        record(*sys.argv[1:], Path(folder))
