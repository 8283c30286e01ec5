"""`pick`, against the same row sent in the usual way."""

import json

import pytest

import jmllc
from tests.feedback.clients import local_client, ok, refusal, take
from tests.generated import tickets
from tests.support import eventually

TEXT = "où est my parcel & refund?"
TICKET = {"ticket": {"id": "77", "notes": [{"body": TEXT}], "other": {"deep": [1, {}]}}}
PICK = "/predict?pick=text:ticket.notes.0.body,id:ticket.id"
FORM = {"ticket[id]": "77", "ticket[notes][0][body]": TEXT, "unused": "x"}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    jmllc.train(tickets(60), labels="tags", store=(store := tmp_path_factory.mktemp("store")))
    with local_client(store, store / "feedback.db") as client:
        yield client


@pytest.mark.parametrize(
    "body",
    [
        {"json": TICKET},
        {"content": json.dumps(TICKET), "headers": {"Content-Type": "application/x-www-form-urlencoded"}},
        {"data": FORM},
        {"data": FORM, "files": {"attachment": ("a.png", b"\x89PNG\xff")}},
        {"data": {"ticket": json.dumps(TICKET["ticket"])}},
    ],
    ids=["json", "curl", "form", "multipart", "json in a form"],
)
def test_any_body_makes_one_row_and_its_id_is_echoed(client, body):
    [usual] = ok(client.post("/predict", json={"instances": [TEXT]}))["predictions"]
    assert ok(client.post(PICK, **body))["predictions"] == [{"id": "77", **usual}]


def test_a_forms_numbers_are_numbers(pump_server, pump_store):
    row = jmllc.load(pump_store).schema.example() | {"flow": None, "reading": "R1"}
    form = {name: "" if value is None else str(value) for name, value in row.items()}
    picked = pump_server.client.post(f"/predict?pick={','.join(row)}", data=form)
    assert ok(picked) == ok(pump_server.client.post("/predict", json={"instances": [row]}))


def test_what_is_wrong_is_named(client):
    missing = client.post("/predict?pick=text:ticket.subject", json=TICKET)
    assert refusal(missing) == (422, "missing_path")
    assert "ticket.subject" in missing.json()["detail"][0]["msg"]
    for query, body, kind in [
        ("txet:ticket.id", {"json": TICKET}, "unknown_feature"),
        ("text:ticket.other", {"json": TICKET}, "value_type"),
        ("text:ticket.id,id:ticket.other", {"json": TICKET}, "value_type"),
        ("text:a,text:b", {"json": TICKET}, "invalid_option"),
        ("text", {"content": b"text=%ff"}, "form_invalid"),
        ("text", {"content": b""}, "missing_path"),
    ]:
        assert refusal(client.post(f"/predict?pick={query}", **body)) == (422, kind)


def test_a_doubtful_webhook_is_queued_without_the_rest_of_its_body(client):
    ok(client.post("/predict?pick=text:a,id:b&queue=true", json={"a": "zzz qqq", "b": 5, "secret": "x"}))
    assert eventually(lambda: take(client, 1))[0]["row"] == {"text": "zzz qqq", "id": 5}
