"""Each of several models has its own corrections, queue and catalogue, and one trainer keeps them all."""

import shutil
import subprocess

import psycopg
import pytest

from jmllc.feedback.corrections import address_for
from jmllc.store.versions import Store
from tests.feedback.clients import TICKETS, exported, local_client, ok, refusal, true_tags
from tests.processes import running
from tests.support import JMLLC, clean_environment, cli, eventually

LONG = "a name that is longer than any that PostgreSQL lets a schema have "
TEXTS = [line.partition(",")[2].rpartition(",")[0].strip('"') for line in TICKETS.read_text().splitlines()[1:41]]


@pytest.fixture
def stores(ticket_store, tmp_path):
    for name in ("one", "two"):
        shutil.copytree(ticket_store, tmp_path / "stores" / name)
    return tmp_path / "stores"


def correct(client, name, texts, tags_of=true_tags, **options):
    body = {"instances": texts, "labels": list(map(tags_of, texts))}
    return eventually(
        lambda: (answer := client.post(f"/models/{name}/feedback", json=body, **options)).status_code != 503 and answer
    )


@pytest.mark.parametrize("names", [("one", "two"), (f"{LONG}1", f"{LONG}2")])
def test_nothing_of_one_shows_under_another(names, ticket_store, database, tmp_path):
    first, second = names
    for name in names:
        shutil.copytree(ticket_store, tmp_path / "stores" / name)
    with local_client(None, database, stores=tmp_path / "stores") as client:
        same_key = {"headers": {"Idempotency-Key": "1"}}
        ok(correct(client, first, ["a secret"], lambda _: ["private"], **same_key))
        ok(client.post(f"/models/{first}/queue", json={"instances": ["a waiting secret"]}))
        ok(client.put(f"/models/{first}/catalogue", json={"catalogue": [{"label": "bug", "description": "secret"}]}))
        ok(correct(client, second, ["my parcel is late"], **same_key))
        for path in ("queue/rows", "queue/rows?state=waiting", "queue/export", "catalogue"):
            assert ["secret" in client.get(f"/models/{name}/{path}").text for name in names] == [True, False], path
        assert "private" not in client.get(f"/models/{second}/feedback").text
        assert ok(client.post(f"/models/{second}/queue/next"))["rows"] == []
        assert client.get("/progress").status_code == 404
    assert [[one["row"]["text"] for one in exported(address_for(database, name))] for name in names] == [
        ["a secret"],
        ["my parcel is late"],
    ]
    forgetful = cli("feedback", "stats", "--feedback", database, code=2).err
    assert "Name one model's" in forgetful or "?model=NAME" in forgetful


def test_postgresql_is_spared_a_connection_for_each_model(postgres, tmp_path):
    for at in range(20):
        (tmp_path / f"m{at}").mkdir()
    with local_client(None, address := postgres.new_database(), stores=tmp_path) as client:
        for at in range(20):
            ok(correct(client, f"m{at}", ["my parcel is late"]))
        with psycopg.connect(address) as connection:
            query = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"
            assert connection.execute(query).fetchone()[0] <= 6


@pytest.mark.parametrize(
    ("address", "own"),
    [
        ("work/feedback.db", "work/feedback-a b.db"),
        ("feedback", "feedback-a b.db"),
        ("work/", "work/a b.db"),
        ("stores/{model}/feedback.db", "stores/a b/feedback.db"),
        ("postgresql://me:p?w@host/db", "postgresql://me:p?w@host/db?model=a%20b"),
        ("postgresql://host/db?sslmode=require", "postgresql://host/db?sslmode=require&model=a%20b"),
        ("postgresql://host/{model}", "postgresql://host/a%20b"),
        ("host=there dbname=db", "host=there dbname=db model=a%20b"),
    ],
)
def test_where_a_models_database_is(address, own):
    assert address_for(address, "a b") == own


def test_a_feedback_key_writes_only_to_its_models(stores, tmp_path):
    for api_keys, status in [((), 401), (("reader",), 403)]:
        keys = {"api_keys": api_keys, "feedback_keys": ("writer one",)}
        with local_client(None, tmp_path / "feedback.db", stores=stores, **keys) as client:
            ok(correct(client, "one", TEXTS[:1], headers={"x-api-key": "writer"}))
            assert correct(client, "two", TEXTS[:1], headers={"x-api-key": "writer"}).status_code == status
            assert client.get("/models/two/queue/rows", headers={"x-api-key": "writer"}).status_code == status
            assert correct(client, "two", TEXTS[:1]).status_code == 401


def test_one_trainer_keeps_them_all(ticket_store, database, tmp_path):
    stores = tmp_path / "stores"
    for name in ("filed", "broken"):
        shutil.copytree(ticket_store, stores / name)
    shutil.copy(TICKETS, tmp_path / "filed.csv")
    (tmp_path / "broken.csv").write_text("")
    command = (
        *JMLLC,
        "learn",
        tmp_path / "{model}.csv",
        "--stores",
        stores,
        "--feedback",
        database,
        "--kernel",
        "linear",
    )
    with (
        local_client(None, database, stores=stores, reload_interval=0.02) as client,
        running(*command, env=clean_environment(), stderr=subprocess.PIPE, text=True) as trainer,
    ):

        def labels(name):
            return client.get(f"/models/{name}/model").json().get("label_names", [])

        (stores / "new").mkdir()
        assert refusal(client.get("/models/new/model")) == (503, "no_model")
        ok(correct(client, "new", TEXTS, lambda text: ["parcels" if "shipping" in true_tags(text) else "other"]))
        ok(correct(client, "filed", [f"my lawyer will write, {at}" for at in range(9)], lambda _: ["legal"]))
        eventually(lambda: labels("new") == ["other", "parcels"] and "legal" in labels("filed"), 120)
        assert "parcels" not in labels("filed")
        assert Store(stores / "filed").load().card["data"]["rows"] == 159
        assert labels("broken") == Store(ticket_store).load().label_names
        eventually(lambda: ok(client.get("/models/new/progress"))["trainer"]["state"] == "idle")
        shutil.rmtree(stores / "new")
        ok(correct(client, "filed", ["a lawyer again"], lambda _: ["legal"]))
        eventually(lambda: ok(client.get("/models/filed/progress"))["learned"] == 10)
        trainer.terminate()
        assert (trainer.wait(30), (stores / "new").exists()) == (0, False)
        assert "warning: broken: The round failed" in trainer.stderr.read()


def test_once_does_the_others_and_then_fails_for_one(stores, tmp_path):
    shutil.copy(TICKETS, tmp_path / "two.csv")
    (tmp_path / "one.csv").write_text("")
    options = "--stores", stores, "--feedback", tmp_path / "feedback.db", "--once"
    with local_client(None, tmp_path / "feedback.db", stores=stores) as client:
        ok(correct(client, "two", ["the app freezes today"]))
    said = cli("learn", tmp_path / "{model}.csv", *options, code=2).err
    assert ("learning failed for 'one'" in said, Store(stores / "two").current()) == (True, "v2")
    assert "the same file for every model" in cli("learn", TICKETS, *options, code=2).err
