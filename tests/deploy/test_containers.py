"""The compose file on a container engine. `make compose-check` provides one, and runs these one at a time."""

import contextlib
import json
import re
import secrets
import shutil
import signal
import sqlite3
import subprocess
from dataclasses import dataclass
from pathlib import Path

import httpx
import pandas as pd
import pytest

from jmllc import JMLLC, save
from jmllc.data import sample
from tests.deploy.compose import compose
from tests.generated import problem, tickets
from tests.support import ROOT, eventually, free_port, unavailable
from tests.training.test_encoders import encoder_folder

PUMP = {"pump": "B", "temperature": 88, "vibration": 2.5, "pressure": 5.5, "flow": 120, "hours_since_service": 900}
CORRECTION = {"instances": [PUMP], "labels": [["noise"]]}
KEY = {"X-API-Key": "secret"}
OWN_PROFILES = ("--profile=dask", "--profile=retrain")  # the others need images from a registry
PATIENCE = 180  # seconds, on a machine that runs other tests too


@dataclass
class Stack:
    """A Compose project, with the variables that a user would keep in `.env`."""

    variables: dict
    client: httpx.Client
    data: Path
    host_store: Path

    def compose(self, *arguments, must_succeed=True):
        return compose(*arguments, variables=self.variables, must_succeed=must_succeed)

    def up(self, *profiles, build=False, **variables):
        """Start the services and wait for the API. Even a cached build takes seconds, so it is left out by default."""
        self.variables |= variables
        chosen = [f"--profile={name}" for name in profiles]
        self.compose(*chosen, "up", "--detach", *([] if build else ["--no-build"]))
        eventually(lambda: self.client.get("/readyz").is_success, PATIENCE)

    def in_api(self, *command):
        return self.compose("exec", "-T", "api", *command, must_succeed=False)

    def log(self, service):
        return self.compose("logs", "--no-log-prefix", service).stdout

    def model(self):
        return self.client.get("/model", headers=KEY).json()

    def card(self):
        return self.model()["card"]

    def wait_for(self, **expected):
        eventually(lambda: expected.items() <= self.model().items(), PATIENCE)

    def versions(self):
        """The versions in the volume's store, and the current one."""
        names = self.in_api("ls", "/store").stdout.split()
        current = self.in_api("cat", "/store/CURRENT").stdout.strip()
        return [name for name in names if re.fullmatch(r"v\d+", name)], current

    def predict(self, row=PUMP, path="/predict", **options):
        return self.client.post(path, json={"instances": [row]}, **options)


@pytest.fixture(scope="module")
def project():
    """The name of a project that no one else has, with its image built."""
    variables = {"COMPOSE_PROJECT_NAME": f"jmllc-check-{secrets.token_hex(4)}"}
    if compose("ps", variables=variables, must_succeed=False).returncode:
        unavailable("no container engine runs: start Docker, or see docs/deployment.md for podman")
    compose("build", variables=variables)
    yield variables
    if shutil.which("docker"):  # without it, the engine is a podman whose storage is thrown away
        subprocess.run(["docker", "image", "rm", f"{variables['COMPOSE_PROJECT_NAME']}-train"], capture_output=True)


@pytest.fixture
def stack(project, tmp_path):
    data, host_store, port = tmp_path / "data", tmp_path / "model_store", free_port()
    data.mkdir()
    host_store.mkdir()
    variables = project | {"TRAIN_DIR": data, "MODEL_STORE": host_store, "API_PORT": port}
    # With no connection kept, none outlives its container.
    limits = httpx.Limits(max_keepalive_connections=0)
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, limits=limits, trust_env=False) as client:
        stack = Stack(variables, client, data, host_store)
        yield stack
    print(stack.compose(*OWN_PROFILES, "logs", must_succeed=False).stdout)  # which pytest shows after a failure
    stack.compose(*OWN_PROFILES, "down", "--volumes", "--remove-orphans")


@pytest.fixture
def own_file(stack, pumps):
    """A user's training file, with spaces in its name and in its label column's."""
    file = stack.data / "my pumps.csv"
    file.write_text(pumps.read_text().replace("faults", "known faults", 1))
    stack.variables |= {"TRAIN_FILE": file.name, "TRAIN_LABELS": "known faults", "TRAIN_OPTIONS": "--preset paper"}
    return file


