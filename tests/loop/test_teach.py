"""`jmllc teach` and `jmllc learn` as real processes."""

import contextlib
import os
import signal
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import psutil
import pytest

import jmllc
from jmllc.commands import Listener, Training
from jmllc.feedback import queue
from jmllc.feedback.database import Database
from jmllc.loop.trainer import open_loop
from tests.feedback.clients import INBOX, TICKETS, exported, ok, review, send, take, upload
from tests.feedback.postgres import is_alive
from tests.processes import running
from tests.support import JMLLC, ROOT, clean_environment, cli, eventually, free_port, refused, serving, teaching


def has_learned(client, rows):
    return eventually(lambda: client.get("/progress").json().get("learned") == rows, 120)


def trainer_of(process):
    return next(one for one in psutil.Process(process.pid).children() if "spawn_main" in str(one.cmdline()))


def test_it_suggests_from_the_first_row_stops_on_ctrl_c_and_goes_on_where_it_stopped(tmp_path):
    (tmp_path / "tags.csv").write_text("label,description\nshipping,parcel courier box\nlogin,password sign in\n")
    store, options = tmp_path / "store", (INBOX, "--catalogue", tmp_path / "tags.csv")
    with teaching(store, *options) as (process, client):
        assert any(row["labels"] for row in review(client, 20))
        has_learned(client, 20)
        family = psutil.Process(process.pid).children()
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(30) == 0
        assert "Traceback" not in process.stderr.read()
        eventually(lambda: not any(map(is_alive, family)))
    with teaching(store, *options) as (process, client):
        assert ok(client.get("/progress")).items() >= {"checked": 20, "waiting": 580, "learned": 20}.items()
        trainer_of(process).kill()
        review(client, 20)
        has_learned(client, 40)
        trainer = trainer_of(process)
        process.kill()
        eventually(lambda: not is_alive(trainer))
    assert jmllc.load(store).predict_labels(["my parcel is late"]) == [["shipping"]]


def test_it_starts_with_nothing(tmp_path):
    with teaching(tmp_path / "store") as (_, client):
        assert [client.get(path).status_code for path in ("/", "/healthz", "/model")] == [200, 200, 503]
        assert take(client, 1) == []
        ok(client.post("/queue", json={"instances": ["my parcel is late", "search hangs", "the courier never came"]}))
        review(client, 3)
        has_learned(client, 3)
    assert "no current model" in cli("serve", "--store", tmp_path / "empty", code=2).err


def pumps_with_flags():
    table = pd.read_csv(ROOT / "examples/pumps.csv").head(60)
    return table.drop(columns="faults").join(table["faults"].str.get_dummies(";").add_prefix("is_").head(20))


def partly_tagged():
    table = pd.read_csv(TICKETS).head(60)
    return table.assign(tags=table["tags"].head(20))


@pytest.mark.parametrize(
    ("table", "options", "checked"),
    [
        (lambda: pd.read_csv(TICKETS).head(60), {}, 60),
        (partly_tagged, {}, 20),
        (partly_tagged, {"unlabelled": "keep"}, 60),
        (lambda: partly_tagged().rename(columns={"tags": "topics"}), {"labels": "topics"}, 20),
        (pumps_with_flags, {"labels": "is_*"}, 20),
    ],
)
def test_the_tags_that_a_file_has_count_as_checked(table, options, checked, tmp_path):
    table().to_csv(tmp_path / "rows.csv", index=False)
    path, store = tmp_path / "f.db", tmp_path / "store"
    for _ in range(2):
        open_loop(tmp_path / "rows.csv", Training(feedback=str(path), **options), store, 100, 200, Listener())
    with contextlib.closing(Database(str(path))) as database, database.snapshot() as snapshot:
        assert (len(exported(path)), queue.counts(snapshot)["waiting"]) == (checked, 60 - checked)
    cli("learn", "--once", "--feedback", path, "--store", store)
    trained = jmllc.train(table().head(checked), **{"labels": "tags"} | options)
    assert jmllc.load(store).label_names == trained.label_names
    assert jmllc.load(store).schema.kinds == trained.schema.kinds


