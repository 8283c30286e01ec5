from datetime import date
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.data.examples import moment, read, values
from tests.support import told


@pytest.fixture
def parquet(tmp_path):
    def save(column):
        pq.write_table(pa.table({"v": column, "x": [1, 2], "tags": [["a"], ["b"]]}), tmp_path / "data.parquet")
        return tmp_path / "data.parquet"

    return save


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pa.array(np.array([1.5, 2], np.float16)), [1.5, 2]),
        (pa.array([Decimal("1.125"), None]), [1.125, None]),
        (pa.array([Decimal(7), None]), [7, None]),
        (pa.array([True, None]), [1, None]),
        (pa.array(["b", None]).dictionary_encode(), ["b", ""]),
        (pa.array(["b", "c"], pa.large_string()), ["b", "c"]),
        (pa.array([b"b", b"c"]), ["b", "c"]),
        (pa.array([date(2025, 1, 31), None]), [moment("2025-01-31"), None]),
        (pa.array([10**9, None], pa.timestamp("ns", "+01:00")), [1, None]),
    ],
    ids=lambda value: str(getattr(value, "type", "")),
)
def test_column_types(parquet, column, expected):
    assert values(read(parquet(column), "tags"), "v") == expected


@pytest.mark.parametrize(
    ("column", "ids"),
    [
        (pa.array([Decimal(10**20 + 1), Decimal(2)]), ["100000000000000000001", "2"]),
        (pa.array([2**63 - 1, 2]), [2**63 - 1, 2]),
        (pa.array([b"\xff\x00", b"\x01\x02"], pa.binary(2)), ["ff00", "0102"]),
        (pa.array([b"\xff", None]), ["ff", None]),
    ],
)
def test_ids_lose_nothing(parquet, column, ids):
    assert read(parquet(column), "tags", id="v").sample.ids.tolist() == ids


def test_a_column_of_nulls_is_set_aside(parquet):
    assert told(read(parquet(pa.nulls(2)), "tags").notes) == ["Set aside 'v': empty."]
