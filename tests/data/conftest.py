import pytest

from jmllc import load
from tests.data.examples import saved, tickets
from tests.support import cli

QUICK = ["--preset", "paper", "--scale", "standard"]


@pytest.fixture
def write(tmp_path):
    return lambda content, name="data.csv": saved(tmp_path / name, content)


@pytest.fixture
def trained(tmp_path):
    """Trains into the store `tmp_path / "store"`, and gives the model, whatever the gate would say."""

    def train(path, *options):
        cli("train", path, *QUICK, *options, "--force", "--store", tmp_path / "store")
        return load(tmp_path / "store")

    return train


@pytest.fixture(scope="session")
def ticket_store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tickets")
    cli("train", saved(folder / "tickets.csv", tickets()), "--labels", "tags", *QUICK, "--store", folder / "store")
    return folder / "store"


@pytest.fixture(scope="session")
def ticket_model(ticket_store):
    return load(ticket_store)


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr("jmllc.data.table.CHUNK_ROWS", 64)
    monkeypatch.setattr("jmllc.data.delimited.BLOCK_CHARACTERS", 1500)
    monkeypatch.setattr("jmllc.data.formats.SECTION_ROWS", 100)
