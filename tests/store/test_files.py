import os
import pickle

import joblib
import numpy as np
import pytest

from jmllc import load
from jmllc.errors import StoreError
from jmllc.store.model_file import FORMAT_VERSION, content_digest


@pytest.fixture
def file(own_store):
    return own_store / "v1" / "model.joblib"


def test_plain_joblib_reads_alpha_s_and_b(file):
    saved = joblib.load(file)
    assert saved["alpha"].shape == (len(saved["support"]), len(saved["label_names"]))
    np.testing.assert_allclose(saved["alpha"] @ saved["S"], saved["coef"], atol=1e-12)
    np.testing.assert_allclose(saved["b"] @ saved["S"], saved["intercept"], atol=1e-12)


def test_arrays_are_mapped_so_that_workers_share_them(file):
    assert not load(file).scorer.support.flags.owndata
    assert not load(file).scorer.support.flags.writeable


@pytest.mark.parametrize("share", [0, 0.0001, 0.001, 0.3, 0.9, 0.9999])
def test_a_truncated_file_says_so(file, share):
    file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
    with pytest.raises(StoreError, match="is truncated"):
        load(file)


def test_no_changed_byte_goes_unnoticed(file, random):
    original, example = file.read_bytes(), load(file).schema.example()
    expected, messages = load(file).predict_proba(example), []
    for place in random.integers(64, len(original) - 3, 60):
        damaged = file.with_name(f"{place}.joblib")
        damaged.write_bytes(original[:place] + bytes([original[place] ^ 0x10]) + original[place + 1 :])
        try:
            np.testing.assert_array_equal(load(damaged).predict_proba(example), expected)  # the byte was padding
        except StoreError as error:
            messages.append(str(error))
    assert sum("altered or damaged" in message for message in messages) >= 55


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": FORMAT_VERSION + 1}, "newer format"),
        ({"S": np.eye(2)}, "shape"),
        ({"intercept": np.full(6, np.nan)}, "finite"),
    ],
)
def test_contents_are_checked_even_with_a_right_digest(file, change, message):
    saved = joblib.load(file) | change
    joblib.dump(saved | {"digest": content_digest(saved)}, file)
    with pytest.raises(StoreError, match=message):
        load(file)


class MakesFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("wrap", [lambda trap: trap, lambda trap: {"format_version": 1, "S": np.array([trap], object)}])
def test_loading_runs_no_code(wrap, tmp_path):
    joblib.dump(wrap(MakesFolder(tmp_path / "made")), tmp_path / "model.joblib")
    with pytest.raises(StoreError, match="foreign"):
        load(tmp_path / "model.joblib")
    assert not (tmp_path / "made").exists()
    joblib.load(tmp_path / "model.joblib")
    assert (tmp_path / "made").exists()


@pytest.mark.parametrize(
    "content", [b"a,b\n1,2\n", b"hi", pickle.dumps({"weights": [1]}), pickle.dumps([1], protocol=4)]
)
def test_other_files_are_foreign(content, tmp_path):
    (tmp_path / "model.joblib").write_bytes(content)
    with pytest.raises(StoreError, match="foreign"):
        load(tmp_path / "model.joblib")
