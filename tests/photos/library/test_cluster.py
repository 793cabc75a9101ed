"""A real Dask scheduler and real workers, on loopback."""

import json
import shutil
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager

import pytest
from distributed import Client

from cookbook.bundle.faces import FaceFinder
from cookbook.photos.library import cluster, recording

from helpers import write_faces, write_photo

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextmanager
def dask(*words):
    command = [sys.executable, "-m", "dask", *map(str, words), *LOOPBACK]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as child:
        try:
            yield child
        finally:
            child.kill()


@pytest.fixture
def running(tmp_path):
    """Starts a scheduler with workers, and gives a client and the scheduler's process."""
    with ExitStack() as stack:

        def start(workers):
            file = tmp_path / "scheduler.json"
            scheduler = stack.enter_context(
                dask("scheduler", "--port", 0, "--scheduler-file", file)
            )
            for name in range(workers):
                options = ["--no-nanny", "--nthreads", 1, "--local-directory", tmp_path]
                stack.enter_context(
                    dask("worker", "--scheduler-file", file, "--name", name, *options)
                )
            while not (file.exists() and file.read_text().rstrip().endswith("}")):
                assert scheduler.poll() is None
                time.sleep(0.1)
            client = stack.enter_context(Client(json.loads(file.read_text())["address"]))
            if workers:
                client.wait_for_workers(workers, timeout=120)
            return client, scheduler

        yield start


@pytest.fixture
def album(tmp_path):
    for seed in range(40):
        last = write_photo(tmp_path / "in" / f"{seed}.jpg", seed, "2024:06:07 12:00:00", (43, 11))
    shutil.copy(last, last.with_name("copy.jpg"))
    last.with_name("half.jpg").write_bytes(last.read_bytes()[:-300])
    return last.parent


def contents(library):
    with closing(sqlite3.connect(library / "library.sqlite")) as db:
        return db.execute(
            """SELECT path, vector, width, taken_at, lat, skip_reason FROM files
            LEFT JOIN photos ON id = files.photo_id LEFT JOIN vectors USING (photo_id) ORDER BY 1"""
        ).fetchall()


def test_two_workers_give_a_local_runs_vectors_even_if_one_is_killed(
    running, index, album, library, tiny_int8_bundle, monkeypatch
):
    def die_at_the_fifth_photo():
        import os

        from cookbook.photos.library import reading

        decode, left = reading.decode_medium, iter(range(4, -1, -1))
        reading.decode_medium = lambda *a: decode(*a) if next(left) else os.kill(os.getpid(), 9)

    counts = index(album, bundle=tiny_int8_bundle)
    assert counts == {"embedded": 40, "duplicates": 1, "skipped": 1}
    local = contents(library)
    monkeypatch.delattr("cookbook.photos.library.reading.decode_medium")  # so it happens elsewhere
    client, _ = running(workers=2)
    for survivors in (2, 1):
        shutil.rmtree(library)
        if survivors == 1:
            client.run(die_at_the_fifth_photo, workers=list(client.nthreads())[:1])
        address = client.scheduler.address
        assert index(album, "--scheduler", address, bundle=tiny_int8_bundle) == counts
        assert contents(library) == local
        assert len(client.nthreads()) == survivors


def test_a_worker_that_fails_the_probes_and_a_scheduler_that_dies(
    running, cli, index, album, library, tiny_bundle, monkeypatch
):
    def set_kernels(wrong):
        from cookbook.backends.onnxruntime.runner import OnnxRunner
        from cookbook.bundle import text_side

        text_side._cpu = lambda: ["another CPU", wrong]  # a pass on this one is remembered
        run = OnnxRunner.right = getattr(OnnxRunner, "right", OnnxRunner.run)
        OnnxRunner.run = (lambda *a: {"vector": run(*a)["vector"][:, ::-1]}) if wrong else run

    client, scheduler = running(workers=1)
    words = [
        "index",
        album,
        "--bundle",
        tiny_bundle.folder,
        "--scheduler",
        client.scheduler.address,
    ]
    client.run(set_kernels, True)
    message = cli.refuses(*words)
    assert "probes.npz" in message and next(iter(client.nthreads())) in message
    assert not any(vector for _, vector, *_ in contents(library))

    client.run(set_kernels, False)
    client.close()
    commit = recording.Recorder._commit
    with monkeypatch.context() as patch:
        patch.setattr(cluster, "_CONNECT_SECONDS", 2)
        patch.setattr(recording, "_COMMIT_FILES", 5)
        patch.setattr(recording.Recorder, "_commit", lambda *a: commit(*a) or scheduler.kill())
        assert "The cluster failed" in cli.refuses(*words)
    kept = sum(bool(vector) for _, vector, *_ in contents(library))
    assert 0 < kept < 40 and index(album)["embedded"] == 40 - kept


def test_no_scheduler_and_no_worker(running, cli, photos, library, tiny_bundle, monkeypatch):
    def refusal(address):
        return cli.refuses("index", photos, "--bundle", tiny_bundle.folder, "--scheduler", address)

    address = running(workers=0)[0].scheduler.address
    monkeypatch.setattr(cluster, "_WORKERLESS_SECONDS", 0.1)
    assert f"dask worker {address}" in refusal(address)
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        for wrong in (f"127.0.0.1:{silent.getsockname()[1]}", "nonsense://", "127.0.0.1:port", ""):
            assert "dask scheduler" in refusal(wrong)
    assert not library.exists()


@pytest.mark.pretrained
def test_workers_find_the_same_faces(
    cli, running, tiny_bundle, faces_bundle, tmp_path, monkeypatch
):
    photos = write_faces(tmp_path / "photos", (1, 2))
    flags = ["--bundle", tiny_bundle.folder, "--faces-bundle", faces_bundle.folder]
    cli("index", photos, *flags, "--library", tmp_path / "local")
    monkeypatch.setattr(FaceFinder, "find", None)  # so only a worker can
    cli("index", photos, *flags, "--scheduler", running(1)[0].scheduler.address)
    assert cli.json("people") == cli.json("people", "--library", tmp_path / "local")
    assert [person["count"] for person in cli.json("people")["people"]] == [4, 4]
