import numpy as np
from numpy.typing import NDArray

def kernels() -> tuple[str, ...]: ...
def top_k(
    kernel: str,
    vectors: NDArray[np.float32],
    codes: NDArray[np.int8],
    scales: NDArray[np.float32],
    residuals: NDArray[np.float32],
    center: NDArray[np.float32],
    spread: NDArray[np.float32],
    query: NDArray[np.float32],
    ids: NDArray[np.int64],
    scores: NDArray[np.float32],
    /,
) -> int: ...
def ceilings(
    kernel: str,
    vectors: NDArray[np.float32],
    codes: NDArray[np.int8],
    scales: NDArray[np.float32],
    residuals: NDArray[np.float32],
    center: NDArray[np.float32],
    spread: NDArray[np.float32],
    query: NDArray[np.float32],
    out: NDArray[np.float32],
    /,
) -> int: ...
