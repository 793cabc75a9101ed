"""A real Mosquitto on loopback, and a link to it that is slow on purpose."""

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
from contextlib import contextmanager, suppress
from pathlib import Path

from cookbook.core.errors import CheckError, InputError

HOST = "127.0.0.1"
_PATIENCE = 10  # seconds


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
            raise InputError("Mosquitto is not installed. Run: sudo apt-get install mosquitto")
        log, deadline = self._config.with_suffix(".log"), time.monotonic() + _PATIENCE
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
    """The address of a relay for one connection. It holds all bytes for half that, each way."""
    with socket.create_server((HOST, 0)) as listener:
        listener.settimeout(_PATIENCE)
        threading.Thread(
            target=_relay, args=(listener, port, round_trip_ms / 2e3), daemon=True
        ).start()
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
