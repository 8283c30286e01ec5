import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from jmllc.core.arrays import as_sparse
from jmllc.core.bases import TiledKernel
from jmllc.core.kernels import Kernel, inner_products

BY_DEFINITION = {
    "linear": lambda A, B: A @ B.T,
    "rbf": lambda A, B: np.exp(-cdist(A, B, "sqeuclidean") / (2 * 1.7**2)),
    "exponential": lambda A, B: np.exp(-cdist(A, B) / 1.7),
    "laplacian": lambda A, B: np.exp(-cdist(A, B, "cityblock") / 1.7),
}


@pytest.mark.parametrize("name", BY_DEFINITION)
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("rows", [1, 30])
def test_kernels_follow_their_definitions(name, storage, rows, random):
    A, B = (random.random((n, 60)) * (random.random((n, 60)) < np.linspace(0, 0.2, 60)) for n in (rows, 90))
    np.testing.assert_allclose(Kernel(name, 1.7).between(storage(A), storage(B)), BY_DEFINITION[name](A, B), atol=1e-7)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-7), (np.float32, 1e-4)])
def test_tiles_multiply_as_the_whole_matrix_does(dtype, tolerance, random, monkeypatch):
    monkeypatch.setattr("jmllc.core.bases.TILE", 16)
    X, V = 40 * random.standard_normal((70, 4)), random.standard_normal((70, 3))
    tiles, sigma = TiledKernel(X, "rbf", None, dtype), cdist(X, X).sum() / (70 * 69)
    assert tiles.kernel.sigma == pytest.approx(sigma, rel=tolerance)
    np.testing.assert_allclose(tiles(V), np.exp(-cdist(X, X, "sqeuclidean") / (2 * sigma**2)) @ V, atol=tolerance)


def test_sparse_products_over_several_blocks_of_dense_columns(random, monkeypatch):
    monkeypatch.setattr("jmllc.core.kernels.DENSE_COLUMNS", 7)
    monkeypatch.setattr("jmllc.core.kernels.DENSE_CELLS", 1)
    X = random.random((80, 60)) * (random.random((80, 60)) < np.linspace(0, 0.3, 60))
    A = as_sparse(X)
    np.testing.assert_allclose(inner_products(A, A), X @ X.T)
    np.testing.assert_allclose(inner_products(A[:9], A), X[:9] @ X.T)
