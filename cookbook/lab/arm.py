"""The HardSwish kernels on Arm cores, under QEMU."""

from collections.abc import Sequence

import numpy as np

from cookbook.micro.kernel_runs import APT_PACKAGES, ARM_CORES, Job
from cookbook.micro.single_op import ALL_INT8, Scales, exact_hard_swish


def hard_swish_on_arm(
    scale_sets: Sequence[tuple[float, int, float, int]],
) -> dict[str, dict[str, object]]:
    """Cross-compile each HardSwish kernel, and run all 256 inputs under each set of scales.

    It returns a table of the `wrong answers` and the `instructions an element` for each core and
    kernel. A core whose tools are absent says what to install.
    """
    jobs = [Job(ALL_INT8, Scales(*scales)) for scales in scale_sets]
    exact = np.array([exact_hard_swish(job.values, job.scales) for job in jobs])
    long_job = Job(np.tile(ALL_INT8, 16), jobs[0].scales)
    rows: dict[str, dict[str, object]] = {}
    for name, core in ARM_CORES.items():
        if core.missing_tools:
            rows[name] = {"not run": f"apt install {APT_PACKAGES}"}
            continue
        for kernel in core.kernels:
            rows[f"{name}, {kernel}"] = {
                "wrong answers": int((np.array(core.run(kernel, jobs)) != exact).sum()),
                "instructions an element": core.instructions_an_element(kernel, long_job),
            }
    return rows
