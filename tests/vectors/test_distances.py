import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from cookbook.core.errors import InputError
from cookbook.vectors.distances import METRICS, distance, distances, nearest

from helpers import ROOT, run


def by_scipy(a, b, metric):
    a, b = a.astype(float), b.astype(float)
    if metric == "inner_product":
        return cdist(a, b, np.dot)
    return cdist(a, b, {"manhattan": "cityblock"}.get(metric, metric))


@st.composite
def operands(draw):
    """Few distinct values, so that ties abound, and sizes around the lanes, words and tiles."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    dim = draw(st.sampled_from([1, 2, 15, 16, 17, 63, 64, 65, 130]))
    dtype = draw(st.sampled_from([bool, np.int8, np.int64, np.float16, np.float32, np.float64]))
    is_float = np.dtype(dtype).kind == "f" and draw(st.booleans())
    sides = []
    for count in (draw(st.integers(1, 3)), draw(st.sampled_from([1, 7, 300]))):
        side = (
            random.normal(size=(count, dim)) if is_float else random.integers(-2, 3, (count, dim))
        )
        side[:, 0] = random.choice([-1, 1], count)
        sides.append(np.asarray(side, dtype, order=draw(st.sampled_from("CF"))))
    return sides


@given(operands(), st.sampled_from(METRICS))
def test_every_metric_equals_scipys(sides, metric):
    queries, rows = sides
    expected = by_scipy(queries, rows, metric)
    np.testing.assert_allclose(distances(queries, rows, metric), expected, 1e-12, 1e-12)
    assert distance(queries[0], rows[-1], metric) == pytest.approx(expected[0, -1], abs=1e-12)


@given(operands(), st.sampled_from(METRICS), st.integers(1, 400))
def test_top_k_is_a_stable_sort_cut_short(sides, metric, k):
    queries, rows = sides
    values = distances(queries, rows, metric)[0]
    order = np.argsort(-values if metric == "inner_product" else values, kind="stable")[:k]
    ids, found = nearest(queries[0], rows, k, metric)
    assert ids.tolist() == order.tolist() and found.tolist() == values[order].tolist()


def test_length_changes_a_ranking_only_until_it_is_normalised():
    random = np.random.default_rng(0)
    rows = random.normal(size=(50, 8)) * random.uniform(0.1, 10, (50, 1))
    unit = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    by_cosine = nearest(rows[0], rows, 50)[0].tolist()
    for metric in ("euclidean", "inner_product"):
        assert nearest(unit[0], unit, 50, metric)[0].tolist() == by_cosine
        assert nearest(rows[0], rows, 50, metric)[0].tolist() != by_cosine


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_value_that_is_no_number_is_named(metric, bad):
    with pytest.raises(InputError, match="Row 1 of the rows holds NaN"):
        nearest([0, 1], [[1, 1], [bad, 1]], 1, metric)
    with pytest.raises(InputError, match="The first vector holds NaN"):
        distance([bad, 1], [0, 1], metric)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: distance([1, 2], [0, 0]), "second vector is all zeros"),
        (lambda: distance([1, 2], [1, 2, 3]), "2 numbers with vectors of 3"),
        (lambda: distance([[1, 2]], [1, 2]), r"shape \(d,\)"),
        (lambda: distance([], []), "above 0"),
        (lambda: distance(["a"], [1]), "real numbers"),
        (lambda: distance([1e200], [1]), "too large"),
        (lambda: distance([1], [1], "cosin"), "Did you mean 'cosine'"),
        (lambda: nearest([1], [[1]], 0), "k must be"),
        (lambda: distances(np.ones((2**15, 1)), np.ones((2**15, 1))), "limit"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_zero_is_a_point_like_any_other_and_a_gallery_may_be_empty():
    assert distance([0, 0], [3, 4], "euclidean") == 5
    assert nearest([1, 2], np.empty((0, 2)), 3)[0].size == 0


@pytest.mark.emulated
def test_arm_gives_the_same_bits_and_nothing_is_read_out_of_bounds(tmp_path):
    kernels = ROOT / "cookbook" / "vectors" / "distance_kernels"
    sources = [ROOT / "tests" / "vectors" / "print_distances.c", kernels / "distances.c", "-lm"]
    flags = [
        "-std=c11",
        "-ffp-contract=off",
        "-Wall",
        "-Wextra",
        "-Werror",
        "-I",
        kernels,
        *sources,
    ]
    run(["cc", "-O1", "-fsanitize=address", *flags, "-o", tmp_path / "here"])
    run(["aarch64-linux-gnu-gcc", "-O3", "-static", *flags, "-o", tmp_path / "arm"])
    printed = run([tmp_path / "here"]).stdout
    assert len(set(printed.split())) > 100
    assert run(["qemu-aarch64", "-cpu", "cortex-a53", tmp_path / "arm"]).stdout == printed
