"""The compose file as Compose resolves it, with its commands run as local processes."""

import contextlib
import json
import os
import re
import shlex
import shutil
import sqlite3
import sys
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest

from jmllc import JMLLC as Estimator
from jmllc import save
from jmllc.data import sample
from jmllc.options import declared
from jmllc.server.settings import Settings
from jmllc.store.versions import Store
from tests.generated import problem
from tests.processes import run, running
from tests.support import JMLLC, ROOT, clean_environment, cli, eventually, free_port, program


def services(*profiles, **variables):
    chosen = [f"--profile={name}" for name in profiles]
    command = [program("docker-compose"), "--env-file", os.devnull, *chosen, "config", "--format", "json"]
    return json.loads(run(*command, cwd=ROOT, env={"PATH": os.environ["PATH"], **variables}))["services"]


def mounts(service):
    return {mount["target"]: mount for mount in service.get("volumes", [])}


def local_command(service):
    """The service's command, with the host's path for each file under /data."""
    folder = mounts(service).get("/data", {}).get("source")
    return [word.replace('"/data/', f'"{folder}/') for word in service["command"]]


@dataclass
class Project:
    store: Path  # the volume
    host_store: Path

    def train(self, *profiles, **variables):
        return cli(*local_command(services(*profiles, **variables)["train"]), "--store", self.store)

    def environment(self, service, **more):
        given = {name: value for name, value in service["environment"].items() if value is not None}
        given["JMLLC_FEEDBACK"] = given["JMLLC_FEEDBACK"].replace("/feedback/", f"{self.store.parent}/")
        return clean_environment(**given, **more)

    @contextlib.contextmanager
    def retraining(self, **variables):
        service = services("retrain", **variables)["retrain"]
        environment = self.environment(service, JMLLC_STORE=str(self.store))
        with running(*JMLLC, *local_command(service), env=environment) as process:
            yield process

    @contextlib.contextmanager
    def api(self, **variables):
        service, port = services(MODEL_STORE=str(self.host_store), **variables)["api"], free_port()
        folders = {"/store": self.store, "/model_store": mounts(service)["/model_store"]["source"]}
        command = [folders.get(word, word) for word in service["command"]]
        environment = self.environment(service, JMLLC_PORT=str(port))
        with (
            running(*JMLLC, *command, env=environment) as process,
            httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as client,
        ):
            eventually(lambda: process.poll() is not None or client.get("/readyz").is_success)
            yield client

    @property
    def state(self):
        return Store(self.store).versions(), Store(self.store).current()

    def predict(self, client, **options):
        return client.post("/predict", json={"instances": [Store(self.store).load().schema.example()]}, **options)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "store", tmp_path / "model_store")


@pytest.fixture
def own_file(pumps, tmp_path):
    """The variables for a user's file, with spaces in its name and in its label column's."""
    (tmp_path / "my pumps.csv").write_text(pumps.read_text().replace("faults", "known faults", 1))
    return {
        "TRAIN_DIR": str(tmp_path),
        "TRAIN_FILE": "my pumps.csv",
        "TRAIN_LABELS": "known faults",
        "TRAIN_OPTIONS": "--preset paper --scale minmax",
    }


def test_the_api_waits_for_training_and_cannot_change_the_store():
    resolved = services()
    assert set(resolved) == {"train", "api"}
    assert resolved["api"]["depends_on"]["train"]["condition"] == "service_completed_successfully"
    written, read = (mounts(resolved[name])["/store"] for name in ("train", "api"))
    assert written["source"] == read["source"]
    assert (written.get("read_only", False), read["read_only"]) == (False, True)


@pytest.mark.parametrize("variable", ["HF_HOME", "JMLLC_CACHE"])
def test_what_training_caches_is_on_one_volume(variable):
    [folder], resolved = re.findall(rf"\b{variable}=(\S+)", (ROOT / "Dockerfile").read_text()), services("retrain")
    first, later = (
        [
            (m["type"], m["source"])
            for target, m in mounts(resolved[name]).items()
            if Path(folder).is_relative_to(target)
        ]
        for name in ("train", "retrain")
    )
    assert first == later == [("volume", "cache")]


def test_ports_are_on_loopback_unless_the_user_says_otherwise():
    everything = services("monitoring", "dask", "postgres", "retrain").values()
    assert {port["host_ip"] for service in everything for port in service.get("ports", [])} == {"127.0.0.1"}
    (port,) = services(API_ADDRESS="0.0.0.0", API_PORT="80")["api"]["ports"]
    assert (port["host_ip"], port["published"]) == ("0.0.0.0", "80")


def test_the_monitoring_profile_mounts_folders_that_exist():
    resolved = services("monitoring")
    bound = [m for name in ("prometheus", "grafana") for m in resolved[name]["volumes"] if m["type"] == "bind"]
    assert [Path(mount["source"]).is_dir() for mount in bound] == [True] * 3


