"""Experiments on the split, with a real Mosquitto on loopback and a deliberately slow link."""

import getpass
import os
import queue
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import cycle
from pathlib import Path
from typing import Self

import numpy as np

from cookbook.core.errors import CheckError, InputError
from cookbook.inputs.photos import Pixels
from cookbook.vectors.embeddings import Floats
from cookbook.video.broker import Broker
from cookbook.video.device import Device
from cookbook.video.model import Verdict, VideoModel
from cookbook.video.server import Assembler, serving

HOST = "127.0.0.1"
_START_SECONDS = 10
_PACE = 0.02  # seconds between frames
_RESTART_SECONDS = 30


class Mosquitto:
    """It can stop and start again on its port, and remembers nothing in between."""

    def __init__(self, folder: Path, settings: Sequence[str]) -> None:
        with socket.create_server((HOST, 0)) as free:
            self.port: int = free.getsockname()[1]
        self.address, self._config = f"{HOST}:{self.port}", folder / "mosquitto.conf"
        # As root it would become another user, who cannot read this folder.
        lines = [f"user {getpass.getuser()}", f"listener {self.port} {HOST}", *settings]
        self._config.write_text("\n".join([*lines, "set_tcp_nodelay true", ""]), encoding="utf-8")
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        places = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin", "/usr/local/sbin"])
        if not (program := shutil.which("mosquitto", path=places)):
            raise InputError("Mosquitto is not installed.", "Run: sudo apt-get install mosquitto")
        log, deadline = self._config.with_suffix(".log"), time.monotonic() + _START_SECONDS
        with log.open("wb") as file:
            command = [program, "-c", str(self._config)]
            self._process = subprocess.Popen(command, stdout=file, stderr=file)
        while self._process.poll() is None and time.monotonic() < deadline:
            if b" running" in log.read_bytes():
                return
            time.sleep(0.02)
        raise CheckError(f"Mosquitto did not start: {log.read_text(errors='replace')[-300:]}")

    def stop(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()


@contextmanager
def local_broker(settings: Sequence[str] = ("allow_anonymous true",)) -> Iterator[Mosquitto]:
    with tempfile.TemporaryDirectory() as folder:
        broker = Mosquitto(Path(folder), settings)
        try:
            broker.start()
            yield broker
        finally:
            broker.stop()


@contextmanager
def slow_link(port: int, round_trip_ms: float) -> Iterator[str]:
    """Yield the address of a relay that delays one connection by this round trip."""
    with socket.create_server((HOST, 0)) as listener:
        listener.settimeout(_START_SECONDS)
        link = listener, port, round_trip_ms / 2e3
        threading.Thread(target=_relay, args=link, daemon=True).start()
        yield f"{HOST}:{listener.getsockname()[1]}"


def _relay(listener: socket.socket, port: int, delay: float) -> None:
    with (
        suppress(OSError),
        listener.accept()[0] as near,
        socket.create_connection((HOST, port)) as far,
    ):
        back = threading.Thread(target=_forward, args=(far, near, delay), daemon=True)
        back.start()
        _forward(near, far, delay)
        back.join()


def _forward(source: socket.socket, target: socket.socket, delay: float) -> None:
    held = queue.Queue[tuple[float, bytes]]()

    def release() -> None:
        with suppress(OSError):
            while (item := held.get())[1]:
                time.sleep(max(item[0] - time.monotonic(), 0))
                target.sendall(item[1])
            target.shutdown(socket.SHUT_WR)

    target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    releasing = threading.Thread(target=release, daemon=True)
    releasing.start()
    with suppress(OSError):
        while chunk := source.recv(65_536):
            held.put((time.monotonic() + delay, chunk))
    held.put((0, b""))
    releasing.join()


class SplitServer:
    """A Mosquitto on loopback, with the server of a split model's folder on it. Use it in `with`.

    Attributes:
        address: The broker's, for `--broker`.
    """

    def __init__(self, folder: Path) -> None:
        self._model, self._stack = VideoModel(folder), ExitStack()
        self.address = ""

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._broker = stack.enter_context(local_broker())
            self.address = self._broker.address
            stack.enter_context(serving(Assembler(self._model), Broker(self.address)))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def latency(self, frames: Pixels, added_ms: float, runs: int) -> dict[str, float]:
        """Return `device_ms`, `p50_ms` and `p95_ms` from a last frame to its answer.

        A relay adds `added_ms` to the device's round trip.
        """
        return latency(self._model, self._broker, frames, added_ms, runs)

    def restart(self, frames: Pixels) -> tuple[int, list[str]]:
        """Kill and restart the broker while a device streams these frames over and over.

        It returns the number of windows that were due, and what the device reported of each.
        """
        vectors = [self._model.encode(frame) for frame in frames]
        sent, verdicts = through_a_restart(self._model, self._broker, vectors, timeout=1.0)
        fates = [f"lost: {verdict.lost}" if verdict.lost else "answered" for verdict in verdicts]
        return sent - self._model.video.frames + 1, fates


def latency(
    model: VideoModel, broker: Mosquitto, window: Pixels, round_trip_ms: float, runs: int
) -> dict[str, float]:
    """Measure wall time from a window's last frame to its answer on the device."""
    times = []
    with (
        slow_link(broker.port, round_trip_ms) as address,
        closing(Device(model, Broker(address), "timed", stride=1)) as device,
    ):
        for number in range(len(window) + runs):
            start = time.perf_counter()
            vector = model.encode(window[number % len(window)])
            device.send(number, number / model.video.fps, vector)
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
    """Kill and restart the broker mid-stream. Return the frames sent, and the verdicts."""
    frames, verdicts = model.video.frames, list[Verdict]()
    killed, back, deadline = 3 * frames, 6 * frames, time.monotonic() + _RESTART_SECONDS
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
