"""One line of a benchmark's table."""

from statistics import median
from typing import Any

Row = dict[str, Any]


def compare(case: str, peer: str, ours_ms: list[float], peer_ms: list[float]) -> Row:
    """From one time a round for each side. A ratio is taken within a round, never across two."""
    ratios = [theirs / ours for ours, theirs in zip(ours_ms, peer_ms, strict=True)]
    return {
        "case": case,
        "peer": peer,
        "ours_ms": round(median(ours_ms), 3),
        "peer_ms": round(median(peer_ms), 3),
        "speedup": round(median(ratios), 2),
        "speedup_range": [round(min(ratios), 2), round(max(ratios), 2)],
    }
