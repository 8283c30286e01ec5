"""The application in this process, as a program on the same machine meets it."""

import contextlib
import json
import time

from starlette.testclient import TestClient

from jmllc.api.app import create_app
from jmllc.api.settings import Settings
from tests.support import cli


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
