"""What the compose file resolves to. test_containers.py runs it."""

import re
import shlex
from pathlib import Path

import pytest

from jmllc.options import declared
from jmllc.server.settings import Settings
from tests.deploy.compose import services
from tests.support import ROOT, cli

PROFILES = ("monitoring", "dask", "postgres", "retrain")


def mounts(service):
    return {mount["target"]: mount for mount in service.get("volumes", [])}


def test_one_service_builds_the_image_and_the_others_never_pull_it():
    resolved = services(*PROFILES)
    assert [name for name, service in resolved.items() if "build" in service] == ["train"]
    ours = {name: one["pull_policy"] for name, one in resolved.items() if one["image"] == resolved["train"]["image"]}
    assert ours == {"train": "build"} | dict.fromkeys(["api", "retrain", "scheduler", "worker"], "never")


def test_extras_that_are_named_are_the_only_ones():
    assert services(EXTRAS="postgres", TRAIN_OPTIONS="--fresh")["train"]["build"]["args"]["EXTRAS"] == "postgres"


def test_a_plain_up_starts_two_services_and_mounts_the_users_own_store():
    resolved = services()
    assert set(resolved) == {"train", "api"}
    mount = mounts(resolved["api"])["/model_store"]
    assert (mount["type"], Path(mount["source"]), mount["read_only"]) == ("bind", ROOT / "model_store", True)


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
    everything = services(*PROFILES).values()
    assert {port["host_ip"] for service in everything for port in service.get("ports", [])} == {"127.0.0.1"}
    (port,) = services(API_ADDRESS="0.0.0.0", API_PORT="80")["api"]["ports"]
    assert (port["host_ip"], port["published"]) == ("0.0.0.0", "80")


def test_the_monitoring_profile_mounts_folders_that_exist():
    resolved = services("monitoring")
    bound = [m for name in ("prometheus", "grafana") for m in resolved[name]["volumes"] if m["type"] == "bind"]
    assert [Path(mount["source"]).is_dir() for mount in bound] == [True] * 3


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


def test_a_store_that_cannot_be_read_does_not_give_way_to_another_model(pump_store, tmp_path):
    (tmp_path / "CURRENT").mkdir()  # which even root cannot read
    assert "chmod" in cli("serve", "--store", tmp_path, "--fallback-store", pump_store, "--workers", 2, code=2).err


def test_the_postgres_profile_gives_one_password_to_the_server_and_its_clients():
    url = "postgresql://jmllc@postgres/jmllc"
    resolved = services(
        "postgres", "retrain", JMLLC_FEEDBACK_KEYS="key", FEEDBACK_DATABASE=url, FEEDBACK_PASSWORD="p@ss"
    )
    assert resolved["postgres"]["environment"] == {"POSTGRES_USER": "jmllc", "POSTGRES_PASSWORD": "p@ss"}
    for client in (resolved[name]["environment"] for name in ("api", "retrain")):
        assert (client["JMLLC_FEEDBACK"], client["PGPASSWORD"]) == (url, "p@ss")