def test_the_sample_is_served_by_default_and_trained_once(project):
    project.train()
    project.train()
    assert project.state == (["v1"], "v1")
    assert Store(project.store).card("v1")["data"]["name"] == sample.NAME
    with project.api() as client:
        assert project.predict(client).json()["model_version"] == "v1"
        assert client.get("/model").json()["feedback"] is None


def test_the_users_own_store_is_mounted_and_the_image_follows_its_arguments():
    resolved = services("dask", EXTRAS="embeddings")
    mount = mounts(resolved["api"])["/model_store"]
    assert (mount["type"], Path(mount["source"]), mount["read_only"]) == ("bind", ROOT / "model_store", True)
    builds = {(service["pull_policy"], service["build"]["args"]["EXTRAS"]) for service in resolved.values()}
    assert builds == {("build", "embeddings")}


def test_a_model_trained_on_the_host_is_served_and_so_are_later_ones(project, pump_store):
    def labels(client):
        return client.get("/model").json()["label_names"]

    shutil.copytree(pump_store, project.store)
    with project.api() as client:
        assert "leak" in labels(client)
        save(Estimator().fit(*problem(labels=2)), project.host_store, label_names=["a", "b"])
        eventually(lambda: labels(client) == ["a", "b"])
    with project.api() as client:
        assert labels(client) == ["a", "b"]
        save(Estimator().fit(*problem(labels=2)), project.host_store, label_names=["c", "d"], force=True)
        eventually(lambda: labels(client) == ["c", "d"])


def test_a_users_file_is_served_behind_a_key(project, own_file):
    save(Estimator().fit(*problem()), project.host_store)  # which gives way to the file that is named
    project.train(**own_file)
    assert Store(project.store).card("v1")["data"]["name"] == "my pumps.csv"
    with project.api(JMLLC_API_KEYS="secret", **own_file) as client:
        assert project.predict(client).status_code == 401
        assert project.predict(client, headers={"X-API-Key": "secret"}).status_code == 200


def test_every_setting_of_the_service_arrives_and_so_do_files_of_keys(tmp_path):
    own = {"store", "fallback_store", "host", "port", "feedback"}  # which Compose sets from variables of its own
    files = {f"JMLLC_{kind}_KEYS_FILE": str(tmp_path / kind) for kind in ("API", "FEEDBACK")}
    names = [*(declared(Settings).keys() - own), "api_keys", "feedback_keys"]
    given = {f"JMLLC_{name.upper()}": "7" for name in names}
    api = services(**given | files)["api"]
    arrived = {name: api["environment"].get(name) for name in given}
    assert arrived | {name: mounts(api)[arrived[name]]["source"] for name in files} == given | files
    assert services(**files)["api"]["environment"]["JMLLC_FEEDBACK"] == "/feedback/feedback.db"
    assert not any(services()["api"]["environment"].values())


def test_a_second_up_with_a_changed_file_keeps_the_corrections(project, own_file, tmp_path):
    variables = own_file | {"JMLLC_FEEDBACK_KEYS": "secret"}
    resolved = services("retrain", **variables)
    assert mounts(resolved["train"])["/feedback"] == mounts(resolved["retrain"])["/feedback"]
    project.train(**variables)
    with project.api(**variables) as client:
        body = {"instances": [Store(project.store).load().schema.example()], "labels": [["noise"]]}
        assert client.post("/feedback", json=body, headers={"X-API-Key": "secret"}).status_code == 200
    with project.retraining(RETRAIN_EVERY="", **variables) as once:
        assert once.wait(60) == 0
    file = tmp_path / "my pumps.csv"
    file.write_text("".join(file.read_text().splitlines(keepends=True)[:-1]))
    project.train(**variables)
    assert (project.state[1], Store(project.store).load().label_names[-1]) == ("v3", "noise")
    (tmp_path / "feedback.db").unlink()
    assert "the current model stays" in project.train(**variables).err


def test_a_restart_neither_retrains_nor_undoes_a_rollback(project, own_file):
    changed = own_file | {"TRAIN_OPTIONS": "--preset paper --scale standard"}
    project.train(**own_file)
    project.train(**changed)
    assert project.state == (["v1", "v2"], "v2")
    cli("models", "rollback", "--store", project.store)
    project.train(**changed)
    assert project.state == (["v1", "v2"], "v1")


def test_the_sample_never_replaces_a_users_model(project, own_file):
    project.train(**own_file)
    project.train()
    assert project.state == (["v1"], "v1")


