"""What POST /feedback stores, on each kind of database, as `jmllc feedback` shows it."""

import csv
import io
import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote

import pandas as pd
import psycopg
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import text

import jmllc
from jmllc.feedback.database import Database
from tests.feedback.clients import exported, local_client, ok, refusal, send
from tests.feedback.postgres import PASSWORD
from tests.support import cli, free_port

LATE = {"ticket_id": "T1", "text": "my parcel is late again today"}
LOCKED = {"ticket_id": "T2", "text": "help, my account is locked"}


def latest(database):
    table = cli("feedback", "export", "--feedback", database, "--output-format", "csv").out
    return list(csv.DictReader(io.StringIO(table, newline="")))


def test_every_correction_is_kept_and_the_latest_word_wins(client, database):
    send(client, [LATE, LOCKED], labels=[["shipping", "bug"], []])
    send(client, [LATE], known=[{"bug": False, " refund ": True}])
    send(client, [{"ticket_id": 3.0, "text": "=1+1 \0 x"}], known=[{"login": True}])
    send(client, [{"ticket_id": "3", "text": "=2+2"}], labels=[["billing"]])
    first, *_ = history = exported(database)
    assert [one["id"] for one in history] == ["T1", "T2", "T1", "3", "3"]
    assert (first["row"], first["labels"], first["model_version"]) == (LATE, ["bug", "shipping"], "v1")
    assert first["model_said"]["labels"] == ["shipping"]
    assert abs((datetime.now(UTC) - datetime.fromisoformat(first["time"])).total_seconds()) < 300
    assert [list(row.values()) for row in latest(database)] == [
        # billing, bug, login, refund, shipping
        ["T1", LATE["text"], "0", "0", "0", "1", "1"],
        ["T2", LOCKED["text"], "0", "0", "0", "", "0"],  # checked before there was a refund label
        ["3", "'=2+2", "1", "0", "0", "0", "0"],
    ]


def test_a_retry_does_no_harm(client, database):
    for _ in range(2):
        send(client, [LATE, LOCKED, LATE], labels=[["bug"], ["login"], ["billing"]])
    assert len(exported(database)) == 3
    for labels, key in [("shipping", "a"), ("login", "b"), ("shipping", "a")]:  # the retry comes after a newer word
        send(client, [LATE], {"Idempotency-Key": key}, labels=[[labels]])
    assert exported(database)[-1]["labels"] == ["login"]
    send(client, [LATE], labels=[["shipping"]])  # a change of mind
    other = client.post("/feedback", json={"instances": [LOCKED], "labels": [[]]}, headers={"Idempotency-Key": "a"})
    assert refusal(other) == (422, "idempotency_key_reused")
    assert exported(database)[-1]["labels"] == ["shipping"]


def test_a_late_retry_never_undoes_a_newer_correction(client, database):
    send(client, [LATE], labels=[["bug"]])
    send(client, [LATE], {"Idempotency-Key": "stores nothing"}, labels=[["bug"]])
    send(client, [LATE], labels=[["shipping"]])
    reordered = json.dumps({"labels": [["bug"]], "instances": [dict(reversed(LATE.items()))]}, indent=2)
    headers = {"Idempotency-Key": "stores nothing", "Content-Type": "application/json"}
    assert client.post("/feedback", content=reordered, headers=headers).status_code == 200
    assert [one["labels"] for one in exported(database)] == [["bug"], ["shipping"]]


def test_a_row_with_no_id_is_known_by_its_content(own_store, database):
    names = "pump", "temperature", "vibration", "pressure", "flow", "hours_since_service"
    row = dict(zip(names, ["A", 61, 2.1, 5.4, None, 700], strict=True))
    spelt_otherwise = dict(reversed(row.items())) | {"pump": " A", "temperature": 61.0, "faults": "x", "reading": None}
    with local_client(own_store, database) as client:
        send(client, [list(row.values())], labels=[["leak"]])
        send(client, [spelt_otherwise, row | {"flow": 0}], labels=[[], []])
    assert [(one["flow"], one["leak"]) for one in latest(database)] == [("", "0"), ("0.0", "0")]


def test_lists_are_the_same_content_however_they_are_spelt(random, tmp_path):
    sets = [list(random.choice(["red", "green", "blue", "grey"], 2, replace=False)) for _ in range(40)]
    rows = pd.DataFrame({"vector": list(random.normal(size=(40, 3))), "colours": sets, "tags": ["p", "q"] * 20})
    jmllc.train(rows, labels="tags", preset="paper", store=tmp_path)
    with local_client(tmp_path, tmp_path / "f.db") as client:
        send(client, [{"vector": [1, -0.0, 2.5], "colours": ["red", "blue", "red"]}], labels=[["p"]])
        send(client, [{"vector": [1.0, 0, 2.5], "colours": ["blue", " red"]}], labels=[["q"]])
    assert [list(row.values()) for row in latest(tmp_path / "f.db")] == [["[1.0,0.0,2.5]", '["blue","red"]', "0", "1"]]


