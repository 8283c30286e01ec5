"""Who is shown the training rows, and what becomes of a row that is forgotten."""

import os
import shutil
import sys

import numpy as np
import pandas as pd
import pytest

from jmllc.store.versions import Store
from tests.feedback.clients import local_client, ok, refusal, send
from tests.processes import run
from tests.support import ROOT, cli

BODY = {"instances": [{"x": 0.5, "client": "Secret Bank"}]}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Every id and category has `secret` in it, and the card names some: two are alike, and rows break a rule."""
    folder, x = tmp_path_factory.mktemp("private"), np.random.default_rng(0).normal(size=90)
    clients = np.resize(["Secret Bank", "secret bank", "Secret Shop"], 90)
    tags = np.select([x > 1, x > 0], ["high;low", "high"], "low")
    table = pd.DataFrame({"id": [f"secret-{at}" for at in range(90)], "x": x, "client": clients, "tags": tags})
    table.to_csv(folder / "rows.csv", index=False)
    options = "--labels", "tags", "--id", "id", "--kernel", "rbf", "--exclusive", "high,low"
    cli("train", folder / "rows.csv", *options, "--store", folder / "store")
    return folder / "store"


@pytest.fixture
def store(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "store")


def answers(client, **headers):
    described = [client.get(path, headers=headers) for path in ("/model", "/openapi.json")]
    return [*described, client.post("/explain", json=BODY, headers=headers)]


def shown(client, **headers):
    return [response.is_success and "secret" in response.text.lower() for response in answers(client, **headers)]


def test_on_loopback_a_foreign_host_is_refused_wherever_rows_could_show(store, tmp_path):
    with local_client(store, tmp_path / "f.db") as client:
        assert shown(client) == [True] * 3
        foreign = {"host": "other.example:8000"}
        for response in (*answers(client, **foreign), client.get("/feedback", headers=foreign)):
            assert refusal(response) == (403, "not_loopback")
        ok(client.post("/predict", json=BODY, headers=foreign))
        ok(client.get("/correlations", headers=foreign))


@pytest.mark.parametrize(
    ("settings", "headers"),
    [
        ({"host": "0.0.0.0"}, {}),
        ({"host": "0.0.0.0", "feedback_keys": ("write",)}, {"x-api-key": "wrong"}),
        ({}, {"host": "tags.example", "x-forwarded-for": "203.0.113.7"}),
        ({}, {"x-forwarded-proto": "https"}),
        ({"root_path": "/tags"}, {"host": "tags.example"}),
    ],
)
def test_beyond_loopback_with_no_key_all_answers_and_nothing_of_a_row_shows(store, settings, headers):
    with local_client(store, None, **settings) as client:
        model, _, explained = map(ok, answers(client, **headers))
        assert shown(client, **headers) == [False] * 3
        assert explained["explanations"][0]["similar"] == []
        ok(client.post("/predict", json=model["example"], headers=headers))


def test_a_key_shows_them_anywhere(store):
    with local_client(store, None, host="0.0.0.0", api_keys=("read",)) as client:
        assert shown(client, host="tags.example", authorization="Bearer read") == [True, False, True]


@pytest.mark.parametrize("name", ["secret-7", "secret-new", None])
def test_a_forgotten_row_leaves_the_answers_at_once_and_the_disk_at_the_next_refit(store, tmp_path, name):
    """The first is in the training file too, and the last has no id."""
    database, row = tmp_path / "f.db", {"x": 0.5, "client": "Unique Client"} | ({"id": name} if name else {})
    versions, learn = Store(store), ("learn", "--once", "--store", store)

    def files_with_it():
        traces = [b"Unique Client", *[f"{name}\x94".encode("latin-1")] * bool(name)]  # as pickle ends a text
        files = (path for path in tmp_path.rglob("*") if path.is_file())
        return [path for path in files if any(trace in path.read_bytes() for trace in traces)]

    with local_client(store, database) as client:
        send(client, [row], labels=[["high"]])
        key = ok(client.get("/queue/rows"))["rows"][0]["key"]
    cli(*learn)
    with local_client(store, database) as client:
        assert "Unique Client" in client.get("/model").text
        cli("feedback", "forget", name or key, "--feedback", database)
        assert "Unique Client" not in client.get("/model").text
        assert ok(client.post("/explain", json={"instances": [row]}))["explanations"][0]["similar"] == []
    assert files_with_it()
    assert "which held rows that have been forgotten" in cli(*learn).err
    assert (files_with_it(), versions.versions()) == ([], ["v3"] if name == "secret-7" else ["v1", "v3"])
    with local_client(store, database) as client:
        assert shown(client) == [True] * 3


def test_telemetry_is_off_before_the_libraries_start(tmp_path):
    script = """
import os, sys, jmllc
from tests.generated import tickets
from tests.training.test_encoders import encoder_folder
from jmllc.training.pretrained import downloaded
from pathlib import Path
VARIABLES = {"onnxruntime": "ORT_DISABLE_TELEMETRY", "huggingface_hub": "HF_HUB_DISABLE_TELEMETRY"}
assert not VARIABLES.keys() & sys.modules.keys()
seen = {}
def on_event(event, told):
    if event == "import" and told[0] in VARIABLES:
        seen.setdefault(told[0], os.environ.get(VARIABLES[told[0]]))
sys.addaudithook(on_event)
jmllc.train(tickets(40), labels="tags", encoder=encoder_folder(Path(sys.argv[1])))
try:
    downloaded("not a name", [])
except ValueError:
    print(sorted(seen.items()))
"""
    environment = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name}
    printed = run(sys.executable, "-c", script, tmp_path / "encoder", env=environment, cwd=ROOT)
    assert printed.strip() == "[('huggingface_hub', '1'), ('onnxruntime', '1')]"
