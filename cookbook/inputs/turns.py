"""Large decodes take turns, which caps memory. The other threads run the model meanwhile."""

import threading
from contextlib import AbstractContextManager, nullcontext

from cookbook.core.parallel import usable_cores

_LARGE_PIXELS = 6_000_000
_HUGE_PIXELS = 30_000_000
_half_of_the_cores = threading.Semaphore(max(1, usable_cores() // 2))
_one_at_a_time = threading.Semaphore(1)


def turn_to_decode(pixels: int) -> AbstractContextManager[object]:
    """Let go of the decoded picture before leaving the block."""
    if pixels < _LARGE_PIXELS:
        return nullcontext()
    return _half_of_the_cores if pixels < _HUGE_PIXELS else _one_at_a_time