def test_one_variable_switches_feedback_on_and_retraining_learns_from_it(project, own_file):
    variables = own_file | {"JMLLC_FEEDBACK_KEYS": "secret"}
    resolved = services("retrain", **variables)
    assert mounts(resolved["api"])["/feedback"] == mounts(resolved["retrain"])["/feedback"]
    assert mounts(resolved["api"])["/feedback"]["type"] == "volume"
    project.train(**variables)
    with project.api(**variables) as client, project.retraining(RETRAIN_EVERY="1", **variables):
        body = {"instances": [Store(project.store).load().schema.example()], "labels": [["noise"]]}
        assert client.post("/feedback", json=body).status_code == 401
        assert client.post("/feedback", json=body, headers={"X-API-Key": "secret"}).status_code == 200
        eventually(lambda: "noise" in client.get("/model").json()["label_names"])
    project.train(**variables)  # a restart
    with project.retraining(RETRAIN_EVERY="", **variables) as once:
        assert once.wait(60) == 0
    assert project.state == (["v1", "v2"], "v2")


@pytest.mark.parametrize(
    ("variables", "flags"),
    [
        ({}, []),
        ({"RETRAIN_EVERY": ""}, ["--once"]),
        ({"RETRAIN_EVERY": "1h"}, ["--once", "--no-once", "--every", "1h"]),
    ],
)
def test_retraining_keeps_up_unless_it_is_given_a_pace(variables, flags):
    service = services("retrain", **variables)["retrain"]
    assert shlex.split(service["command"][2].removeprefix("--words=")) == flags
    assert service["restart"] == ("no" if flags == ["--once"] else "unless-stopped")


def test_options_keep_a_semicolon_and_a_declined_model_does_not_stop_the_api(project, own_file):
    project.train(**own_file | {"TRAIN_OPTIONS": "--label-separator ; --kernel linear"})
    assert Store(project.store).card("v1")["settings"]["kernel"] == "linear"
    gated = f"--preset paper --test '{own_file['TRAIN_DIR']}/my pumps.csv' --promote-if-better"
    assert "Did not promote" in project.train(**own_file | {"TRAIN_OPTIONS": gated + " --lambda1 1e6"}).err
    assert project.state == (["v1", "v2"], "v1")


def test_a_store_that_cannot_be_read_does_not_give_way_to_another_model(pump_store, tmp_path):
    (tmp_path / "CURRENT").mkdir()  # which even root cannot read
    assert "chmod" in cli("serve", "--store", tmp_path, "--fallback-store", pump_store, "--workers", 2, code=2).err


def test_a_database_in_a_folder_of_the_host_has_no_files_beside_it(project, tmp_path):
    project.train()
    with project.api(JMLLC_FEEDBACK_KEYS="secret", FEEDBACK_DIR=str(tmp_path)) as client:
        body = {"instances": [Store(project.store).load().schema.example()], "labels": [["noise"]]}
        assert client.post("/feedback", json=body, headers={"X-API-Key": "secret"}).status_code == 200
        with contextlib.closing(sqlite3.connect(tmp_path / "feedback.db")) as reader:
            assert reader.execute("SELECT count(*) FROM jmllc_corrections").fetchall() == [(1,)]
            assert [path.name for path in tmp_path.glob("feedback*")] == ["feedback.db"]


def test_the_postgres_profile_gives_one_password_to_the_server_and_its_clients():
    url = "postgresql://jmllc@postgres/jmllc"
    resolved = services(
        "postgres", "retrain", JMLLC_FEEDBACK_KEYS="key", FEEDBACK_DATABASE=url, FEEDBACK_PASSWORD="p@ss"
    )
    assert resolved["postgres"]["environment"] == {"POSTGRES_USER": "jmllc", "POSTGRES_PASSWORD": "p@ss"}
    for client in (resolved[name]["environment"] for name in ("api", "retrain")):
        assert (client["JMLLC_FEEDBACK"], client["PGPASSWORD"]) == (url, "p@ss")


def test_the_dask_profile_trains_on_its_workers(project, own_file, tmp_path):
    program("dask")
    port, log = str(free_port()), tmp_path / "scheduler.log"
    variables = own_file | {"TRAIN_OPTIONS": "--dask tcp://scheduler:8786 --landmarks 50"}
    resolved = services("dask", **variables)
    assert mounts(resolved["worker"])["/data"] == mounts(resolved["train"])["/data"]

    def on_loopback(name):
        words = [word.replace("//scheduler", "//127.0.0.1") for word in local_command(resolved[name])]
        return [word.replace("0.0.0.0", "127.0.0.1").replace(":8786", f":{port}") for word in words]

    dask = [sys.executable, "-m", *resolved["scheduler"]["entrypoint"]]
    scheduler = [port if word == "8786" else word for word in on_loopback("scheduler")]
    worker = [*on_loopback("worker"), "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
    environment = clean_environment(TMPDIR=str(tmp_path))
    with (
        log.open("w") as errors,
        running(*dask, *scheduler, env=environment, stderr=errors),
        running(*dask, *worker, env=environment),
    ):
        run(*JMLLC, *on_loopback("train"), "--store", project.store, env=environment)
    assert "Receive client connection" in log.read_text()
    assert project.state == (["v1"], "v1")
