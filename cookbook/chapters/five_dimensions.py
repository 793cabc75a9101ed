"""What each runtime does today with tensors of five dimensions."""

from collections.abc import Callable

import numpy as np
import torch

from cookbook.core.errors import CheckError, InputError
from cookbook.core.network_snapshot import Tensor
from cookbook.models.source import describe_network
from cookbook.models.torch_runner import Flattened
from cookbook.recipes.cached_exports import cached_export
from cookbook.recipes.networks import Prepared
from cookbook.recipes.targets import Target

WORKS = "works"


def try_on(target: Target, make: Callable[[], torch.nn.Module], shape: tuple[int, ...]) -> str:
    """`WORKS`, if it converts, runs and agrees with torch. Otherwise, what went wrong."""
    torch.manual_seed(0)
    module = Flattened(make()).eval()
    inputs = np.random.default_rng(0).standard_normal((2, *shape), np.float32)
    result = module(torch.from_numpy(inputs[0]))[0]
    network = Prepared(
        module,
        describe_network("probe", module, None),
        (Tensor(name="x", shape=shape, dtype="float32"),),
        (Tensor(name="y", shape=tuple(result.shape), dtype="float32"),),
        None,
        (),
        [{"x": values} for values in inputs],
    )
    try:
        cached_export(network, target)
    except (CheckError, InputError) as error:
        return str(error).partition(" failed: ")[2].partition(". ")[0] or str(error)
    return WORKS
