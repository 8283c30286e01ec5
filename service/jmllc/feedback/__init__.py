"""The database of people's corrections, queued rows and edits of the catalogue, which training reads too.

The service imports `corrections`, `stored_rows` and `agreement` at once. The others load SQLAlchemy, so they wait.
"""
