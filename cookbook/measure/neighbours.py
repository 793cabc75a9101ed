"""How many of the true nearest neighbours an approximate search finds."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cookbook.measure.estimates import Estimate, proportion

Ids = NDArray[np.int64]


def share_found(found: Sequence[Ids], exact: Sequence[Ids]) -> Estimate:
    """A row of ids a query. The interval allows for the misses of a query going together."""
    hits = [np.isin(true, got) for got, true in zip(found, exact, strict=True)]
    queries = np.repeat(np.arange(len(hits)), [len(row) for row in hits])
    return proportion(np.concatenate(hits), queries.tolist())
