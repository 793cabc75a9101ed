"""One worker's step: hash a file and, if its content is new, decode and embed it."""

import hashlib
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Protocol, Self

from cookbook.bundle.bundle import Bundle
from cookbook.bundle.encoders import load_image_encoder
from cookbook.core.text import printable
from cookbook.inputs.folders import FoundFile, Stamp
from cookbook.inputs.metadata import Capture
from cookbook.inputs.photos import PhotoError, check_file_size, decode_photo, peek_capture
from cookbook.vectors.embeddings import Floats


@dataclass(frozen=True)
class Content:
    size: tuple[int, int]
    capture: Capture
    vector: Floats


@dataclass(frozen=True)
class Failure:
    reason: str
    passing: bool = False  # not the file's own fault, so the next run tries again

    @classmethod
    def of(cls, error: Exception) -> Self:
        if isinstance(error, PhotoError):
            return cls(printable(error))
        cause = error.strerror if isinstance(error, OSError) else "out of memory"
        return cls(f"cannot be read ({cause})", passing=True)


@dataclass(frozen=True)
class Reading:
    file: FoundFile
    digest: str | None
    # Just the capture when the store has this content. A copy shares the future of the file being
    # embedded, so that its worker can move on.
    outcome: Future[Content | Failure] | Capture | Failure


class Embedder(Protocol):
    threads: int  # how many callers keep it busy

    def embed(self, stream: BinaryIO) -> Content | Failure: ...

    def close(self) -> None:
        """Let every caller that still waits return."""


class LocalEmbedder:
    """From a file's bytes to its vector, on this machine or on a cluster's worker."""

    def __init__(self, bundle: Bundle, threads: int) -> None:
        # One photo a core beats all cores on one photo, and the threads share the weights.
        self._encoder = load_image_encoder(bundle, threads=1, callers=threads)
        self._preprocessing = bundle.search_snapshot.preprocessing
        self.threads = threads

    def embed(self, stream: BinaryIO) -> Content | Failure:
        try:
            decoded = decode_photo(stream, self._preprocessing)
        except (PhotoError, OSError, MemoryError) as error:
            return Failure.of(error)
        return Content(decoded.size, decoded.capture, self._encoder.embed_pixels(decoded.pixels))

    def close(self) -> None:
        """Nobody waits for longer than one photo takes."""


class PhotoReader:
    """Thread-safe. It embeds each content once, however many files hold it."""

    def __init__(self, embedder: Embedder, is_stored: Callable[[str], bool]) -> None:
        self.embedder = embedder
        self._is_stored = is_stored
        self._unstored: dict[str, Future[Content | Failure]] = {}
        self._lock = threading.Lock()

    def read(self, file: FoundFile) -> Reading:
        try:
            with Path(file.path).open("rb") as stream:
                file = file._replace(stamp=_stamp(stream))
                check_file_size(file.stamp.size)
                digest = hashlib.file_digest(stream, "sha256").hexdigest()
                embedding = self._embed_once(digest, stream, file.stamp)
                return Reading(file, digest, embedding or peek_capture(stream))
        except (PhotoError, OSError, MemoryError) as error:
            return Reading(file, None, Failure.of(error))

    def forget(self, digest: str) -> None:
        """Let go of an outcome once it has been committed."""
        with self._lock:
            self._unstored.pop(digest, None)

    def _embed_once(
        self, digest: str, stream: BinaryIO, stamp: Stamp
    ) -> Future[Content | Failure] | None:
        with self._lock:
            if digest in self._unstored:
                return self._unstored[digest]
            if self._is_stored(digest):
                return None
            outcome = self._unstored[digest] = Future()
        try:
            outcome.set_result(self._embed(stream, stamp))
        except Exception as error:  # a broken model: raised where the result is collected
            outcome.set_exception(error)
        return outcome

    def _embed(self, stream: BinaryIO, stamp: Stamp) -> Content | Failure:
        outcome = self.embedder.embed(stream)
        if _stamp(stream) != stamp:  # the digest would name other bytes than the vector's
            return Failure("it changed while it was being read", passing=True)
        return outcome


def _stamp(stream: BinaryIO) -> Stamp:
    return Stamp.of(os.fstat(stream.fileno()))