def test_a_database_has_one_trainer_and_a_killed_one_loses_nothing(store, database):
    learn, learned = ("learn", TICKETS, "--store", store, "--feedback", database), []
    with serving(store, "--feedback", database, "--workers", 2) as server:
        client = server.client
        upload(client, INBOX.read_bytes())
        for kill in (True, True, False):
            with running(*JMLLC, *learn, env=clean_environment()) as trainer, ThreadPoolExecutor(5) as pool:
                for rows in pool.map(lambda _: review(client, 4), range(5)):
                    learned += [row["instance"]["ticket_id"] for row in rows]
                eventually(lambda: client.get("/progress").json()["trainer"]["state"] != "absent")
                if kill:
                    eventually(lambda: client.get("/progress").json()["trainer"]["state"] == "training")
                    continue
                has_learned(client, 60)
                assert "already running" in cli(*learn, "--once", code=2).err
                send(client, ["one more, when it is idle"], labels=[[]])
                has_learned(client, 61)
                trainer.terminate()
                assert trainer.wait(30) == 0
        assert client.get("/progress").json()["trainer"]["state"] == "absent"
    assert sorted(one["id"] for one in exported(database)[:60]) == sorted(set(learned))


def test_naming_the_tags_column_later_takes_it_out_of_the_features(tmp_path):
    partly_tagged().rename(columns={"tags": "Topics"}).to_csv(file := tmp_path / "rows.csv", index=False)
    (tmp_path / "tags.csv").write_text("label\nbilling\nbug\n")
    feedback, store = str(tmp_path / "f.db"), tmp_path / "store"
    for labels, features in ((None, ["text", "Topics"]), ("Topics", ["text"])):
        open_loop(file, Training(feedback=feedback, labels=labels), store, 100, 200, Listener())
        cli("learn", "--once", "--feedback", feedback, "--store", store, "--catalogue", tmp_path / "tags.csv")
        assert jmllc.load(store).schema.names == features
    with refused("'text' is a column that the model reads"):
        open_loop(file, Training(feedback=feedback, labels="text"), store, 100, 200, Listener())


def test_the_trainer_outlives_a_damaged_database(tmp_path):
    database = tmp_path / "store" / "feedback.db"
    with teaching(tmp_path / "store", INBOX) as (process, client):
        trainer = trainer_of(process)
        with database.open("r+b") as file, contextlib.closing(sqlite3.connect(database)) as connection:
            eventually(lambda: not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0])
            connection.close()
            backup = file.read()
            os.pwrite(file.fileno(), b"\xff" * (len(backup) - 100), 100)
            report = next(line for line in process.stderr if "malformed" in line)
            os.pwrite(file.fileno(), backup, 0)
        assert report.startswith("warning")
        review(client, 3)
        has_learned(client, 3)
        assert trainer_of(process) == trainer


@pytest.mark.parametrize(
    ("stop", "code", "words"),
    [(signal.SIGKILL, 2, "stopped in its first round"), (signal.SIGINT, 0, "")],
)
def test_a_trainer_that_is_stopped_as_it_starts_leaves_a_message_and_no_traceback(tmp_path, stop, code, words):
    command = *JMLLC, "teach", "--store", tmp_path / "store", "--port", free_port(), "--no-browser"
    with running(*command, env=clean_environment(), stderr=subprocess.PIPE, text=True) as process:
        eventually(lambda: any("spawn_main" in str(one.cmdline()) for one in psutil.Process(process.pid).children()))
        trainer = trainer_of(process)
        eventually(lambda: any("numpy" in one.path for one in trainer.memory_maps()))  # It is amid its imports.
        trainer.send_signal(stop)
        if stop == signal.SIGINT:  # Ctrl-C reaches both.
            process.send_signal(stop)
        printed = process.communicate(timeout=30)[1]
    assert (process.returncode, words in printed, "Traceback" in printed) == (code, True, False)
