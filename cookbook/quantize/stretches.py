"""Which operators without weights join the int8 layers around them."""

from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple


class Operator(NamedTuple):
    name: str
    reads: Sequence[Hashable]  # computed tensors only, no constants
    writes: Sequence[Hashable]
    is_glue: bool  # such as a sum or a pooling, for which the runtime has an int8 kernel


def int8_operators(operators: Sequence[Operator], layers: Collection[str]) -> set[str]:
    """The layers, and the glue that reads only int8 and leads on to an int8 layer.

    So a run of layers has no conversions inside, and what follows a float layer, or the last
    layer, keeps its precision.
    """
    in_int8: set[Hashable] = set()
    fed = []
    for operator in operators:
        glued = operator.is_glue and operator.reads and in_int8.issuperset(operator.reads)
        if operator.name in layers or glued:
            in_int8.update(operator.writes)
            fed.append(operator)
    wanted: set[Hashable] = set()
    chosen = set()
    for operator in reversed(fed):
        if operator.name in layers or wanted.intersection(operator.writes):
            wanted.update(operator.reads)
            chosen.add(operator.name)
    return chosen
