import shutil

import pytest

from tests.feedback.clients import local_client
from tests.feedback.postgres import postgres_server
from tests.support import ROOT, cli


@pytest.fixture(scope="session")
def postgres():
    with postgres_server() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path):
    """The address of an empty database of each kind."""
    if request.param == "sqlite":
        return str(tmp_path / "feed back?.db")
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture(scope="session")
def trained_tickets(tmp_path_factory):
    store = tmp_path_factory.mktemp("tickets")
    cli("train", ROOT / "examples/tickets.csv", "--labels", "tags", "--kernel", "linear", "--store", store)
    return store


@pytest.fixture
def ticket_store(trained_tickets, tmp_path_factory):
    """A copy for each test, since a store remembers the database that it is served with."""
    return shutil.copytree(trained_tickets, tmp_path_factory.mktemp("tickets") / "store")


@pytest.fixture
def store(trained_tickets, tmp_path):
    return shutil.copytree(trained_tickets, tmp_path / "store")


@pytest.fixture
def client(ticket_store, database):
    with local_client(ticket_store, database) as client:
        yield client
