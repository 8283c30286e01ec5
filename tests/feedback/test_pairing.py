"""A database and its store know each other."""

import shutil
import subprocess

import pytest
from psycopg.conninfo import conninfo_to_dict

from jmllc.store.versions import Store
from tests.feedback.clients import TICKETS, exported, local_client, ok, refusal, send
from tests.feedback.test_upgrade import restore
from tests.release.contract import HERE
from tests.support import JMLLC, clean_environment, cli, eventually

ROW = {"ticket_id": "X1", "text": "the coupon was not honoured"}


def correct(store, database, **settings):
    with local_client(store, database, **settings) as client:
        send(client, [ROW], labels=[["billing"]])


def train_anew(store):
    cli("train", TICKETS, "--labels", "tags", "--kernel", "linear", "--store", store)
    return store


def test_a_mistyped_path_is_refused_and_makes_no_database(store, tmp_path):
    correct(store, tmp_path / "feedback.db")
    options = "--store", store, "--feedback", tmp_path / "fedback.db"
    served = subprocess.run(
        [*JMLLC, "serve", *options], env=clean_environment(), capture_output=True, text=True, timeout=60
    )
    assert (served.returncode, "feedback.db" in served.stderr) == (2, True)
    for command in (["train"], ["learn", "--once"]):
        assert "--other-feedback" in cli(*command, *options, code=2).err
    assert not (tmp_path / "fedback.db").exists()
    correct(store, tmp_path / "fedback.db", other_feedback=True)
    assert "fedback.db" in cli("train", "--store", store).err


def test_a_database_that_holds_nothing_binds_nobody(store, tmp_path):
    with local_client(store, tmp_path / "trial.db") as client:
        ok(client.get("/progress"))
    correct(store, tmp_path / "real.db")
    correct(train_anew(tmp_path / "other"), tmp_path / "trial.db")


def test_a_trainer_on_another_store_is_refused(store, database, tmp_path):
    correct(store, database)
    learn = "learn", "--once", "--store", train_anew(tmp_path / "other"), "--feedback", database
    assert "holds the rows of another store" in cli(*learn, code=2).err
    cli(*learn, "--other-feedback")
    cli(*learn)


def test_a_moved_database_is_still_the_stores_and_a_store_moves_with_the_one_inside_it(store, tmp_path):
    correct(store, tmp_path / "f.db")
    shutil.move(tmp_path / "f.db", store / "work.db")
    cli("train", "--store", store, "--feedback", store / "work.db", "--reuse-settings")
    moved = shutil.move(store, tmp_path / "moved")
    cli("train", "--store", moved, "--reuse-settings")
    assert Store(moved).load().card["data"]["feedback"]["corrections"] == 1


def test_no_password_reaches_the_store(store, postgres, monkeypatch):
    address = postgres.new_database()
    address += ("&" if "?" in address else "?") + "sslpassword=hunter2"
    password = conninfo_to_dict(address).get("password", "hunter2")
    correct(store, address)
    cli("train", "--store", store, "--feedback", address, "--reuse-settings")
    monkeypatch.setenv("PGPASSWORD", password)
    said = cli("train", "--store", store, "--reuse-settings").err
    assert "Applied 1 corrections" in said
    kept = said.encode() + b"".join(path.read_bytes() for path in store.rglob("*") if path.is_file())
    assert not any(secret in kept for secret in (b"hunter2", b"password="))


@pytest.mark.parametrize("is_from_an_earlier_release", [False, True])
def test_a_new_store_with_an_old_name_does_not_get_the_earlier_teams_rows(is_from_an_earlier_release, tmp_path):
    stores, database = tmp_path / "stores", tmp_path / "feedback.db"
    shutil.copytree(HERE / "models/format-3/text", stores / "desk")
    restore(str(tmp_path / "feedback-desk.db"))
    with local_client(tmp_path, database, stores=stores) as client:
        if not is_from_an_earlier_release:
            assert ok(client.get("/models/desk/queue/rows"))["rows"]
        shutil.rmtree(stores / "desk")
        shutil.move(train_anew(tmp_path / "new"), stores / "desk")
        assert refusal(client.get("/models/desk/queue/rows")) == (409, "other_store")
        body = {"instances": [ROW["text"]], "labels": [["billing"]]}
        assert refusal(client.post("/models/desk/feedback", json=body)) == (409, "other_store")
        ok(client.post("/models/desk/predict", json={"instances": [ROW["text"]]}))
        assert "another store" in cli("learn", "--once", "--stores", stores, "--feedback", database, code=2).err
        assert Store(stores / "desk").versions() == ["v1"]
        (tmp_path / "feedback-desk.db").rename(tmp_path / "archive.db")
        eventually(lambda: client.post("/models/desk/feedback", json=body).is_success)
    assert len(exported(tmp_path / "feedback-desk.db")) == 1
