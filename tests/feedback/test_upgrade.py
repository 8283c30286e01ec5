"""The released sample of schema 1, on each kind of database."""

import json
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import psycopg

from jmllc.feedback.database import Database
from tests.feedback.clients import exported, local_client, ok
from tests.release.contract import HERE, losses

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
    assert (version_of(database), exported(database)) == (3, corrections)
