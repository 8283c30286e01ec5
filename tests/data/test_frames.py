import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import feather

from jmllc.data.files import digest_of
from jmllc.data.later_data import LabelledInput
from jmllc.data.read_options import ReadOptions
from tests.data.examples import assert_holds, label_sets, read, tickets, types, values
from tests.support import refused


def with_pandas(records):
    frame = pd.DataFrame(records, index=pd.Index(range(5, 5 + 7 * len(records), 7), name="shuffled"))
    return frame.astype({"city": "category", "due": "datetime64[ns]", "count": "Int64"})


def with_polars(records):
    return pl.DataFrame(records).with_columns(pl.col("city").cast(pl.Categorical), pl.col("due").str.to_date())


LIBRARIES = [with_pandas, with_polars, lambda records: with_polars(records).lazy(), pa.Table.from_pylist]


@pytest.mark.parametrize("frame_of", LIBRARIES)
def test_a_frame_is_read_as_its_file_is(write, frame_of, small_chunks):
    records = tickets(150)
    assert_holds(read(frame_of(records), "tags"), records)
    from_file = read(write(records), "tags")
    batches = list(LabelledInput(from_file, frame_of(records), ReadOptions()).batches())
    np.testing.assert_array_equal(np.vstack([batch.rows.numbers for batch in batches]), from_file.sample.rows.numbers)
    np.testing.assert_array_equal(np.vstack([batch.Y for batch in batches]), from_file.sample.Y)
    assert np.concatenate([batch.ids for batch in batches]).tolist() == [row["ticket"] for row in records]


@pytest.mark.parametrize("frame_of", LIBRARIES)
def test_the_digest_follows_the_content(frame_of):
    records = tickets()
    digest = digest_of([frame_of(records)])
    assert digest == digest_of([frame_of(tickets())]) == read(frame_of(records), "tags").origin["digest"]
    records[-1]["count"] += 1
    assert digest != digest_of([frame_of(records)])


def test_what_only_pandas_can_hold():
    frame = pd.DataFrame(
        {
            0: pd.arrays.SparseArray([0.5, 0, 2]),
            "mixed": ["a", 7, pd.NA],
            "month": pd.period_range("2025-01", periods=3, freq="M"),
            "band": pd.cut([1, 5, 9], [0, 4, 10]),
            "took": pd.to_timedelta(["90s", None, "1h"]),
            "tags": [{"b", "a"}, np.array(["a"]), ("b", 3)],
        }
    )
    dataset = read(frame, "tags", categorical="band")
    assert types(dataset) == {"0": "number", "took": "number"} | dict.fromkeys(["mixed", "month", "band"], "category")
    assert values(dataset, "mixed") == ["a", "7", ""]
    assert values(dataset, "month")[0] == "2025-01"
    assert values(dataset, "took") == [90, None, 3600]
    assert label_sets(dataset) == [["a", "b"], ["a"], ["3", "b"]]


def test_a_feather_file(tmp_path):
    feather.write_feather(pa.Table.from_pylist(tickets()), tmp_path / "data.feather", chunksize=7)
    assert_holds(read(tmp_path / "data.feather", "tags"), tickets())


def test_other_things_are_refused_by_name():
    with refused("not a ndarray"):
        read(np.zeros((3, 3)), "tags")


def test_codes_that_a_frame_calls_categories_are_categories_and_so_are_bins(write):
    numbers = pd.Series(np.arange(60) * 7 % 5)
    frame = pd.DataFrame(
        {
            "code": numbers.astype("category"),
            "grade": pd.Categorical(numbers, ordered=True),
            "bin": pd.cut(numbers, [-1, 2, np.inf]),
            "span": pd.cut(numbers, [0, 2.5, 9], right=False),
            "tags": ["a", "b"] * 30,
        }
    )
    assert types(read(frame, "tags")) == {"code": "category", "grade": "number", "bin": "category", "span": "category"}
    assert types(read(write(frame[["bin", "tags"]].to_csv(index=False)), "tags")) == {"bin": "category"}
