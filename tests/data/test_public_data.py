import pytest

from jmllc.core.arrays import is_sparse
from jmllc.data.later_data import LabelledInput
from jmllc.data.read_options import ReadOptions
from tests.data.examples import read
from tests.support import public_data

SHAPES = {  # training rows, test rows, features, labels
    "emotions/emotions-{}.arff": (391, 202, 72, 6),
    "scene/scene-{}.arff.gz": (1211, 1196, 294, 6),
    "yeast/yeast-{}.arff.gz": (1500, 917, 103, 14),
    "yeast/yeast-{}.libsvm.gz": (1500, 917, 103, 14),
    "human/human-{}.arff.gz": (1862, 1244, 440, 14),
    "plant/plant-{}.arff.gz": (588, 390, 440, 12),
    "medical/medical-{}.arff.gz": (645, 333, 1449, 45),
    "image/image-{}.arff.gz": (1200, 800, 294, 5),
    "slashdot/slashdot-{}.arff.gz": (2269, 1513, 1079, 22),
    "langlog/langlog-{}.arff.gz": (751, 502, 1004, 75),
    "enron/enron-{}.arff.gz": (1123, 579, 1001, 53),
    "bibtex/bibtex-{}.arff.gz": (4880, 2515, 1836, 159),
    "tmc2007-500/tmc2007-500-{}.arff.gz": (21519, 7077, 500, 22),
    "delicious/delicious-{}.arff.gz": (12920, 3185, 500, 983),
}
YAHOO = "arts business computers education entertainment health recreation reference science social society"


def shapes(pattern):
    dataset = read(public_data(pattern.format("train")))
    test = LabelledInput(dataset, public_data(pattern.format("test")), ReadOptions())
    rows = sum(len(batch) for batch in test.batches())
    assert not test.unknown_labels
    assert is_sparse(dataset.sample.rows.numbers) == dataset.schema.sparse
    return dataset.size, rows, len(dataset.schema.features), len(dataset.label_names)


@pytest.mark.parametrize("pattern", SHAPES)
def test_shapes(pattern):
    assert shapes(pattern) == SHAPES[pattern]


@pytest.mark.parametrize("name", YAHOO.split())
def test_yahoo(name):
    train, test, features, labels = shapes(f"yahoo/{name}.mat")
    assert (train, test) == (2000, 3000)
    assert 438 <= features <= 1047
    assert 21 <= labels <= 40
