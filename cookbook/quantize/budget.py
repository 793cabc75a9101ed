"""The fewest layers to keep in float for an accuracy budget."""

from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase

from cookbook.core.errors import InputError, did_you_mean


def fewest_within(drop_with: Callable[[int], float], most: int, budget: float) -> dict[int, float]:
    """The drop for each count that was tried, from 0 to `most` layers.

    A trial costs a run over all the held-out data. So the count doubles until the budget is met,
    and then the gap to the last miss is halved.
    """
    tried, missed, count = {}, -1, 0
    while True:
        tried[count] = drop_with(count)
        if tried[count] <= budget:
            break
        if count == most:
            return tried
        missed, count = count, min(max(2 * count, 1), most)
    while count - missed > 1:
        middle = (missed + count) // 2
        tried[middle] = drop_with(middle)
        missed, count = (missed, middle) if tried[middle] <= budget else (middle, count)
    return tried


def best_count(tried: dict[int, float], budget: float) -> int:
    """The least within the budget, or else the one that lost the least."""
    within = [count for count, drop in tried.items() if drop <= budget]
    return min(within) if within else min(sorted(tried), key=tried.__getitem__)


def matching(layers: Iterable[str], patterns: Iterable[str]) -> list[str]:
    """A pattern is a layer, a module with all its layers, or either with * and ? in it."""
    names, found = list(layers), set()
    for pattern in patterns:
        forms = (pattern, f"{pattern}.*", f"{pattern}#*")
        hits = {n for n in names if n == pattern or any(fnmatchcase(n, form) for form in forms)}
        if not hits:
            some = ", ".join(names if len(names) <= 6 else [*names[:3], "...", *names[-3:]])
            raise InputError(
                f"No layer matches '{pattern}'.{did_you_mean(pattern, names)} "
                f"The layers are: {some}"
            )
        found |= hits
    return [name for name in names if name in found]
