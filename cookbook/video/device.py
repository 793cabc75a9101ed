"""The split's device: it sends each frame's features, and settles each window exactly once."""

import secrets
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from cookbook.core.errors import InputError
from cookbook.core.files import short_digest
from cookbook.inputs.preprocessing import Video
from cookbook.vectors.embeddings import Floats
from cookbook.video.broker import Broker, Connection
from cookbook.video.model import Verdict, VideoModel
from cookbook.video.sampling import Sample, Window
from cookbook.video.server import sampling_of
from cookbook.video.wire import FORMAT, Encoding, Features, RefusedError, Reply, decode, encode

UNSETTLED = 16  # windows. With that many under way, a file waits for the server
_ALLOW = "Check the user, and that the broker's access list lets it write to the topic."


def frame_message(
    video: Video, encoding: Encoding, stream: str, number: int, seconds: float, vector: Floats
) -> Features:
    values, scale = encoding.pack(vector)
    return Features(
        format=FORMAT,
        stream=stream,
        sequence=number,
        timestamp_us=max(round(seconds * 1e6), 0),
        feature_version=video.features or "",
        shape=vector.shape,
        dtype=encoding.dtype,
        normalisation=video.normalisation or "",
        compression=encoding.compression,
        scale=scale,
        values=values,
        ends_window=False,
        sampling=sampling_of(video),
    )


def window_messages(
    video: Video, vectors: Sequence[Floats], encoding: Encoding | None = None, stream: str = "0" * 8
) -> list[bytes]:
    """Return what a device sends for a stream of one window."""
    message = partial(frame_message, video, encoding or Encoding(), stream)
    *first, last = (message(at, at / video.fps, vector) for at, vector in enumerate(vectors))
    return [*map(encode, first), encode(replace(last, ends_window=True))]


@dataclass
class _Waiting:
    verdict: Verdict
    deadline: float
    settled: bool = False


class Device:
    """One stream. Close it after use."""

    def __init__(
        self,
        model: VideoModel,
        broker: Broker,
        name: str,
        *,
        stride: int,
        encoding: Encoding | None = None,
        timeout: float = 5.0,
    ) -> None:
        self._model, self._encoding, self._timeout = model, encoding or Encoding(), timeout
        self._stream, self._topic = secrets.token_hex(4), broker.topic(name, "features")
        self._window = Window[float](model.video.frames, stride)
        self._waiting: dict[int, _Waiting] = {}
        self._changed, self._refusal = threading.Condition(), ""
        self._fix = ""
        self.bytes_sent = 0
        self._connection = Connection(
            broker, broker.topic(name, "replies"), self._receive, partial(self._refuse, fix=_ALLOW)
        )

    def close(self) -> None:
        self._connection.close()

    def stream(self, samples: Iterable[Sample], *, live: bool = False) -> Iterator[Verdict]:
        """Send frames and yield verdicts. If `live`, only the timeout bounds the queue."""
        for sample in samples:
            self.send(sample.number, sample.seconds, self._model.encode(sample.pixels))
            yield from self.verdicts(leaving=None if live else UNSETTLED)
        yield from self.verdicts(leaving=0)

    def send(self, number: int, seconds: float, vector: Floats) -> None:
        video = self._model.video
        message = frame_message(video, self._encoding, self._stream, number, seconds, vector)
        if self._window.add(number, seconds):
            message = replace(message, ends_window=True)
            verdict = Verdict(self._window.items[0], seconds)
            with self._changed:
                self._waiting[number] = _Waiting(verdict, time.monotonic() + self._timeout)
        if self._connection.send(self._topic, raw := encode(message)):
            self.bytes_sent += len(raw)
        else:
            self._settle(number, lost="too many messages wait for the broker")

    def verdicts(self, leaving: int | None) -> Iterator[Verdict]:
        """Yield the settled verdicts in order, waiting until at most `leaving` are open."""
        while verdict := self._next(leaving):
            yield verdict

    def _next(self, leaving: int | None) -> Verdict | None:
        with self._changed:
            while self._waiting and not self._refusal:
                number, first = next(iter(self._waiting.items()))
                if (left := first.deadline - time.monotonic()) <= 0:
                    self._settle(number, lost=f"no reply within {self._timeout:g} s")
                if first.settled:
                    return self._waiting.pop(number).verdict
                if leaving is None or len(self._waiting) <= leaving:
                    break
                self._changed.wait(left)
            if self._refusal:
                raise InputError(f"{self._refusal}.", self._fix)
            return None

    def _settle(self, number: int, probabilities: tuple[float, ...] = (), lost: str = "") -> None:
        """Record a window's first reply. A repeated or late one changes nothing."""
        with self._changed:
            if (waiting := self._waiting.get(number)) and not waiting.settled:
                waiting.verdict = replace(waiting.verdict, probabilities=probabilities, lost=lost)
                waiting.settled = True
                self._changed.notify()

    def _receive(self, _topic: str, raw: bytes) -> None:
        try:
            reply = decode(Reply, raw)
        except RefusedError:
            return
        if reply.stream != self._stream:
            return
        labels, found = self._model.labels, reply.probabilities
        if reply.status == "refused":
            self._refuse(f"The server refused the features: {reply.reason}")
        elif reply.format != FORMAT:
            self._refuse(f"The server replies in format {reply.format}, and this reads {FORMAT}")
        elif reply.status != "answered":
            self._settle(reply.sequence, lost=reply.reason or "the server gave no reason")
        elif reply.labels_digest != short_digest(labels):
            self._refuse("The server's model has other classes")
        elif len(found) == len(labels) and all(0 <= share <= 1 for share in found):
            self._settle(reply.sequence, found)

    def _refuse(self, reason: str, fix: str = "Give the device and server the same model.") -> None:
        with self._changed:
            self._refusal, self._fix = reason, fix
            self._changed.notify()
