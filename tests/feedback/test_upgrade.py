"""The released sample of schema 1, on each kind of database."""

import csv
import json
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import psycopg

from jmllc.feedback.database import Database
from tests.feedback.clients import exported, local_client, ok, send
from tests.release.contract import HERE, losses
from tests.support import cli

RECORD = HERE / "feedback/schema-1"
KILLED_UPGRADE = """
import os, sys
from jmllc.feedback.database import Database
with Database(sys.argv[1]).writing():
    os.kill(os.getpid(), 9)
"""


def restore(address):
    dump = (RECORD / "feedback.sql").read_text("utf-8")
    if "://" not in address:
        with closing(sqlite3.connect(address)) as database:
            database.executescript(dump)
        return
    dump = re.sub(r'("jmllc_labels" VALUES.*,)([01])\);', r"\1'\2');", dump.replace("DATETIME", "TIMESTAMPTZ"))
    with psycopg.connect(address, autocommit=True) as connection:
        connection.execute(f"SET TIME ZONE UTC; {dump}")


def version_of(address):
    with closing(Database(address)) as database, database.snapshot() as snapshot:
        return snapshot.version


def test_an_upgrade_that_is_killed_harms_nothing_and_the_next_keeps_everything(database, tmp_path):
    restore(database)
    assert subprocess.run([sys.executable, "-c", KILLED_UPGRADE, database]).returncode == -9
    corrections = exported(database)
    assert version_of(database) == 1
    assert not list(losses(json.loads((RECORD / "expected.json").read_text()), corrections))
    with local_client(shutil.copytree(HERE / "models/format-2/text", tmp_path / "store"), database) as client:
        assert ok(client.post("/queue", json={"instances": ["my parcel is late", "a new row"]})) == {"queued": 1}
    assert (version_of(database), exported(database)) == (4, corrections)


def test_what_schema_2_stored_while_a_tag_was_retired_says_nothing_of_it(store, tmp_path):
    with local_client(store, path := tmp_path / "f.db") as client:
        send(client, ["it crashes", "it is late"], labels=[["bug"], ["shipping"]])
        ok(client.put("/catalogue", json={"catalogue": [{"label": "bug", "retired": True}]}))
        send(client, ["it crashes", "it freezes"], labels=[["login"], []])
        identity = ok(client.get("/queue"))["database"]
    with closing(sqlite3.connect(path)) as database:
        database.executescript(
            "UPDATE jmllc_corrections SET verdict = json_remove(verdict, '$.unasked');"
            "ALTER TABLE jmllc_retracted DROP COLUMN request_key; UPDATE jmllc_feedback SET schema_version = 2"
        )
    with local_client(store, path) as client:
        assert ok(client.get("/queue"))["database"] == identity
    printed = cli("feedback", "export", "--feedback", path, "--output-format", "csv").out
    assert [row["bug"] for row in csv.DictReader(printed.splitlines())] == ["1", "", ""]
