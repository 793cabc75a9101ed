"""Our HardSwish beside the builtins of TFLite Micro and of LiteRT."""

from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

import numpy as np

from cookbook.bench.harness import Request, Row, compare
from cookbook.core.timing import milliseconds
from cookbook.micro.interpreter import open_in_litert
from cookbook.micro.model_file import BUILTIN
from cookbook.micro.single_op import (
    Scales,
    check_layout,
    exact_hard_swish,
    single_op,
    single_op_model,
)
from cookbook.micro.wheel import OPERATOR

_ELEMENTS = 16 * 112 * 112  # MobileNetV3's first activation
_SCALES = Scales(0.05, -10, 0.027, -114)


def run(request: Request) -> list[Row]:
    """Time each call of `invoke` alone, with its input already set, on one thread."""

    check_layout()
    values = np.random.default_rng(0).integers(-128, 128, _ELEMENTS, np.int8)
    contenders = {
        "ours": _micro(OPERATOR, values),
        "TFLite Micro's builtin": _micro(BUILTIN, values),
    }
    for name, resolver in (
        ("LiteRT's builtin", "BUILTIN_WITHOUT_DEFAULT_DELEGATES"),
        ("LiteRT with its default delegate", "AUTO"),
    ):
        lite = open_in_litert(single_op_model(BUILTIN, _ELEMENTS, _SCALES), resolver)
        feed, read = partial(lite.set_tensor, 0, values), partial(lite.get_tensor, 1)
        contenders[name] = _timed(feed, lite.invoke, read)

    times: dict[str, list[float]] = {name: [] for name in contenders}
    errors, exact = {}, exact_hard_swish(values, _SCALES).astype(int)
    for _ in range(2 if request.small else 9):
        for name, call in contenders.items():
            runs = [call() for _ in range(30)]
            times[name].append(median(ms for ms, _ in runs))
            errors[name] = int(np.abs(runs[-1][1] - exact).max())
    ours, case = times.pop("ours"), f"HardSwish of {_ELEMENTS:,} int8 values"
    return [
        compare(case, peer, ours, ms)
        | {"ours_ns_an_element": _ns(ours), "ours_steps_off": errors["ours"]}
        | {"peer_ns_an_element": _ns(ms), "peer_steps_off": errors[peer]}
        for peer, ms in times.items()
    ]


def _micro(operator: str, values: Any) -> Callable[[], tuple[float, Any]]:
    micro = single_op(operator, values.size, _SCALES).interpreter
    return _timed(partial(micro.set_input, values, 0), micro.invoke, partial(micro.get_output, 0))


def _timed(
    feed: Callable[[], object], invoke: Callable[[], object], read: Callable[[], Any]
) -> Callable[[], tuple[float, Any]]:
    def call() -> tuple[float, Any]:
        feed()
        return milliseconds(invoke), read()

    return call


def _ns(ms: list[float]) -> float:
    return round(median(ms) * 1e6 / _ELEMENTS, 3)
