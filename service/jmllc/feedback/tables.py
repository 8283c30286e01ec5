"""The database's schema. Users' text is inside JSON, where any character is safe, and keys are digests."""

from sqlalchemy import JSON, BigInteger, Boolean, Column, DateTime, Index, Integer, MetaData, String, Table

VERSION = 1
_KEY = String(32)

metadata = MetaData()

state = Table(  # one row
    "jmllc_feedback",
    metadata,
    Column("schema_version", Integer, nullable=False),
    Column("last_number", BigInteger, nullable=False),  # a forgotten correction's number is not used again
)

corrections = Table(
    "jmllc_corrections",
    metadata,
    Column("number", BigInteger, primary_key=True, autoincrement=False),  # in the order of commits
    Column("time", DateTime(timezone=True), nullable=False),
    Column("row_key", _KEY, nullable=False),
    Column("content_key", _KEY, nullable=False),
    Column("digest", _KEY, nullable=False),  # of all that one request said of the row
    Column("request_key", _KEY, index=True),  # from the caller's Idempotency-Key
    Column("verdict", JSON, nullable=False),
    Column("answer", JSON, nullable=False),
    Column("row", JSON, nullable=False),
    Index("jmllc_corrections_by_row", "row_key", "number"),
    Index("jmllc_corrections_by_content", "content_key", "number"),
)

labels = Table(
    "jmllc_labels",
    metadata,
    Column("key", _KEY, primary_key=True),
    Column("name", JSON, nullable=False),
    Column("since", BigInteger, nullable=False),
    Column("brought", Boolean, nullable=False),
)