def test_a_request_is_stored_whole_or_not_at_all(client, database):
    send(client, ["the first"], known=[{f"new {number}": True for number in range(1995)}])
    two = {"instances": [LATE, LOCKED]}
    for body, expected in [
        ({"instances": [LATE, {"txet": "a"}], "labels": [[], []]}, "unknown_feature"),
        ({"instances": [LATE, LATE | {"ticket_id": [1]}], "labels": [[], []]}, "value_type"),
        (two, "invalid_option"),
        (two | {"labels": [[]]}, "invalid_option"),
        (two | {"labels": ["bug", "login"]}, "invalid_option"),
        (two | {"known": [{"bug": True}, {"bug": 1}]}, "invalid_option"),
        (two | {"known": [{"bug": True}, {}]}, "invalid_option"),
        (two | {"labels": [[], []], "known": [{"bug": True}] * 2}, "invalid_option"),
        (two | {"label": [[], []]}, "unknown_field"),
        (two | {"known": [{"bug": True}, {"bug": True, "bug ": False}]}, "invalid_label"),
        *((two | {"labels": [[], [name]]}, "invalid_label") for name in (" ", "a\nb", "x" * 201)),
        (two | {"labels": [["fits"], ["does not"]]}, "too_many_labels"),
        (two | {"labels": [[], list(map(str, range(3000)))]}, "too_many_labels"),
    ]:
        assert refusal(client.post("/feedback", json=body)) == (422, expected)
    assert len(exported(database)) == 1
    send(client, [LATE], labels=[["x" * 200, "new 7"]])  # the 2,000th
    cli("feedback", "forget", exported(database)[0]["key"], "--feedback", database)
    assert client.get("/feedback").json()["new_labels"] == ["new 7", "x" * 200]


def test_overruling_is_counted_once_for_each_row(client, database):
    send(client, [LATE, LOCKED], labels=[["shipping"], ["bug", 'a\\ "new" one']])
    send(client, [LATE], known=[{"billing": False}])
    send(client, ["the courier never came here"], known=[{"login": True}])  # nobody checked shipping
    figures = json.loads(cli("feedback", "stats", "--feedback", database, "--json").out)
    assert figures == client.get("/feedback").json()
    [version] = figures["versions"]
    assert (figures["corrections"], version["rows"], version["overruled"]) == (4, 3, 2)
    assert {label.pop("label"): tuple(label.values()) for label in version["labels"]} == {
        "login": (0, 1, 1),
        "bug": (0, 0, 1),
        'a\\ "new" one': (0, 0, 1),
        "shipping": (1, 0, 0),
    }
    assert "overruled 2 of the 3 rows checked (66.7%)" in cli("feedback", "stats", "--feedback", database).out
    families = {family.name: family.samples for family in text_string_to_metric_families(client.get("/metrics").text)}
    assert {(one.labels["label"], one.labels["outcome"]): one.value for one in families["jmllc_feedback_tags"]} == {
        ("shipping", "confirmed"): 1,
        ("login", "removed"): 1,
        ("login", "added"): 1,
        ("bug", "added"): 1,
        ("", "added"): 1,
    }
    assert families["jmllc_rows"][0].value == 0


def test_a_forgotten_row_is_gone(client, database):
    send(client, [LATE, LOCKED, LATE["text"]], labels=[["secret label"], [], ["bug"]])
    outcome = cli("feedback", "forget", "T1", "--feedback", database)
    assert "2 corrections" in outcome.out
    assert "deletes the versions that hold them" in outcome.out
    assert [one["id"] for one in exported(database)] == ["T2"]
    if "://" not in database:
        left = b"".join(path.read_bytes() for path in Path(database).parent.iterdir())
        assert [words in left for words in (b"account", b"parcel", b"secret")] == [True, False, False]
    assert "'T1'" in cli("feedback", "forget", "T1", "--feedback", database, code=2).err


def test_another_schema_version_is_left_alone(client, database):
    send(client, [LATE], labels=[[]])
    other = Database(database)
    with other.backend.transaction(writing=True) as connection:
        connection.execute(text("UPDATE jmllc_feedback SET schema_version = 99"))
    other.close()
    assert client.post("/feedback", json={"instances": [LOCKED], "labels": [[]]}).status_code == 503
    assert "Upgrade jmllc" in cli("feedback", "stats", "--feedback", database, code=2).err


