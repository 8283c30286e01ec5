import shutil

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from jmllc.data.sample import write_sample
from tests.support import cli, serving

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JMLLC_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def pumps(tmp_path_factory):
    """The bundled sample: an id, a category, five numbers (one with gaps) and the list column `faults`."""
    return write_sample(tmp_path_factory.mktemp("pumps"), rows=400)


@pytest.fixture(scope="session")
def pump_store(pumps, tmp_path_factory):
    """A store with one tuned kernel model of the sample. Tests that change a store take `own_store`."""
    store = tmp_path_factory.mktemp("store")
    cli("train", pumps, "--labels", "faults", "--kernel", "rbf", "--store", store)
    return store


@pytest.fixture
def own_store(pump_store, tmp_path):
    return shutil.copytree(pump_store, tmp_path / "store")


@pytest.fixture(scope="session")
def pump_server(pump_store):
    with serving(pump_store) as server:
        yield server
