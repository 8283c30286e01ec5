import numpy as np
import pytest
from scipy.io import savemat
from scipy.sparse import csc_array

from jmllc.core.arrays import as_dense
from jmllc.data.later_data import LabelledInput
from jmllc.data.read_options import ReadOptions
from tests.data.examples import read
from tests.support import refused

X, Y = np.array([[1.5, 0], [0, 2], [3, 4]]), np.array([[1, 0], [0, 1], [1, 1]])


@pytest.mark.parametrize(
    ("arrays", "sparse"),
    [({"data": X, "target": 2 * Y.T - 1}, False), ({"X": csc_array(X), "Y": csc_array(Y)}, True)],
)
def test_layouts(tmp_path, arrays, sparse):
    savemat(tmp_path / "data.mat", arrays)
    dataset = read(tmp_path / "data.mat")
    assert (as_dense(dataset.sample.rows.numbers).tolist(), dataset.sample.Y.tolist()) == (X.tolist(), Y.tolist())
    assert (dataset.label_names, dataset.schema.sparse) == (["label1", "label2"], sparse)


def test_one_file_holds_both_splits(tmp_path):
    path = tmp_path / "data.mat"
    savemat(path, {"train_data": X, "train_target": Y.T, "test_data": X[:1] + 1, "test_target": Y[1:2].T})
    [batch] = LabelledInput(read(path), path, ReadOptions()).batches()
    assert (batch.rows.numbers.tolist(), batch.Y.tolist()) == ([[2.5, 1]], [[0, 1]])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"other": X}, "no array data. There are: 'other'"),
        ({"data": X, "target": Y[:2]}, "does not fit"),
        ({"data": "text"}, "not a matrix of numbers"),
        ({"data": X, "target": 2 * Y}, "row 1, column 'label1'.*not a label value"),
    ],
)
def test_faulty_files(tmp_path, arrays, message):
    savemat(tmp_path / "data.mat", arrays)
    with refused(message):
        read(tmp_path / "data.mat")
