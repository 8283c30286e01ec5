import pytest

import jmllc
from tests.judge.shop import DEPARTMENTS, PARENTS, products
from tests.support import serving


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """train.csv, test.csv and a store, in which v1 is current and v2 is the same fit with rules."""
    folder = tmp_path_factory.mktemp("shop")
    products(1200, 0).to_csv(folder / "train.csv", index=False)
    products(2500, 1).to_csv(folder / "test.csv", index=False)
    where = {"data": folder / "train.csv", "store": folder / "store"}
    jmllc.train(**where, labels="tags", id="id", kernel="linear")
    jmllc.train(**where, reuse_settings=True, hierarchy=PARENTS, exclusive=DEPARTMENTS, no_promote=True)
    return folder


@pytest.fixture(scope="session")
def plain(shop):
    return jmllc.load(shop / "store", "v1")


@pytest.fixture(scope="session")
def ruled(shop):
    return jmllc.load(shop / "store", "v2")


@pytest.fixture(scope="session")
def ruled_server(shop):
    with serving(shop / "store", "--model", "v2") as server:
        yield server
