from typing import Any

import numpy as np
from numpy.typing import NDArray

def fill(
    kind: int,
    dim: int,
    row_item_size: int,
    queries: NDArray[Any],
    rows: NDArray[Any],
    out: NDArray[np.float64],
    /,
) -> None: ...