def save_model(store, *labels):
    save(JMLLC().fit(*problem(labels=len(labels))), store, label_names=list(labels), force=True)


def test_a_plain_up_serves_the_sample_until_the_host_has_a_model(stack):
    stack.up(build=True)
    assert "overheating" in stack.predict().json()["predictions"][0]["labels"]
    assert stack.client.get("/correlations").status_code == stack.client.get("/").status_code == 200
    assert (stack.card()["data"]["name"], stack.model()["feedback"]) == (sample.NAME, None)

    assert stack.in_api("id", "-u").stdout == "10001\n"
    assert "Read-only file system" in stack.in_api("touch", "/store/file").stderr
    assert "No module named 'dask'" in stack.in_api("python3", "-c", "import dask").stderr
    assert stack.in_api("python3", "-c", "import huggingface_hub, psycopg").returncode == 0
    # podman runs health checks only under systemd.
    health_check = json.loads(re.search(r"HEALTHCHECK.*?CMD (.*?)\n", (ROOT / "Dockerfile").read_text(), re.S)[1])
    assert stack.in_api(*health_check).returncode == 0
    assert "ConnectionRefusedError" in stack.in_api("env", "JMLLC_PORT=8001", *health_check).stderr

    stack.up()
    assert stack.versions() == (["v1"], "v1")
    for labels in (["a", "b"], ["c", "d"]):
        save_model(stack.host_store, *labels)
        stack.wait_for(label_names=labels)


def test_a_training_file_is_served_and_later_ups_undo_nothing(stack, own_file):
    save_model(stack.host_store, "a", "b")  # which gives way to the file that is named
    stack.up(TRAIN_OPTIONS="--preset paper --label-separator ; --scale minmax")
    assert (stack.card()["data"]["name"], stack.card()["settings"]["scale"]) == (own_file.name, "minmax")
    assert stack.predict().json()["model_version"] == "v1"

    stack.up(TRAIN_OPTIONS="--preset paper --scale standard")
    stack.wait_for(model_version="v2")
    stack.compose("run", "--rm", "train", "models", "rollback")
    stack.wait_for(model_version="v1")
    stack.up()
    assert stack.versions() == (["v1", "v2"], "v1")

    stack.up(TRAIN_OPTIONS=f"--lambda1 1e6 --test '/data/{own_file.name}' --promote-if-better")
    assert "Did not promote" in stack.log("train")
    assert stack.versions() == (["v1", "v2", "v3"], "v1")


def test_corrections_outlast_a_changed_file_and_a_down(stack, own_file):
    stack.up("retrain", JMLLC_FEEDBACK_KEYS="secret")
    assert stack.client.post("/feedback", json=CORRECTION).status_code == 401
    assert stack.client.post("/feedback", json=CORRECTION, headers=KEY).status_code == 200
    stack.wait_for(model_version="v2")
    assert "noise" in stack.model()["label_names"]
    rows = stack.card()["data"]["rows"]

    stack.compose("stop", "retrain")  # so that only the next `up` can learn from the changed file
    own_file.write_text("".join(own_file.read_text().splitlines(keepends=True)[:-1]))
    stack.up()
    stack.wait_for(model_version="v3")
    assert (stack.card()["data"]["rows"], stack.model()["label_names"][-1]) == (rows - 1, "noise")

    answer, corrections = stack.predict().json(), stack.client.get("/feedback", headers=KEY).json()
    stack.compose("--profile=retrain", "down")
    stack.up(TRAIN_FILE="", TRAIN_LABELS="", TRAIN_OPTIONS="")  # nor may the sample replace a user's model
    assert stack.versions() == (["v1", "v2", "v3"], "v3")
    assert stack.predict().json() == answer
    assert stack.client.get("/feedback", headers=KEY).json() == corrections


