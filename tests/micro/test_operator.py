"""The operator inside the real interpreter."""

import numpy as np
import pytest

from cookbook.core.errors import InputError
from cookbook.micro import hard_swish
from cookbook.micro.fit import measure_fit, run_safely
from cookbook.micro.model_file import BUILTIN, operator_code, pack, unpack
from cookbook.micro.single_op import (
    ALL_INT8,
    Scales,
    exact_hard_swish,
    random_scales,
    single_op,
    single_op_model,
)
from cookbook.micro.wheel import OPERATOR, schema

from helpers import COOKBOOK, run

pytestmark = pytest.mark.usefixtures("micro_wheel")
SCALES = Scales(0.05, 3, 0.03, -100)


def test_ours_is_exact_and_the_builtin_within_a_step():
    for scales in random_scales(500, seed=0):
        exact = exact_hard_swish(ALL_INT8, scales)
        np.testing.assert_array_equal(hard_swish(ALL_INT8, *scales), exact)
        (builtin,) = single_op(BUILTIN, 256, scales).run([ALL_INT8])
        assert np.abs(builtin.astype(int) - exact).max() <= 1, scales


@pytest.mark.parametrize("shape", [(), (0,), (1,), (33,), (2, 3, 5, 7, 2, 2, 2), (1500, 1000)])
def test_any_shape_and_layout(shape):
    x = np.random.default_rng(0).integers(-128, 128, shape, np.int8).T
    before = x.copy()
    found = hard_swish(x, np.float32(0.05), np.int8(3), 0.03, -100)
    np.testing.assert_array_equal(found, exact_hard_swish(x, SCALES), strict=True)
    np.testing.assert_array_equal(x, before)


@pytest.mark.parametrize(
    ("x", "changes", "message"),
    [
        (np.zeros(3, np.float32), {}, "must be int8, not float32"),
        (ALL_INT8, {"in_scale": 0}, "in_scale"),
        (ALL_INT8, {"out_scale": float("nan")}, "out_scale"),
        (ALL_INT8, {"out_scale": 1e-60}, "out_scale"),
        (ALL_INT8, {"in_zero": 128}, "in_zero"),
        (ALL_INT8, {"out_zero": 0.5}, "out_zero"),
    ],
)
def test_bad_arguments(x, changes, message):
    with pytest.raises(InputError, match=message):
        hard_swish(x, *SCALES._replace(**changes))


def test_a_second_run_gives_the_same_and_leaves_the_first():
    micro = single_op(OPERATOR, 256, SCALES)
    (first,), (other,), (again,) = (micro.run([x]) for x in (ALL_INT8, ALL_INT8[::-1], ALL_INT8))
    assert first.tolist() == again.tolist() == other[::-1].tolist()
    with pytest.raises(InputError, match="must be int8 of the shape"):
        micro.run([ALL_INT8[:9]])


def floats(model, graph):
    for tensor in graph.tensors:
        tensor.type = schema().TensorType.FLOAT32


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (floats, "must be int8"),
        (lambda m, g: setattr(g.tensors[1], "shape", [2, 128]), "one shape"),
        (lambda m, g: setattr(g.tensors[0], "quantization", None), "needs a scale"),
        (lambda m, g: setattr(g.operators[0], "inputs", [0, 0]), "one input and one output"),
        (
            lambda m, g: setattr(m, "operatorCodes", [operator_code("Mystery")]),
            "Mystery.*not registered",
        ),
        (lambda m, g: setattr(m, "operatorCodes", [operator_code("GELU")]), "GELU.*not registered"),
    ],
)
def test_what_prepare_and_the_resolver_refuse(edit, message):
    model = unpack(single_op_model(OPERATOR, 256, SCALES))
    edit(model, model.subgraphs[0])
    with pytest.raises(InputError, match=message):
        run_safely(pack(model), None)


def test_our_operator_must_be_registered_too():
    with pytest.raises(InputError, match=f"{OPERATOR}.*not registered"):
        run_safely(single_op_model(OPERATOR, 256, SCALES), None, with_operator=False)


def test_every_arena_that_is_too_small_is_an_error():
    data = single_op_model(OPERATOR, 4096, SCALES)
    least = measure_fit(data).arena_bytes
    assert 4096 < least < 3 * 4096 and run_safely(data, None, least)
    for arena in (1, 64, 200, 400, 600, 900, 1200, 4096, least - 16):
        with pytest.raises(InputError, match="too small"):
            run_safely(data, None, arena)


def test_another_wheel_is_refused_before_it_is_touched():
    code = (
        "import importlib.metadata as m, numpy; m.version = lambda name: '0.dev1';"
        "from cookbook.micro import hard_swish; hard_swish(numpy.zeros(1, 'i1'), 1, 0, 1, 0)"
    )
    assert "0.dev1 is installed" in run([COOKBOOK[0], "-c", code], expect=1).stderr


def test_the_benchmark_checks_its_contenders(cli):
    rows = cli.json("bench", "hardswish", "--small")["rows"]
    assert len(rows) == 3
    assert all(row["ours_steps_off"] == 0 and row["peer_steps_off"] <= 1 for row in rows)
