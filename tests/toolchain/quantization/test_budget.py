import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cookbook.backends.quantizer import Operator, int8_regions
from cookbook.toolchain.quantization.schemes import calibrate
from cookbook.toolchain.quantization.search import best_count, fewest_within, matching

drops = st.lists(st.floats(0, 10), min_size=1, max_size=200)


@given(drops, st.floats(0, 10))
def test_where_float_layers_only_help_the_fewest_are_found_in_few_trials(values, budget):
    falling = sorted(values, reverse=True)
    tried = fewest_within(falling.__getitem__, len(falling) - 1, budget)
    within = [count for count, drop in enumerate(falling) if drop <= budget]
    assert falling[best_count(tried, budget)] == falling[within[0] if within else -1]
    assert not within or best_count(tried, budget) == within[0]
    assert len(tried) <= 2 * len(falling).bit_length() + 1


@given(drops, st.floats(0, 10))
def test_with_a_noisy_metric_one_layer_fewer_misses(values, budget):
    tried = fewest_within(values.__getitem__, len(values) - 1, budget)
    count = best_count(tried, budget)
    if values[count] <= budget:
        assert count == 0 or values[count - 1] > budget
    else:
        assert values[count] == min(tried.values()) and len(values) - 1 in tried


def test_a_pattern_takes_whole_modules():
    layers = ["block.1.conv", "block.10.conv", "head", "head#2", "header", "a[0]"]
    assert matching(layers, ["block.1", "head", "a[0]"]) == [layers[at] for at in (0, 2, 3, 5)]
    assert matching(layers, ["*.conv"]) == layers[:2]


def test_glue_is_int8_only_between_int8_layers():
    graph = [
        Operator("first", ["x"], ["a"], False),
        Operator("second", ["a"], ["b"], False),
        Operator("sum", ["a", "b"], ["c"], True),
        Operator("third", ["c"], ["d"], False),
        Operator("decode", ["d"], ["y"], True),
    ]
    assert int8_regions(graph, {"first", "second", "third"}) == {
        "first",
        "second",
        "sum",
        "third",
    }
    for layers in ({"first", "second"}, {"first", "third"}):
        assert int8_regions(graph, layers) == layers


def range_by(method, values):
    ((_, low, high),) = calibrate(dict.items, [{"x": part} for part in np.split(values, 4)], method)
    return low, high


@pytest.mark.parametrize("method", ["percentile", "kl"])
def test_clipping_drops_an_outlier_and_keeps_the_bulk(method):
    random = np.random.default_rng(0)
    values = np.maximum(random.standard_normal(200_000), 0)
    values[7] = 40
    assert range_by("minmax", values) == (0, 40)
    low, high = range_by(method, values)
    assert low == 0 and 3 < high < 8
    assert range_by(method, random.uniform(-2, 2, 200_000)) == pytest.approx((-2, 2), rel=0.03)


@pytest.mark.parametrize("method", ["minmax", "percentile", "kl"])
def test_zeros_and_padding_with_infinity_have_a_range(method):
    assert range_by(method, np.zeros(8)) == (0, 0)
    assert range_by(method, np.tile([-np.inf, 3.0], 4)) == (0, 3)
