"""A real Dask scheduler with two worker processes, on loopback."""

import json
import subprocess

import numpy as np
import pandas as pd
import pytest

from jmllc import load
from tests.generated import frame, problem
from tests.support import JMLLC, clean_environment, cli, free_port, program

pytestmark = pytest.mark.filterwarnings("ignore")  # distributed's own, as it closes its sockets
OPTIONS = "--labels", "y*", "--preset", "paper", "--landmarks", 100

# Loaded by one worker, which dies in the middle of a fit once the trigger file exists.
FAULT = """
import os, pathlib, jmllc.training.decomposition as decomposition
def dask_setup(worker):
    total = decomposition.FeatureMap.total
    def dying(*arguments):
        return os._exit(9) if pathlib.Path({trigger!r}).exists() else total(*arguments)
    decomposition.FeatureMap.total = dying
"""


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    folder, table = tmp_path_factory.mktemp("parts"), frame(*problem(rows=60_000))
    for part in range(12):
        table[5000 * part : 5000 * (part + 1)].to_parquet(folder / f"{part:02}.parquet", index=False)
    return folder


@pytest.fixture(scope="module")
def single_process(parts, tmp_path_factory):
    store = tmp_path_factory.mktemp("single")
    cli("train", parts, *OPTIONS, "--store", store)
    return store


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    from distributed import Client

    folder, port = tmp_path_factory.mktemp("dask"), free_port()
    address, dask = f"tcp://127.0.0.1:{port}", program("dask")
    (folder / "fault.py").write_text(FAULT.format(trigger=str(folder / "trigger")))
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = [dask, "worker", address, "--no-nanny", "--nthreads", "1", *local]
    commands = [[dask, "scheduler", "--port", str(port), *local], worker, [*worker, "--preload", "fault.py"]]
    processes = [subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) for command in commands]
    try:
        with Client(address, timeout=90) as client:
            client.wait_for_workers(2, timeout=90)
        yield address, folder / "trigger", processes[-1]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def assert_same_model(store, other):
    ours, theirs = load(store), load(other)
    new = problem(seed=1)[0]
    np.testing.assert_allclose(ours.scorer.score(new).values, theirs.scorer.score(new).values, atol=1e-6)
    np.testing.assert_allclose(ours.calibration.slope, theirs.calibration.slope, rtol=1e-6)


def test_the_cluster_gives_the_same_model_and_predictions_even_if_a_worker_dies(
    scheduler, parts, single_process, tmp_path
):
    address, trigger, doomed = scheduler
    cli("train", parts, *OPTIONS, "--store", tmp_path / "whole", "--dask", address)
    assert_same_model(tmp_path / "whole", single_process)
    for name, options in {"here": [], "there": ["--dask", address]}.items():
        cli("predict", parts, "--store", single_process, "-o", tmp_path / f"{name}.parquet", *options)
    here, there = (np.stack(pd.read_parquet(tmp_path / f"{name}.parquet")["scores"]) for name in ("here", "there"))
    np.testing.assert_allclose(here, there, atol=1e-4)
    assert doomed.poll() is None
    trigger.touch()
    cli("train", parts, *OPTIONS, "--store", tmp_path / "wounded", "--dask", address)
    assert doomed.wait(30) == 9
    assert_same_model(tmp_path / "wounded", single_process)


def test_a_local_cluster_tunes_a_small_file(pumps, tmp_path):
    options = [pumps, "--labels", "faults", "--landmarks", "80", "--json", "--store"]
    expected = json.loads(cli("train", *options, tmp_path / "here").out)
    found = subprocess.check_output(
        [*JMLLC, "train", *options, tmp_path / "there", "--dask", "local"], env=clean_environment()
    )
    assert json.loads(found)["objective"] == pytest.approx(expected["objective"], rel=1e-8)
