from dataclasses import replace

import numpy as np
import pytest

from cookbook.core.errors import CheckError
from cookbook.micro.kernel_runs import ARM_CORES, HOST, Job
from cookbook.micro.single_op import ALL_INT8, Scales, exact_hard_swish, random_scales

CORES = {"host": HOST, **ARM_CORES}
KERNELS = [
    pytest.param(name, kernel, marks=[pytest.mark.emulated] * (name != "host"))
    for name, core in CORES.items()
    for kernel in core.kernels
]
EXTREME = [Scales(1e-30, 127, 1e30, -128), Scales(1e30, -128, 1e-30, 127), Scales(3.0, 0, 3.0, 0)]


@pytest.fixture(scope="module")
def cases():
    """All 256 inputs for each set, shuffled and with a tail; then every short length."""
    random, sets = np.random.default_rng(0), [*random_scales(500, seed=0), *EXTREME]
    inputs = [
        np.concatenate([random.permutation(ALL_INT8), random.choice(ALL_INT8, at % 67)])
        for at in range(len(sets))
    ]
    pairs = [*zip(inputs, sets, strict=True), *((inputs[n][:n], sets[n]) for n in range(70))]
    return [
        (Job(codes, scales, in_place), answer)
        for codes, scales in pairs
        for answer in [exact_hard_swish(codes, scales)]
        for in_place in (False, True)
    ]


def test_the_reference_on_answers_that_are_known():
    halves = Scales(0.5, 0, 0.25, 10)
    codes = np.array([-128, -6, -3, 0, 3, 6, 20, 127], np.int8)  # x is half of each
    # -1.5 gives -0.375, and 1.5 gives 1.125: both lie half-way between two steps.
    assert exact_hard_swish(codes, halves).tolist() == [10, 10, 8, 10, 15, 22, 50, 127]


@pytest.mark.parametrize(("core", "kernel"), KERNELS)
def test_each_kernel_is_exact(cases, core, kernel):
    found = CORES[core].run(kernel, [job for job, _ in cases])
    for (job, expected), answer in zip(cases, found, strict=True):
        np.testing.assert_array_equal(answer, expected, err_msg=str(job.scales))


def test_a_kernel_that_overruns_is_caught(tmp_path):
    faulty = replace(HOST, compiler=("cc", "-include", str(tmp_path / "overrun.h")))
    (tmp_path / "overrun.h").write_text("#define hardswish_overrun(t, i, o, n) ((o)[n] = 0)\n")
    with pytest.raises(CheckError, match="outside its output"):
        faulty.run("overrun", [Job(ALL_INT8, EXTREME[2])])


@pytest.mark.emulated
@pytest.mark.parametrize(
    ("core", "kernel", "most"), [("Cortex-A53", "neon", 1.0), ("Cortex-M55", "helium", 0.7)]
)
def test_instructions_an_element(core, kernel, most):
    job = Job(np.tile(ALL_INT8, 16), Scales(0.05, 0, 0.03, -100))
    assert 3 / 16 <= ARM_CORES[core].instructions_an_element(kernel, job) <= most
    assert ARM_CORES[core].instructions_an_element("plain", job) >= 3