def test_keys_come_from_files_and_corrections_go_to_a_folder_of_the_host(stack, own_file, tmp_path):
    api_keys, feedback_keys, folder = tmp_path / "api keys", tmp_path / "feedback keys", tmp_path / "corrections"
    api_keys.write_text("old\nsecret\n")
    feedback_keys.write_text("writer\n")
    folder.mkdir()
    folder.chmod(0o777)
    stack.up(JMLLC_API_KEYS_FILE=api_keys, JMLLC_FEEDBACK_KEYS_FILE=feedback_keys, FEEDBACK_DIR=folder)
    assert (stack.predict().status_code, stack.predict(headers=KEY).status_code) == (401, 200)
    assert stack.client.post("/feedback", json=CORRECTION, headers=KEY).status_code == 403
    assert stack.client.post("/feedback", json=CORRECTION, headers={"X-API-Key": "writer"}).status_code == 200
    with contextlib.closing(sqlite3.connect(folder / "feedback.db")) as reader:
        assert reader.execute("SELECT count(*) FROM jmllc_corrections").fetchall() == [(1,)]
        assert [path.name for path in folder.iterdir()] == ["feedback.db"]

    stack.up("retrain", RETRAIN_EVERY="")
    eventually(lambda: "noise" in stack.model()["label_names"], PATIENCE)
    state = "ps", "--all", "--format", "{{.State}} {{.ExitCode}}", "retrain"
    eventually(lambda: stack.compose(*state).stdout == "exited 0\n", PATIENCE)

    (folder / "feedback.db").unlink()
    stack.up(JMLLC_OTHER_FEEDBACK=1)  # without which the API refuses to go on
    assert "the current model stays" in stack.log("train")
    assert stack.versions() == (["v1", "v2"], "v2")


def test_several_stores_are_served_and_each_takes_its_own_corrections(stack):
    save_model(stack.host_store / "first", "a", "b")
    stack.up(JMLLC_STORES="/model_store", JMLLC_FEEDBACK_KEYS="secret", JMLLC_WORKERS=2, TRAIN_OPTIONS="--preset paper")
    save_model(stack.host_store / "second", "c", "d", "e")
    row = [0.0] * 5
    for name, labels in {"first": 2, "second": 3}.items():
        path = f"/models/{name}/predict"
        eventually(lambda path=path: stack.predict(row, path).is_success, PATIENCE)
        assert len(stack.predict(row, path).json()["predictions"][0]["vector"]) == labels
    body = {"instances": [row], "labels": [["a"]]}
    assert stack.client.post("/models/first/feedback", json=body, headers=KEY).status_code == 200
    counts = [stack.client.get(f"/models/{name}/feedback", headers=KEY).json() for name in ("first", "second")]
    assert [one["corrections"] for one in counts] == [1, 0]


def test_the_plain_image_reads_parquet_and_runs_an_encoder(stack):
    tickets(80).to_parquet(stack.data / "tickets.parquet")
    encoder_folder(stack.data / "encoder")
    stack.up(TRAIN_FILE="tickets.parquet", TRAIN_LABELS="tags", TRAIN_OPTIONS="--preset paper --encoder /data/encoder")
    assert stack.card()["settings"]["encoder"] == "encoder"
    assert stack.predict("invoice refund payment").json()["predictions"][0]["labels"] == ["billing"]


def test_sigterm_stops_a_training(stack):
    # A container's first process ignores a signal that it has no handler for, and `train` has none.
    script = "import signal; print('before', flush=True); signal.raise_signal(signal.SIGTERM); print('after')"
    # With --rm, podman loses the exit code.
    done = stack.compose("run", "-T", "--entrypoint", "python3", "train", "-c", script, must_succeed=False)
    assert (done.returncode, done.stdout.split()[-1]) == (128 + signal.SIGTERM, "before"), done.stderr


# This is last, since it builds the image again with Dask.
def test_the_dask_profile_trains_on_its_workers(stack, own_file):
    pd.read_csv(own_file).to_parquet(stack.data / "pumps.parquet")
    stack.up("dask", build=True, TRAIN_FILE="pumps.parquet", TRAIN_OPTIONS="--dask tcp://scheduler:8786 --landmarks 50")
    assert stack.predict().json()["model_version"] == "v1"
    assert "Receive client connection" in stack.log("scheduler")
    eventually(lambda: stack.log("scheduler").count("Register worker") == 2, PATIENCE)
