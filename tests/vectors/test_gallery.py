import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cookbook.core.errors import InputError
from cookbook.vectors import Gallery, _scan
from cookbook.vectors import gallery as gallery_module
from cookbook.vectors.embeddings import Embeddings
from cookbook.vectors.gallery_file import open_gallery, write_gallery

SHAPES = {
    "gaussian": lambda r, n, d: r.normal(size=(n, d)),
    "crowded": lambda r, n, d: r.normal(size=d) + 0.01 * r.normal(size=(n, d)),
    "loud dimensions": lambda r, n, d: r.normal(size=(n, d)) * r.lognormal(0, 3, d),
    "bursts": lambda r, n, d: (
        r.normal(size=(3, d))[r.integers(3, size=n)] + 1e-3 * r.normal(size=(n, d))
    ),
    "signs": lambda r, n, d: r.choice([-1, 1], (n, d)),
}


def cosines(vectors, query):
    vectors, query = np.asarray(vectors, float), np.asarray(query, float)
    return vectors @ query / np.linalg.norm(vectors, axis=1) / np.linalg.norm(query)


def assert_exact(vectors, query, k, ranking):
    ids, scores = ranking
    truth = cosines(vectors, query)
    assert len(set(ids)) == len(ids) == min(k, len(vectors))
    np.testing.assert_allclose(scores, truth[ids], atol=2e-6)
    np.testing.assert_allclose(scores, np.sort(truth)[::-1][:k], atol=2e-6)


@pytest.mark.parametrize("shape", SHAPES)
@given(st.integers(1, 400), st.integers(1, 130), st.integers(1, 60), st.integers(0, 999))
def test_search_is_exact(shape, rows, dimension, k, seed):
    random = np.random.default_rng(seed)
    vectors, query = SHAPES[shape](random, rows, dimension), random.normal(size=dimension)
    assert_exact(vectors, query, k, Gallery(vectors).search(query, k))


@pytest.mark.parametrize("dimension", [768, 4097, 65536])
def test_the_largest_sums_do_not_overflow(dimension):
    signs = np.random.default_rng(0).choice([-1, 1], (10, dimension))
    vectors = np.concatenate([signs, -signs])
    ids, scores = Gallery(vectors).search(vectors[7], 1)
    assert (ids[0], scores[0]) == (7, pytest.approx(1, abs=1e-4))


def test_few_rows_are_read_in_float_and_every_kernel_agrees():
    random = np.random.default_rng(0)
    gallery = Gallery(SHAPES["crowded"](random, 5001, 768))
    query = Embeddings(random.normal(size=(1, 768)), "").vectors
    results = []
    for kernel in _scan.kernels():
        ids, scores = np.empty(100, np.int64), np.empty(100, np.float32)
        rescored = _scan.top_k(kernel, *gallery._rows, *gallery._frame, query, ids, scores)
        assert 100 <= rescored < 400
        results.append((rescored, ids.tolist(), scores.tolist()))
    assert all(result == results[0] for result in results)


@pytest.mark.parametrize("threads", [2, 3, 7])
def test_shards_give_the_same_bits_and_ties_go_to_the_lower_row(monkeypatch, threads):
    monkeypatch.setattr(gallery_module, "_SHARD_BYTES", 64)
    vectors = np.tile(np.random.default_rng(0).normal(size=(50, 20)), (3, 1))
    gallery = Gallery(vectors)
    whole, sharded = (gallery.search(vectors[4], 40, threads=n) for n in (1, threads))
    assert whole[0][:3].tolist() == [4, 54, 104]
    np.testing.assert_array_equal(whole, sharded)


@pytest.mark.parametrize(
    "change",
    [
        np.asfortranarray,
        lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
        lambda a: a.astype(np.float16),
        lambda a: a.astype(">f4"),
        lambda a: a.astype(np.int8),
        lambda a: a * 1e200,
        lambda a: a * 1e-200,
        lambda a: a.tolist(),
    ],
)
def test_any_layout_type_or_length_gives_the_same_result(change):
    vectors = np.random.default_rng(0).integers(-99, 99, (60, 24)).astype(float)
    assert_exact(vectors, vectors[3], 9, Gallery(change(vectors)).search(change(vectors[3]), 9))


def test_it_keeps_its_own_copy():
    vectors = np.eye(3, dtype=np.float32)
    gallery = Gallery(vectors)
    vectors[:] = 0
    assert gallery.search([0, 1, 0], 1)[0].tolist() == [1]


def test_nothing_to_return():
    assert len(Gallery(np.empty((0, 4))).search(np.ones(4), 3)[0]) == 0
    assert len(Gallery(np.eye(4)).search(np.ones(4), 0)[0]) == 0


@pytest.mark.parametrize(
    ("vectors", "query", "k", "message"),
    [
        ([[1, 0], [0, 0]], [1, 0], 1, "Row 1 of the vectors is all zeros"),
        ([[1, 0], [np.nan, 0]], [1, 0], 1, "NaN"),
        ([[1, 0], [1]], [1, 0], 1, "rectangular"),
        ([1, 0], [1, 0], 1, r"shape \(n, d\)"),
        ([["a"]], [1], 1, "real numbers"),
        ([[1, 0]], [1, 0, 0], 1, "one vector of 2"),
        ([[1, 0]], [0, 0], 1, "query is all zeros"),
        ([[1, 0]], [1, 0], -1, "k must"),
        ([[1, 0]], [1, 0], 1.5, "k must"),
    ],
)
def test_bad_input_is_named(vectors, query, k, message):
    with pytest.raises(InputError, match=message):
        Gallery(vectors).search(query, k)


def test_two_spaces_are_never_compared():
    with pytest.raises(InputError, match="different models"):
        Embeddings(np.eye(2), "one").similarities(Embeddings(np.eye(2), "other"))


def test_the_file_answers_like_memory_and_only_when_current(tmp_path):
    vectors = Embeddings(np.random.default_rng(0).normal(size=(77, 19)), "").vectors
    labels, path = np.arange(77) * 10, tmp_path / "gallery"
    with path.open("w+b") as stream:
        chunks = [(labels[:30], vectors[:30]), (labels[30:], vectors[30:])]
        write_gallery(stream, "now", 77, 19, lambda: chunks)
    gallery, stored, _ = open_gallery(path, "now")
    assert_exact(vectors, vectors[40], 20, gallery.search(vectors[40], 20))
    assert stored.tolist() == labels.tolist()

    assert open_gallery(path, "later") is None
    for size in (0, 20, path.stat().st_size - 1):
        (tmp_path / "cut").write_bytes(path.read_bytes()[:size])
        assert open_gallery(tmp_path / "cut", "now") is None
