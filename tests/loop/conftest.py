from tests.feedback.conftest import client, database, postgres, store, ticket_store, trained_tickets

__all__ = ["client", "database", "postgres", "store", "ticket_store", "trained_tickets"]
