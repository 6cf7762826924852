"""The running totals, as they stood at regular times."""

from typing import Any

from taskhand._store.db.tables.columns import Record, count, document, table_of


class SampleRow(Record, table=True):
    """What happened between two times is the difference of their samples."""

    __tablename__ = "sample"

    every_seconds: int = count(primary_key=True)
    at: int = count(primary_key=True)
    totals: Any = document()
    """By agent, and then by the name of the amount."""


SAMPLE = table_of(SampleRow)
