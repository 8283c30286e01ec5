"""The loop's database: people's corrections, the queue of rows to check, and edits of the catalogue.

The service imports `corrections`, `overruling`, `sources` and `rows` at once. The rest loads SQLAlchemy, so it waits.
"""
