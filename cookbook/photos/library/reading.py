"""One worker's step: hash a file and, if its content is new, decode and embed it."""

import hashlib
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO, Protocol, Self, TypeVar

from xxhash import xxh3_128_hexdigest

from cookbook.bundle.bundle import Bundle
from cookbook.bundle.encoders import load_image_encoder
from cookbook.core.text import printable
from cookbook.inputs.capture import Capture, FoundFile, Stamp
from cookbook.inputs.media import Medium, check_size, decode_medium, medium_of, peek_medium
from cookbook.inputs.metadata import completed
from cookbook.inputs.photos import Decoded, PhotoError
from cookbook.inputs.preprocessing import Preprocessing
from cookbook.photos.library.likeness import fingerprint_of
from cookbook.photos.library.store import Looks, Store
from cookbook.vectors.embeddings import Floats

Outcome = TypeVar("Outcome", covariant=True)

UNREADABLE = (PhotoError, OSError, MemoryError)
_SAME_FRAME = 2  # levels, on average, from the sampled frame before it


@dataclass(frozen=True)
class Content:
    """What a file holds. What the library knew already is left out."""

    capture: Capture
    looks: Looks | None = None
    vectors: dict[float | None, Floats] | None = None  # a video's by their second
    is_embedded: bool = False  # whether the tower ran for it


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
    # A copy shares the future of the file being embedded, so that its worker can move on.
    outcome: Future[Content | Failure] | Content | Failure


class Embedder(Protocol[Outcome]):
    threads: int  # how many callers keep it busy

    def embed(self, stream: BinaryIO, medium: Medium) -> Outcome | Failure: ...

    def close(self) -> None:
        """Let every caller that still waits return."""


# Makes an embedder from a bundle, for so many threads.
EmbedderKind = Callable[[Bundle, int], Embedder[Outcome]]


class LocalEmbedder:
    """From a file's bytes to its vectors, on this machine or on a cluster's worker."""

    def __init__(self, bundle: Bundle, threads: int) -> None:
        # One photo a core beats all cores on one photo, and the threads share the weights.
        self._encoder = load_image_encoder(bundle, threads=1, callers=threads)
        self._preprocessing = bundle.search_snapshot.preprocessing
        self.threads = threads

    def embed(self, stream: BinaryIO, medium: Medium) -> Content | Failure:
        try:
            first, *later = self._decode(stream, medium)
        except UNREADABLE as error:
            return Failure.of(error)
        kept = [first]
        for frame in later:
            if abs(frame.pixels.astype("i2") - kept[-1].pixels).mean() > _SAME_FRAME:
                kept.append(frame)
        vectors = {frame.second: self._encoder.embed_pixels(frame.pixels) for frame in kept}
        return Content(first.capture, _looks(first), vectors, is_embedded=True)

    def _decode(self, stream: BinaryIO, medium: Medium) -> list[Decoded]:
        return decode_medium(stream, medium, self._preprocessing)

    def close(self) -> None:
        """Nobody waits for longer than one photo takes."""


def describe(file: FoundFile) -> tuple[FoundFile, Capture | None]:
    """Read a file's header alone. What is wrong with it is told when its turn comes."""
    try:
        check_size(file.stamp.size, medium := medium_of(file.path))
        with Path(file.path).open("rb") as stream:
            return file, completed(peek_medium(stream, medium, quickly=True), file, warns=False)
    except UNREADABLE:
        return file, None


class PhotoReader:
    """Thread-safe. It embeds each picture once, however many files and tags it has."""

    def __init__(
        self, embedder: Embedder[Content], store: Store, version: str, preprocessing: Preprocessing
    ) -> None:
        self.embedder, self._store = embedder, store
        self._version, self._preprocessing = version, preprocessing
        self._unstored: dict[str, Future[Content | Failure]] = {}
        self._lock = threading.Lock()

    def read(self, file: FoundFile) -> Reading:
        try:
            with Path(file.path).open("rb") as stream:
                file, medium = file._replace(stamp=stamp_of(stream)), medium_of(file.path)
                check_size(file.stamp.size, medium)
                digest = hashlib.file_digest(stream, "sha256").hexdigest()
                embedding = self._once(digest, partial(self._embed, file, stream, medium))
                return Reading(file, digest, embedding or self._known(digest, file, stream, medium))
        except UNREADABLE as error:
            return Reading(file, None, Failure.of(error))

    def forget(self, digest: str) -> None:
        """Let go of an outcome once it has been committed."""
        with self._lock:
            self._unstored.pop(digest, None)

    def _once(
        self, digest: str, embed: Callable[[], Content | Failure]
    ) -> Future[Content | Failure] | None:
        with self._lock:
            if digest in self._unstored:
                return self._unstored[digest]
            if self._store.has_vector(digest, self._version):
                return None
            outcome = self._unstored[digest] = Future()
        try:
            outcome.set_result(embed())
        except Exception as error:  # a broken model: raised where the result is collected
            outcome.set_exception(error)
        return outcome

    def _embed(self, file: FoundFile, stream: BinaryIO, medium: Medium) -> Content | Failure:
        outcome = self._retagged(file, stream, medium) or self.embedder.embed(stream, medium)
        if stamp_of(stream) != file.stamp:  # the digest would name other bytes than the vector's
            return Failure("it changed while it was being read", passing=True)
        return outcome

    def _retagged(
        self, file: FoundFile, stream: BinaryIO, medium: Medium
    ) -> Content | Failure | None:
        """Keep the vector of a file that changed, if the tower would see the same pixels."""
        if not (earlier := self._store.earlier_picture(file.path, self._version)):
            return None
        try:
            decoded = decode_medium(stream, medium, self._preprocessing)[0]
        except UNREADABLE as error:
            return Failure.of(error)
        is_same = (looks := _looks(decoded)).picture == earlier[0]
        return Content(decoded.capture, looks, {None: earlier[1]}) if is_same else None

    def _known(self, digest: str, file: FoundFile, stream: BinaryIO, medium: Medium) -> Content:
        if self._store.has_looks(digest):
            return Content(peek_medium(stream, medium))
        # A migrated library has none. A whole HEIC would take longer to decode than to embed.
        is_heic = file.path.lower().endswith((".heic", ".heif", ".hif"))
        settings = (
            self._preprocessing.changed(decode="smallest") if is_heic else self._preprocessing
        )
        decoded = decode_medium(stream, medium, settings)[0]
        return Content(decoded.capture, _looks(decoded))


def _looks(decoded: Decoded) -> Looks:
    picture = xxh3_128_hexdigest(decoded.pixels.tobytes())
    return Looks(*decoded.size, picture, fingerprint_of(decoded.pixels), decoded.duration)


def stamp_of(stream: BinaryIO) -> Stamp:
    return Stamp.of(os.fstat(stream.fileno()))
