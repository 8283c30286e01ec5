"""Record what a release promises: python -m tests.release.record

Models, pickles and databases are written once for each format or schema, and never again. The snapshots may only grow.
"""

import json
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import pandas as pd

from jmllc.feedback.tables import VERSION as SCHEMA_VERSION
from jmllc.store.model_file import FORMAT_VERSION
from jmllc.store.versions import Store
from tests.feedback.clients import exported, local_client, send, take
from tests.generated import frame, problem, tickets, weakly_tagged
from tests.release.contract import CHANGED_ON_PURPOSE, HERE, loop_answers, losses, surface, trusted_answers
from tests.release.pickled import record_pickles
from tests.support import ROOT, cli


def tables():
    numbers = frame(*problem(rows=66)).round(3)
    pumps = pd.read_csv(ROOT / "examples/pumps.csv").head(66)
    mixed = pumps.assign(day=[f"2025-{1 + row % 12:02}-15" for row in range(66)], spare=pumps.index % 3 == 0)
    counts = frame((problem(rows=66, features=60)[0] > 1.2) * 2, problem(rows=66)[1])
    with_lists = tickets(66).assign(
        lands=[["India", "France", "India, France"][row % 3] for row in range(66)],
        embedding=list(map(str, numbers.filter(like="x").to_numpy().tolist())),
        y0=numbers["y0"].where(numbers.index % 4 > 0),
        y1=1 - numbers["y0"],
    )
    with_weak = weakly_tagged(66)
    with_weak.loc[30:59, "tags"] = ""
    return {
        "kernel": (numbers, "y*", "--preset", "paper"),
        "linear": (numbers, "y*", "--kernel", "linear", "--loss", "logistic"),
        "mixed": (mixed, "faults", "--kernel", "laplacian", "--scale", "rank"),
        "sparse-landmarks": (counts, "y*", "--kernel", "exponential", "--scale", "tfidf", "--landmarks", "30"),
        "catalogue": (tickets(66), "tags", "--catalogue", str(HERE / "catalogue.csv")),
        "text": (tickets(66), "tags"),
        "weak": (with_weak, "tags", "--weak-labels", "llm", "--blank-labels", "unknown"),
        "lists-and-rules": (with_lists, "tags,y*", "--blank-labels", "unknown", "--exclusive", "y0,y1"),
    }


def record_model(target, table, labels, *options):
    target.mkdir(parents=True)
    table.tail(6).to_csv(target / "rows.csv", index=False)
    with tempfile.TemporaryDirectory() as store:
        table.head(60).to_csv(Path(store, "train.csv"), index=False)
        cli("train", Path(store, "train.csv"), "--labels", labels, *options, "--store", store)
        shutil.copytree(Path(store, "v1"), target / "v1")
    (target / "CURRENT").write_text("v1\n")
    (target / "expected.jsonl").write_text(
        cli("predict", target / "rows.csv", "--store", target, "--output-format", "jsonl").out, "utf-8"
    )
    (target / "expected-trust.json").write_text(json.dumps(trusted_answers(target), indent=1) + "\n")


def record_corrections(target, store):
    target.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as folder:
        with local_client(shutil.copytree(store, Path(folder, "store")), Path(folder, "feedback.db")) as client:
            send(client, ["my parcel is late", "größe of the invoice"], labels=[["shipping"], ["billing", "new"]])
            send(client, ["my parcel is late"], known=[{"shipping": False, "login": True}])
            rows = [{"ticket_id": f"Q{at}", "text": f"search hangs {at}", "town": "Köln"} for at in range(12)]
            client.post("/queue", json={"instances": rows})
            skipped, *taken = take(client, 10)
            client.post("/queue/skip", json={"keys": [skipped["key"]]})
            for source, row in (("desk", taken[-1]), ("script", taken[0])):
                send(client, [row["instance"]], {"Idempotency-Key": source}, labels=[["bug"]], source=source)
            cli("feedback", "retract", "--source", "script", "--feedback", Path(folder, "feedback.db"))
            client.put("/catalogue", json={"catalogue": [{"label": "defect", "was": ["bug"]}]})
            client.put("/catalogue", json={"catalogue": [{"label": "login", "retired": True}]})
            send(client, [taken[1]["instance"]], labels=[["billing"]])
            send(client, [taken[3]["instance"]], labels=[["billing"]], weak=True, source="llm")
            cli("feedback", "forget", taken[2]["key"], "--feedback", Path(folder, "feedback.db"))
            (target / "expected-loop.json").write_text(json.dumps(loop_answers(client), indent=1) + "\n")
        (target / "ID").write_text(f"{Store(store).identity()}\n")
        with closing(sqlite3.connect(Path(folder, "feedback.db"))) as database:
            (target / "feedback.sql").write_text("\n".join(database.iterdump()) + "\n", "utf-8")
        (target / "expected.json").write_text(json.dumps(exported(Path(folder, "feedback.db")), indent=1) + "\n")


if __name__ == "__main__":
    folder = HERE / "models" / f"format-{FORMAT_VERSION}"
    for name, recipe in tables().items():
        if not (folder / name).exists():
            record_model(folder / name, *recipe)
    record_pickles(HERE / "pickles" / f"format-{FORMAT_VERSION}")
    if not (corrections := HERE / "feedback" / f"schema-{SCHEMA_VERSION}").exists():
        record_corrections(corrections, folder / "text")
    for name, today in surface(folder / "kernel").items():
        path = HERE / f"{name}.json"
        assert all(place.endswith(CHANGED_ON_PURPOSE) for place in losses(json.loads(path.read_text()), today))
        path.write_text(json.dumps(today, indent=1) + "\n")
