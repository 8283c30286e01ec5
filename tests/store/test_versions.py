import subprocess
import sys

import pytest

from jmllc.errors import StoreError
from jmllc.store.versions import Store

COPY = "import sys, pathlib; from jmllc.store.versions import Store; store = Store(pathlib.Path(sys.argv[1])); "


def grown(path, count):
    store = Store(path)
    for _ in range(count):
        store.promote(store.add(store.load()))
    return store


def test_rollback_walks_back_through_the_promotions(own_store):
    store = grown(own_store, 2)
    store.promote("1")
    assert [store.rollback() for _ in range(3)] == ["v3", "v2", "v1"]
    with pytest.raises(StoreError, match="no earlier"):
        store.rollback()


def test_prune_spares_the_current_version_and_the_rollback_target_and_numbers_are_not_reused(own_store):
    store = grown(own_store, 2)
    store.add(store.load())
    assert store.prune(0) == ["v1", "v4"]
    assert store.add(store.load()) == "v5"
    assert store.rollback() == "v2"


def test_a_damaged_version_cannot_be_promoted(own_store):
    store = Store(own_store)
    (own_store / store.add(store.load()) / "model.joblib").write_bytes(b"")
    with pytest.raises(StoreError, match="truncated"):
        store.promote("v2")
    assert store.current() == "v1"


@pytest.mark.parametrize("name", ["../v1", "v9", "v1/.."])
def test_only_versions_can_be_named(own_store, name):
    with pytest.raises(StoreError, match="no version"):
        Store(own_store).load(name)


@pytest.mark.parametrize("step", range(1, 11))
def test_a_job_killed_at_any_step_harms_nothing(own_store, step):
    killer = f"""
import itertools, os
count, sync = itertools.count(1), os.fsync
os.fsync = lambda file: os._exit(9) if next(count) == {step} else sync(file)
store.promote(store.add(store.load()))"""
    assert subprocess.run([sys.executable, "-c", COPY + killer, own_store]).returncode == 9
    store = Store(own_store)
    before = store.load().version
    assert all(store.load(name) for name in store.versions())
    grown(own_store, 1)
    assert store.rollback() == before
    assert not list(own_store.glob(".unfinished*"))


def test_a_write_that_runs_out_of_space_harms_nothing(own_store):
    limited = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (20000, 20000)); store.add(store.load())"
    result = subprocess.run([sys.executable, "-c", COPY + limited, own_store], capture_output=True, text=True)
    assert "Stored models are unharmed" in result.stderr
    assert (Store(own_store).versions(), Store(own_store).load().version) == (["v1"], "v1")
    assert not list(own_store.glob(".unfinished*"))


def test_jobs_at_once_get_versions_of_their_own(own_store):
    script = COPY + "[store.promote(store.add(store.load())) for _ in range(5)]"
    jobs = [subprocess.Popen([sys.executable, "-c", script, own_store]) for _ in range(3)]
    assert [job.wait() for job in jobs] == [0, 0, 0]
    assert [Store(own_store).load(name).version for name in Store(own_store).promoted()].count("v16") == 1
    assert len(Store(own_store).promoted()) == 16