def test_a_wrong_address_is_named_without_its_password(tmp_path, postgres):
    (tmp_path / "notes.txt").write_text("not a database\n" * 100)
    for address, expected in [
        (tmp_path / "absent.db", "no such file"),
        (tmp_path / "notes.txt", "not a database"),
        ("mysql://me:hunter2@localhost/tags", "postgresql://"),
        ("postgresql://me:hunter2@localhost:port/tags", "USER:PASSWORD"),
        (postgres.url().replace(PASSWORD, "a@hunter2"), "%40"),
        (f"postgresql://127.0.0.1:{postgres.port}/hunter2@127.0.0.1/tags", "%2F"),
        (postgres.url().replace(PASSWORD, "hunter2%"), "%25"),
        (f"postgres://jmllc:hunter2@127.0.0.1:{postgres.port}/postgres", "authentication failed"),
        (f"host=127.0.0.1 port={postgres.port} user=jmllc password=hunter2", "authentication failed"),
    ]:
        message = cli("feedback", "stats", "--feedback", address, code=2).err
        assert expected in message
        assert "hunter2" not in message
    assert not (tmp_path / "absent.db").exists()


def test_libpqs_own_addresses_reach_the_database(ticket_store, postgres):
    url = postgres.new_database()
    keywords = f"host=127.0.0.1 port={postgres.port} user=jmllc password={PASSWORD} dbname={url.rpartition('/')[2]}"
    with local_client(ticket_store, keywords) as client:
        send(client, [LATE], labels=[[]])
    assert len(exported(url.replace("@", f"@127.0.0.1:{free_port()},"))) == 1


def test_a_url_names_the_server_user_and_database_that_it_does_for_libpq(postgres):
    with psycopg.connect(postgres.url(), autocommit=True) as connection:
        connection.execute("""CREATE ROLE "a+b@c" LOGIN PASSWORD 'a+b'""")
        connection.execute('CREATE DATABASE "a+b c"')
    who = "SELECT current_user, current_database(), inet_server_addr(), current_setting('application_name')"
    for url in [
        f"postgresql://jmllc:{PASSWORD}@{quote(str(postgres.data), safe='')}:{postgres.port}/postgres",
        f"postgresql://127.0.0.1:{postgres.port}/a+b%20c?user=a+b@c&password=a+b&application_name=x+y",
        f"postgres://a+b%40c:a+b@/postgres?host={postgres.data}&port={postgres.port}",
    ]:
        with psycopg.connect(url) as connection:
            expected = connection.execute(who).fetchone()
        for address in (url, url.replace("postgresql:", "postgresql+psycopg:")):
            with closing(Database(address)) as database, database.snapshot() as snapshot:
                assert tuple(snapshot.connection.exec_driver_sql(who).one()) == expected


def test_forgetting_says_when_a_reader_keeps_the_text_in_the_file(ticket_store, tmp_path, monkeypatch):
    monkeypatch.setattr("jmllc.feedback.database.SCRUB_TRIES", 1)
    path = tmp_path / "f.db"
    with local_client(ticket_store, path) as client:
        send(client, [LATE], labels=[[]])
    with closing(sqlite3.connect(path, isolation_level=None)) as reader:
        reader.execute("BEGIN").execute("SELECT * FROM jmllc_corrections").fetchall()
        assert "another program is reading" in cli("feedback", "forget", "T1", "--feedback", path, code=2).err
        reader.execute("COMMIT")
        cli("feedback", "forget", "T1", "--feedback", path, code=2)
        assert not any(b"parcel" in file.read_bytes() for file in tmp_path.iterdir())


def test_many_can_ask_for_the_figures_at_once(client):
    send(client, [LATE | {"ticket_id": number} for number in range(3000)], labels=[["bug"]] * 3000)
    with ThreadPoolExecutor(10) as pool:
        assert {ok(one)["rows"] for one in pool.map(client.get, ["/feedback"] * 10)} == {3000}


def test_a_request_can_be_taken_back_even_before_it_arrives(client, database):
    def take_back(key):
        return ok(client.delete("/feedback", headers={"Idempotency-Key": key}))["withdrawn"]

    send(client, [LATE], {"Idempotency-Key": "meant"}, labels=[["shipping"]])
    send(client, [LATE, LOCKED], {"Idempotency-Key": "slip"}, labels=[["typo"], []])
    assert [take_back("slip"), take_back("slip"), take_back("overtaken")] == [2, 0, 0]
    for key in ("slip", "overtaken"):
        send(client, [LATE], {"Idempotency-Key": key}, labels=[["typo"]])
    assert [one["labels"] for one in exported(database)] == [["shipping"]]
    assert ok(client.get("/feedback"))["new_labels"] == []
    assert refusal(client.delete("/feedback")) == (422, "invalid_option")
    body = {"instances": [LOCKED], "labels": [[]]}
    assert refusal(client.post("/feedback?database=other", json=body)) == (409, "other_database")
