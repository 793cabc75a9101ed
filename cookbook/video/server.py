"""The split's server: it answers the windows of every device on a broker."""

import queue
import threading
from collections import Counter, OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from cookbook.core.files import short_digest
from cookbook.inputs.preprocessing import Video
from cookbook.vectors.embeddings import Floats
from cookbook.video.broker import Broker, Connection
from cookbook.video.model import VideoModel
from cookbook.video.wire import (
    FORMAT,
    LIMIT_BYTES,
    Features,
    RefusedError,
    Reply,
    decode,
    encode,
    unpack,
)

INBOX = 1024  # messages. Those past it are dropped, and their windows reported as lost
STREAMS = 256  # past this, the one that was silent longest is forgotten
HISTORY = 128  # frames of each
_SHOWN = 40  # characters of what a device sent


def sampling_of(video: Video) -> str:
    return f"{video.frames} at {video.fps:g} fps"


@dataclass
class _Stream:
    frames: dict[int, Floats] = field(default_factory=dict)
    replies: dict[int, Reply] = field(default_factory=dict)


class Assembler:
    def __init__(self, model: VideoModel, *, checked: bool = True) -> None:
        """Unchecked, it takes any features of the right shape: only to show what that costs."""
        self._model, self._checked = model, checked
        self._width = model.runner.inputs["window"].shape[-1] or 0  # it loads now, or fails now
        self.streams = OrderedDict[tuple[str, str], _Stream]()
        self.counts = Counter[str]()

    def handle(self, device: str, raw: bytes) -> Reply | None:
        features = None
        try:
            features = decode(Features, raw)
            self._check(features)
            return self._add(device, features, unpack(features, self._width))
        except RefusedError as error:
            self.counts["refused"] += 1
            stream, sequence = (features.stream, features.sequence) if features else ("", 0)
            return Reply(FORMAT, stream[:_SHOWN], sequence, "refused", str(error))

    def _check(self, features: Features) -> None:
        if features.format != FORMAT:
            raise RefusedError(f"the format is {features.format}, and the server reads {FORMAT}")
        if not 0 < len(features.stream) <= _SHOWN:
            raise RefusedError(f"the stream needs a name of 1 to {_SHOWN} characters")
        video = self._model.video
        for what, sent, wanted in (
            ("feature version", features.feature_version, video.features),
            ("normalisation", features.normalisation, video.normalisation),
            ("sampling", features.sampling, sampling_of(video)),
        ):
            if self._checked and sent != wanted:
                raise RefusedError(
                    f"the {what} is '{sent[:_SHOWN]}', and the server's model takes '{wanted}'"
                )

    def _add(self, device: str, features: Features, vector: Floats) -> Reply | None:
        key, number = (device, features.stream), features.sequence
        stream = self.streams.setdefault(key, _Stream())
        self.streams.move_to_end(key)
        if len(self.streams) > STREAMS:
            self.streams.popitem(last=False)
        if number in stream.frames:  # its reply may be what went missing
            self.counts["duplicates"] += 1
            return stream.replies.get(number)
        stream.frames[number] = vector
        if features.ends_window:
            stream.replies[number] = self._judge(stream, features)
        reply = stream.replies.get(number)
        if len(stream.frames) > HISTORY:
            oldest = min(stream.frames)
            del stream.frames[oldest]
            stream.replies.pop(oldest, None)
        return reply

    def _judge(self, stream: _Stream, last: Features) -> Reply:
        wanted = range(last.sequence - self._model.video.frames + 1, last.sequence + 1)
        if missing := [number for number in wanted if number not in stream.frames]:
            self.counts["lost"] += 1
            reason = f"{len(missing)} of its frames did not reach the server"
            return Reply(FORMAT, last.stream, last.sequence, "lost", reason)
        with np.errstate(all="ignore"):
            found = self._model.probabilities([stream.frames[number] for number in wanted])
        if not np.isfinite(found).all():
            raise RefusedError("the values are too large for the model")
        self.counts["answered"] += 1
        labels = short_digest(self._model.labels)
        return Reply(FORMAT, last.stream, last.sequence, "answered", "", tuple(found), labels)


@contextmanager
def serving(assembler: Assembler, broker: Broker) -> Iterator[threading.Thread]:
    """Run the model on a thread of its own, so that it never stalls the connection."""
    inbox = queue.Queue[tuple[str, bytes]](INBOX)
    stop = threading.Event()

    def receive(topic: str, payload: bytes) -> None:
        try:
            inbox.put_nowait((topic, payload[: LIMIT_BYTES + 1]))
        except queue.Full:
            assembler.counts["dropped"] += 1

    def work() -> None:
        while not stop.is_set():
            try:
                topic, payload = inbox.get(timeout=0.1)
            except queue.Empty:
                continue
            sender = topic.rpartition("/")[0]
            if reply := assembler.handle(sender, payload):
                connection.send(f"{sender}/replies", encode(reply))

    connection = Connection(broker, broker.topic(None, "features"), receive)
    worker = threading.Thread(target=work, daemon=True)
    worker.start()
    try:
        yield worker
    finally:
        stop.set()
        worker.join()
        connection.close()
