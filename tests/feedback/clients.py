"""The application in this process, as a program on the same machine meets it."""

import contextlib
import csv
import io
import json
import runpy
import time

from starlette.testclient import TestClient

from jmllc.server.app import create_app
from jmllc.server.settings import Settings
from tests.support import ROOT, cli

INBOX, TICKETS = ROOT / "examples/inbox.csv", ROOT / "examples/tickets.csv"
ALL_COMPLAINTS = runpy.run_path(str(ROOT / "examples/generate.py"))["ALL_COMPLAINTS"]


@contextlib.contextmanager
def local_client(store, database, **settings):
    app = create_app(Settings(store, feedback=database and str(database), **settings))

    async def from_loopback(scope, receive, send):
        await app(scope | {"client": ("127.0.0.1", 50000)}, receive, send)

    with TestClient(from_loopback, "http://localhost:8000") as client:
        yield client


def send(client, rows, headers=None, **verdicts):
    for _ in range(5):  # a busy machine can miss the database's deadline
        response = client.post("/feedback", json={"instances": rows, **verdicts}, headers=headers)
        if response.status_code != 503:
            break
        time.sleep(int(response.headers["retry-after"]))
    assert response.status_code == 200, response.text
    assert response.json()["stored"] == len(rows)


def refusal(response):
    return response.status_code, response.json()["detail"][0]["type"]


def exported(database):
    return [json.loads(line) for line in cli("feedback", "export", "--feedback", database).out.splitlines()]


def ok(response):
    assert response.status_code == 200, response.text
    return response.json()


def upload(client, content, query="", content_type="text/csv"):
    return client.post(f"/queue{query}", content=content, headers={"Content-Type": content_type})


def take(client, count):
    return ok(client.post("/queue/next", json={"rows": count}))["rows"]


def true_tags(text):
    """By the rules that made the example tickets."""
    return [tag for tag, phrases in ALL_COMPLAINTS.items() if any(phrase in text for phrase in phrases)]


def review(client, count, tags_of=true_tags, **more):
    """Answer the queue's next rows, and give them."""
    rows = take(client, count)
    instances = [row["instance"] for row in rows]
    send(client, instances, labels=[tags_of(one["text"]) for one in instances], **more)
    return rows


def tagged_file(client):
    return list(csv.DictReader(io.StringIO(client.get("/queue/export").text, newline="")))
