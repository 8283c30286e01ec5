import random

import pytest

from tests.feedback.conftest import client, database, postgres, store, ticket_store, trained_tickets

__all__ = ["client", "database", "postgres", "store", "ticket_store", "trained_tickets"]


@pytest.fixture(autouse=True)
def seeded_queue():
    """The queue draws from the standard generator, and what a loop learns depends on its draws."""
    random.seed(0)
