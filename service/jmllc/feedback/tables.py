"""The database's schema. Users' text is inside JSON, where any character is safe, and keys are digests."""

from typing import Any

from sqlalchemy import JSON, BigInteger, Boolean, Column, DateTime, Double, Index, Integer, MetaData, String, Table

# Version 2 added the tables from `retracted` on. Version 3 added that table's `request_key`, and a verdict's `unasked`.
# Version 4 added the table `weak`, and a verdict's `weak`.
VERSION = 4
_KEY = String(32)

metadata = MetaData()

state = Table(  # one row
    "jmllc_feedback",
    metadata,
    Column("schema_version", Integer, nullable=False),
    Column("last_number", BigInteger, nullable=False),  # a forgotten correction's number is not used again
)


def _correction_columns() -> list[Column[Any]]:
    return [
        Column("number", BigInteger, primary_key=True, autoincrement=False),  # in the order of commits
        Column("time", DateTime(timezone=True), nullable=False),
        Column("row_key", _KEY, nullable=False),
        Column("content_key", _KEY, nullable=False),
        Column("digest", _KEY, nullable=False),  # of all that one request said of the row
        Column("verdict", JSON, nullable=False),
        Column("answer", JSON, nullable=False),
        Column("row", JSON, nullable=False),
    ]


def _table_in_force(name: str) -> Table:
    return Table(
        name,
        metadata,
        *_correction_columns(),
        Column("request_key", _KEY, index=True),  # in version 1, a digest of the body too
        Index(f"{name}_by_row", "row_key", "number"),
        Index(f"{name}_by_content", "content_key", "number"),
    )


corrections = _table_in_force("jmllc_corrections")
weak = _table_in_force("jmllc_weak")  # labels that no person has checked, numbered together with the corrections

labels = Table(
    "jmllc_labels",
    metadata,
    Column("key", _KEY, primary_key=True),
    Column("name", JSON, nullable=False),
    Column("since", BigInteger, nullable=False),
    Column("brought", Boolean, nullable=False),
)

retracted = Table("jmllc_retracted", metadata, *_correction_columns(), Column("request_key", _KEY))

requests = Table(  # that came with an Idempotency-Key
    "jmllc_requests",
    metadata,
    Column("key", _KEY, primary_key=True),
    Column("payload", _KEY, nullable=False),
)

notes = Table(  # single values, which `database.Note` lists
    "jmllc_notes",
    metadata,
    Column("name", _KEY, primary_key=True),
    Column("value", JSON, nullable=False),  # in a list, since SQLite would store a bare number as no JSON
)

queue = Table(
    "jmllc_queue",
    metadata,
    Column("place", BigInteger, primary_key=True, autoincrement=False),  # in the order of arrival
    Column("row_key", _KEY, nullable=False),
    Column("repeat", Integer, nullable=False),  # a file's later lines with one key are kept only for the export
    Column("content_key", _KEY, nullable=False, index=True),
    Column("state", String(8), nullable=False),
    # Uniform from 0 to 1, so that an index gives random rows. It is from 1 to 2 for a row that came only because it
    # needs review, which says nothing of the other rows and so is never a random check.
    Column("draw", Double, nullable=False),
    Column("rank", Integer),  # the trainer's order, for the few rows that it has chosen
    Column("lease_until", Double, nullable=False),  # in seconds since 1970
    Column("drawn", Boolean, nullable=False, index=True),  # whether it is a random check
    Column("accepted", JSON(none_as_null=True)),  # if so, the highest precision at which each tag was accepted
    Column("row", JSON, nullable=False),
    Column("cells", JSON, nullable=False),  # its own columns, as they came
    Index("jmllc_queue_by_row", "row_key", "repeat", unique=True),
    Index("jmllc_queue_by_draw", "state", "draw"),
    Index("jmllc_queue_by_rank", "state", "rank"),
)
