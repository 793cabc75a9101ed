"""Decoding and embedding on a Dask cluster. Hashing and the database stay on this machine."""

import io
import platform
import shutil
import tempfile
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, Generic

import dask
import distributed

import cookbook
from cookbook.bundle.bundle import Bundle
from cookbook.bundle.parts import PROBES
from cookbook.bundle.snapshot_file import FILE_IN_BUNDLE
from cookbook.core.errors import InputError, first_sentence
from cookbook.core.files import MANIFEST, short_digest
from cookbook.inputs.media import Medium
from cookbook.inputs.photos import MAX_FILE_MB
from cookbook.photos.library.reading import Embedder, EmbedderKind, Failure, Outcome

_CONNECT_SECONDS = 10
_WORKERLESS_SECONDS = 60
_SENT_PER_THREAD = 2  # one is embedded while the next travels
_LEAST_SENT, _MOST_SENT = 4, 64


class _Shipment(distributed.WorkerPlugin):  # type: ignore[misc]
    """What indexing needs of a bundle. The scheduler hands it to each worker, late ones too."""

    def __init__(self, bundle: Bundle, kind: EmbedderKind[Any]) -> None:
        graphs = (
            bundle.part(name).graph for name in bundle.snapshot.graph_specs() if name != "text"
        )
        sent = {
            MANIFEST,
            FILE_IN_BUNDLE,
            PROBES,
            *(f.name for graph in graphs for f in graph.files),
        }
        self._files = {name: (bundle.folder / name).read_bytes() for name in sent}
        self._unsent = set(bundle.digests) - sent
        self._release, self._kind = cookbook.__version__, kind

    def setup(self, worker: Any) -> None:
        self._lock = threading.Lock()
        self._embedder: Embedder[Any] | None = None
        self._folder = Path(tempfile.mkdtemp(dir=worker.local_directory))

    def teardown(self, worker: Any) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def embedder(self, threads: int) -> Embedder[Any]:
        """Return the embedder, once this worker has reproduced the checksums and the probes."""
        with self._lock:
            if self._release != cookbook.__version__:
                cause = f"It has edge-cookbook {cookbook.__version__}."
                raise InputError(cause, f"Install {self._release} there.")
            if not self._embedder:
                for name, content in self._files.items():
                    (self._folder / name).write_bytes(content)
                bundle = Bundle.open(self._folder, unused=self._unsent)
                self._embedder, self._files = self._kind(bundle, threads), {}
            return self._embedder


def _embed_on_worker(shipment: str, photo: bytes, medium: Medium) -> object:
    worker = distributed.get_worker()
    try:
        embedder = worker.plugins[shipment].embedder(worker.state.nthreads)
        return embedder.embed(io.BytesIO(photo), medium)
    except InputError as error:
        return InputError(f"The worker {worker.address} was refused. {error.cause}", error.fix)


class ClusterEmbedder(Generic[Outcome]):
    """Sends each file's bytes, so workers need no shared drive. Dask repeats a lost task."""

    def __init__(self, client: Any, shipment: str, threads: int | None) -> None:
        self._client, self._shipment = client, shipment
        self._stopped = False
        wanted = _SENT_PER_THREAD * sum(client.nthreads().values())
        self.threads = threads or min(max(wanted, _LEAST_SENT), _MOST_SENT)

    def embed(self, stream: BinaryIO, medium: Medium) -> Outcome | Failure:
        if stream.seek(0, io.SEEK_END) > MAX_FILE_MB * 2**20:
            return Failure(f"a cluster takes videos of up to {MAX_FILE_MB} MB", passing=True)
        stream.seek(0)
        try:
            photo = stream.read()
        except OSError as error:
            return Failure.of(error)
        try:
            task = self._client.submit(_embed_on_worker, self._shipment, photo, medium, pure=False)
            outcome = self._wait_for(task)
        except distributed.KilledWorker:
            return Failure("several workers died while they had it", passing=True)
        except InputError:
            raise
        except Exception as error:  # Dask has many kinds for a connection that broke
            raise _lost(first_sentence(error)) from error
        if isinstance(outcome, InputError):
            raise outcome
        return outcome

    def close(self) -> None:
        self._stopped = True

    def _wait_for(self, task: Any) -> Outcome | Failure | InputError:
        last_staffed = time.monotonic()
        while not self._stopped:
            with suppress(TimeoutError):
                outcome: Outcome | Failure | InputError = task.result(timeout=1)
                return outcome
            if self._client.status == "running" and self._client.nthreads():
                last_staffed = time.monotonic()
            elif time.monotonic() - last_staffed > _WORKERLESS_SECONDS:
                raise _lost(f"no worker for {_WORKERLESS_SECONDS} seconds")
        return Failure("indexing was stopped", passing=True)


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """Yield a client of a scheduler that has a worker."""
    if not address.strip():  # Dask would start a cluster of its own
        raise InputError("--scheduler is empty.", "Give the address that 'dask scheduler' prints.")
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 GB"}):
        try:
            with warnings.catch_warnings():  # the probes are the stricter test
                warnings.simplefilter("ignore", distributed.versions.VersionMismatchWarning)
                client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise InputError(
                f"Cannot reach a Dask scheduler at {address} ({first_sentence(error)}).",
                "Start one with 'dask scheduler', and give its address, as in tcp://HOST:8786.",
            ) from error
        with client:
            try:
                client.wait_for_workers(1, timeout=_WORKERLESS_SECONDS)
            except TimeoutError as error:
                fix = f"Start one with: dask worker {address}"
                raise InputError("The scheduler has no worker.", fix) from error
            yield client


@contextmanager
def cluster_embedder(
    client: Any, bundle: Bundle, kind: EmbedderKind[Outcome], library: Path, threads: int | None
) -> Iterator[Embedder[Outcome]]:
    # Named for the library, which has one writer: a run replaces what a killed one left behind.
    name = f"cookbook-{short_digest([platform.node(), str(library.resolve())])}"
    try:
        client.register_plugin(_Shipment(bundle, kind), name=name)
    except Exception as error:  # whatever a worker raised
        raise InputError(
            f"The workers cannot take the bundle ({first_sentence(error)}).",
            "Install this release of edge-cookbook[cluster] on each of them.",
        ) from error
    try:
        yield ClusterEmbedder(client, name, threads)
    finally:
        if client.status == "running":
            with suppress(Exception):  # the cluster may be gone, and the run's own error says more
                client.unregister_worker_plugin(name)


def _lost(cause: str) -> InputError:
    return InputError(
        f"The cluster failed ({cause}). Finished work is kept.",
        "Check the scheduler and its workers, then run the command again.",
    )
