"""Every fast way of scoring, against the kernels' definitions."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist

from jmllc.core.arrays import stacked
from jmllc.core.kernels import Kernel
from jmllc.model.schema import Rows
from jmllc.model.scorer import Familiar, Scorer, SinglePrecision
from jmllc.model.words import KANA_AND_HAN, UNSPACED, TextBlock, character_terms, word_pattern, word_terms, words_of
from tests.core.test_kernels import BY_DEFINITION

WAYS = {
    "dense": (lambda scorer, X: scorer.score(X), 1e-6),
    "dense float32": (lambda scorer, X: SinglePrecision.of(scorer).score(X, scorer), 1e-5),
    "dense float32 separations": (lambda scorer, X: SinglePrecision.of(scorer, np.float64).score(X, scorer), 1e-5),
    "sparse": (lambda scorer, X: sparsely(scorer, X), 1e-6),
    "sparse float32": (lambda scorer, X: sparsely(replace(scorer, single_index=True), X), 1e-5),
}


def sparsely(scorer, X):
    return replace(scorer, support=sparse.csr_array(scorer.support)).score(sparse.csr_array(X))


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", ["rbf", "exponential", "laplacian"])
@pytest.mark.parametrize(("rows", "densest"), [(1, 0.3), (3, 0.3), (70, 0.3), (70, 0.03)])
def test_scores_and_unfamiliar_rows_follow_the_definitions(way, name, rows, densest, random, monkeypatch):
    monkeypatch.setattr("jmllc.model.scorer.BLOCK_ENTRIES", 2000)
    monkeypatch.setattr("jmllc.model.scorer.CACHED_ENTRIES", 1000)
    monkeypatch.setattr("jmllc.model.scorer.SHARED_ENTRIES", 100)
    X, support = (
        random.uniform(-0.5, 0.5, (n, 60)) * (random.random((n, 60)) < np.linspace(0, densest, 60)) for n in (rows, 90)
    )
    X[1:2], X[2:3], X[3:4] = 0, 1e99, support[5]
    coef, intercept = random.standard_normal((90, 3)), random.standard_normal(3)
    nearest = cdist(X, support, "cityblock" if name == "laplacian" else "sqeuclidean").min(axis=1)
    familiar = Familiar(np.median(nearest) * 1.01 + 1e-3, 0)
    score, tolerance = WAYS[way]
    if (way, name) == ("sparse float32", "exponential"):  # roots magnify its errors, so training would not allow it
        tolerance = 2e-3
    found = score(Scorer(Kernel(name, 1.7), support, coef, intercept, familiar), X)
    np.testing.assert_allclose(found.values, BY_DEFINITION[name](X, support) @ coef + intercept, atol=tolerance)
    assert found.unfamiliar.tolist() == (nearest > familiar.farthest).tolist()


TEXTS = st.text("ab' \t\0é語😀", max_size=30)


@given(TEXTS, st.lists(TEXTS, min_size=1, max_size=3), st.randoms())
def test_hashes_find_the_terms_that_a_dictionary_would(known, texts, random):
    def terms(text):
        return word_terms(text), [term for run in text.split() for term in character_terms(run)]

    words, pieces = ([term for term in sorted(set(some)) if random.random() < 0.7] for some in terms(known + texts[0]))
    block = TextBlock(0, words, pieces, np.ones(len(words + pieces)), unspaced=UNSPACED)
    found = block.encode(Rows(np.zeros((len(texts), 0)), np.array(texts, object)[:, None])).toarray()
    for row, text in zip(found, texts, strict=True):
        for part, vocabulary, own in zip(np.split(row, [len(words)]), (words, pieces), terms(text), strict=True):
            expected = np.array([1 + np.log(own.count(term)) if term in own else 0 for term in vocabulary])
            np.testing.assert_allclose(part, expected / (np.sqrt(2 * expected @ expected) or 1))


@given(st.text(st.characters(max_codepoint=127) | st.sampled_from("a'")))
def test_ascii_is_split_as_any_other_text_is(text):
    assert words_of(text) == word_pattern().findall(text) == word_pattern(KANA_AND_HAN).findall(text)


@pytest.mark.parametrize("rows", [0, 1, 20])
def test_dense_and_sparse_parts_go_side_by_side(rows, random):
    parts = [random.random((rows, width)) * (random.random((rows, width)) < 0.3) for width in (3, 9, 0, 5)]
    joined = stacked([parts[0], sparse.csr_array(parts[1]), parts[2], sparse.csr_array(parts[3])], 1)
    assert joined.has_canonical_format
    np.testing.assert_array_equal(joined.toarray(), np.hstack(parts))
