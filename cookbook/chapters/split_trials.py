"""Experiments on the split: its messages, its latency, and a broker that restarts."""

import time
from collections.abc import Sequence
from contextlib import closing
from itertools import cycle

import numpy as np

from cookbook.chapters.loopback import Mosquitto, slow_link
from cookbook.core.errors import CheckError
from cookbook.inputs.photos import Pixels
from cookbook.vectors.embeddings import Floats
from cookbook.video.broker import Broker
from cookbook.video.device import Device
from cookbook.video.model import Verdict, VideoModel

_PACE = 0.02  # seconds between frames
_PATIENCE = 30  # seconds


def latency(
    model: VideoModel, broker: Mosquitto, window: Pixels, round_trip_ms: float, runs: int
) -> dict[str, float]:
    """By the clock, from a window's last frame to its answer on the device."""
    times = []
    with (
        slow_link(broker.port, round_trip_ms) as address,
        closing(Device(model, Broker(address), "timed", stride=1)) as device,
    ):
        for number in range(len(window) + runs):
            start = time.perf_counter()
            device.send(
                number, number / model.video.fps, model.encode(window[number % len(window)])
            )
            encoded = time.perf_counter()
            for verdict in device.verdicts(leaving=0):
                if verdict.lost:
                    raise CheckError(f"A timed window was lost: {verdict.lost}.")
                times.append((encoded - start, time.perf_counter() - start))
    on_device, whole = 1e3 * np.array(times[1:]).T  # the first waited behind its other frames
    found = (np.median(on_device), np.median(whole), np.quantile(whole, 0.95))
    names = ("device_ms", "p50_ms", "p95_ms")
    return {name: round(float(ms), 1) for name, ms in zip(names, found, strict=True)}


def through_a_restart(
    model: VideoModel, broker: Mosquitto, vectors: Sequence[Floats], timeout: float
) -> tuple[int, list[Verdict]]:
    """The frames sent, and the verdicts. The broker is killed, and the stream outlasts that."""
    frames, verdicts = model.video.frames, list[Verdict]()
    killed, back, deadline = 3 * frames, 6 * frames, time.monotonic() + _PATIENCE
    device = Device(model, Broker(broker.address), "restarted", stride=1, timeout=timeout)
    with closing(device):
        for number, vector in enumerate(cycle(vectors)):
            if number == killed:
                verdicts += device.verdicts(leaving=1)
                broker.stop()
            elif number == back:
                broker.start()
            device.send(number, number / model.video.fps, vector)
            verdicts += device.verdicts(leaving=None)
            answered = [verdict for verdict in verdicts[back:] if not verdict.lost]
            if len(answered) >= 2 * frames or time.monotonic() > deadline:
                break
            time.sleep(_PACE)
        return number + 1, [*verdicts, *device.verdicts(leaving=0)]
