import numpy as np
import pytest

from cookbook.core.errors import InputError
from cookbook.core.statistics import share_found
from cookbook.lab.datasets import mix_gallery
from cookbook.vectors import Gallery
from cookbook.vectors.embeddings import Embeddings


@pytest.mark.parametrize("dimension", [1, 7, 300])
def test_it_finds_most_with_exact_cosines(dimension):
    random = np.random.default_rng(0)
    spread = 1 / np.arange(1, dimension + 1) ** 0.5
    vectors = random.normal(size=(12_000, dimension)) * spread + random.normal(size=dimension) / 4
    queries = random.normal(size=(30, dimension)) * spread  # far from the vectors, as text is
    ours, exact = Gallery(vectors, structure="approximate"), Gallery(vectors)
    assert len(ours._shortlister.rows_for(queries[:1].astype("f4"), 512)) == 512
    close = 0
    for query in queries:
        (ids, scores), (all_ids, all_scores) = ours.search(query, 10), exact.search(query, 12_000)
        np.testing.assert_array_equal(scores, all_scores[np.argsort(all_ids)][ids])
        assert len(set(ids)) == 10 and (np.diff(scores) <= 0).all()
        close += (scores >= all_scores[9]).sum()
    assert close >= 0.95 * 300
    np.testing.assert_array_equal(ours.search(query, 20_000)[0], all_ids)


@pytest.mark.parametrize("rows", [0, 3, 6_000])
def test_few_or_identical_vectors(rows):
    ids, scores = Gallery(np.ones((rows, 16)), structure="approximate").search(np.ones(16), 5)
    assert len(set(ids)) == min(rows, 5) and scores == pytest.approx(1)


def test_bad_structures():
    with pytest.raises(InputError, match="exact, approximate or auto"):
        Gallery(np.ones((2, 2)), structure="hnsw")
    with pytest.raises(InputError, match="4,096"):
        Gallery(np.ones((2, 5_000)), structure="approximate")


def test_the_share_found():
    exact = [np.array([1, 2]), np.array([3, 4])]
    found = share_found([np.array([2, 1]), np.array([4, 1])], exact)
    assert found.low < found.value == 75 < found.high


def test_correlated_noise_follows_the_real_vectors_and_fills_every_dimension():
    random = np.random.default_rng(0)
    along = np.outer(random.normal(size=20), np.ones(40))
    real = Embeddings(along + random.normal(size=(20, 40)) / 2 + 5 * np.resize([1, -1], 40), "")
    gallery = mix_gallery(real.vectors, 3_000, correlated=True)
    variances, axes = np.linalg.eigh(np.cov(gallery.T))
    assert abs(axes[:, -1].sum()) > 0.95 * 40**0.5 and variances[1] > 1e-3 * variances[-1]
    assert gallery.var(axis=0).sum() > real.vectors.var(axis=0).sum()
