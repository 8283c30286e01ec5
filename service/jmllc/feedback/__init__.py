"""People's corrections, in a database. Only `connection`, `tables` and `database` import SQLAlchemy."""
