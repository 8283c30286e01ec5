"""`pick`, against the same row sent in the usual way, and the parameters and signatures that senders add."""

import hmac
import json
import shutil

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
def trained(tmp_path_factory):
    jmllc.train(tickets(60), labels="tags", store=(store := tmp_path_factory.mktemp("store")))
    return store


@pytest.fixture(scope="module")
def client(trained, tmp_path_factory):
    store = shutil.copytree(trained, tmp_path_factory.mktemp("served") / "store")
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


def test_a_forms_number_may_be_written_as_in_training_but_is_never_guessed(tmp_path):
    lines = [f"{n % 4}.{n * 37 % 1000:03},50;{'big' if n % 4 > 1 else 'small'}".removeprefix("0.") for n in range(60)]
    (tmp_path / "a.csv").write_text("\n".join(["amount;tags", *lines]))
    jmllc.train(tmp_path / "a.csv", labels="tags", store=tmp_path / "store")
    with local_client(tmp_path / "store", tmp_path / "feedback.db") as client:
        expected = ok(client.post("/predict", json={"instances": [[2500.5]]}))
        for written in ("2500.5", "2.500,50", "2500,5 €"):
            assert ok(client.post("/predict?pick=amount", data={"amount": written})) == expected
        assert refusal(client.post("/predict?pick=amount", data={"amount": "2.500"})) == (422, "value_type")


def test_a_query_takes_numbers_and_booleans_as_people_and_python_write_them(client):
    def answer(query):
        return ok(client.post(f"/predict?{query}", json={"instances": [TEXT]}))

    assert answer("precision=.9&threshold=.2&include_correlations=True") == answer(
        "precision=0.9&threshold=0.2&include_correlations=true"
    )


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


@pytest.mark.parametrize("own", ["triggeredByUser=5b10%3Aac8d", "user_id=a&user_key=a&user_key=b", "version=2&token"])
def test_a_senders_own_parameters_are_passed_over_only_with_pick(client, own):
    assert ok(client.post(f"{PICK}&top_k=1&{own}", json=TICKET)) == ok(client.post(f"{PICK}&top_k=1", json=TICKET))
    assert refusal(client.post(f"/predict?{own}", json={"instances": [TEXT]})) == (422, "unknown_field")


@pytest.mark.parametrize(("typed", "meant"), [("precison", "precision"), ("QUEUE", "queue"), ("topK", "top_k")])
def test_a_near_miss_of_an_option_is_refused(client, typed, meant):
    answer = client.post(f"{PICK}&triggeredByUser=1&{typed}=1", json=TICKET)
    assert refusal(answer) == (422, "unknown_field")
    assert f"Did you mean '{meant}'" in answer.text


def signed(key, body=TICKET):
    content = json.dumps(body).encode()
    signature = "sha256=" + hmac.new(key.encode(), content, "sha256").hexdigest()
    return {"content": content, "headers": {"X-Hub-Signature-256": signature}}


@pytest.mark.parametrize("header", ["X-Hub-Signature-256", "X-Hub-Signature"], ids=["GitHub", "Jira"])
def test_the_signature_in_githubs_documentation_stands_for_its_key(trained, header):
    signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    with local_client(trained, None, api_keys=("other", "It's a Secret to Everybody")) as client:

        def post(body="Hello, World!", signature=signature):
            return client.post("/predict?pick=text:Hello", content=body, headers={header: signature})

        assert refusal(post()) == (422, "missing_path")  # It is let in, though it has no row.
        for answer in post("Hello, World?"), post(signature=signature[:-1]), post(signature=b"sha256=\xff"):
            assert refusal(answer) == (401, "unauthorized")


def test_a_signature_has_its_keys_rights_but_only_on_predict(trained, tmp_path):
    for name in ("desk", "shop"):
        shutil.copytree(trained, tmp_path / "stores" / name)
    keys = {"api_keys": ("reader desk",), "feedback_keys": ("writer desk",)}
    with local_client(tmp_path, tmp_path / "feedback.db", stores=tmp_path / "stores", **keys) as client:
        usual = ok(client.post(f"/models/desk{PICK}", json=TICKET, headers={"X-API-Key": "reader"}))
        assert ok(client.post(f"/models/desk{PICK}", **signed("reader"))) == usual
        for path, key, status in [
            (f"desk{PICK}&queue=true", "writer", 200),
            (f"desk{PICK}&queue=true", "reader", 403),
            (f"shop{PICK}", "reader", 403),
            (f"absent{PICK}", "wrong", 401),
            (f"desk{PICK}", "", 401),
            ("desk/explain", "reader", 401),
            ("desk/queue/next", "writer", 401),
        ]:
            assert client.post(f"/models/{path}", **signed(key)).status_code == status, (path, key)


def test_a_signed_row_is_queued_and_an_unknown_signature_matters_only_where_keys_do(trained, client, tmp_path):
    assert ok(client.post(PICK, **signed("unknown"))) == ok(client.post(PICK, json=TICKET))
    store = shutil.copytree(trained, tmp_path / "store")
    with local_client(store, tmp_path / "feedback.db", feedback_keys=("writer",)) as keyed:
        path, body = "/predict?pick=text:a&queue=true", {"a": "zzz qqq"}
        assert refusal(keyed.post(path, **signed("unknown", body))) == (401, "unauthorized")
        ok(keyed.post(path, **signed("writer", body)))
        keyed.headers["X-API-Key"] = "writer"
        assert eventually(lambda: take(keyed, 1))[0]["row"] == {"text": "zzz qqq"}
