"""`benchmark`: each benchmark by its name. One imports its peers only when it runs."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from typing import Any

from cookbook.bench.harness import Row, describe_machine
from cookbook.bench.runtimes import bench_parts, gather, recommend, thread_sweep
from cookbook.bundle.bundle import Bundle
from cookbook.bundle.snapshot_file import DEFAULT_SNAPSHOT
from cookbook.core.display import Blocks, Report, Table
from cookbook.core.errors import InputError, check_at_least, needs_extra, reporting_os_errors
from cookbook.core.files import PathLike, to_path
from cookbook.inputs.captions import CaptionedPhotos, read_captions
from cookbook.inputs.folders import require_photos
from cookbook.resolve import BundleRef, load
from cookbook.toolchain.demo import demo_captions

_USUAL = ("index", "tower", "query", "search", "runtimes", "hardswish")
NAMES = (*_USUAL, "recall", "library", "gallery", "distances")  # these take long, or gigabytes
_COLUMNS = ("runtime", "threads", "cosine_min", "size_mb", "load_ms", "p50_ms", "p95_ms", "peak_mb")


@dataclass(frozen=True)
class Benchmarks(Report):
    """Times and memory, each beside a peer that ran in the same call.

    Attributes:
        ok: Where runtimes were timed, one of them fits the budget for each model.
        machine: The hardware that the figures belong to.
        rows: A dict for each case and peer, as `cookbook bench --json` prints them.
        recommended: Where runtimes were timed, a dict with the best one for each model. Else None.
    """

    machine: str
    rows: list[Row]
    recommended: list[Row] | None = None
    failed: list[dict[str, str]] | None = None

    @property
    def ok(self) -> bool:
        choices = self.recommended
        return choices is None or (bool(choices) and all(choice["fits"] for choice in choices))

    def as_json(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value is not None}

    def blocks(self) -> Blocks:
        yield self.machine
        for case, group in groupby(
            (r for r in self.rows if "runtime" not in r), lambda r: r["case"]
        ):
            rows = list(group)  # what is the same for every peer is said once, above the table
            ours = [key for key in rows[0] if key.startswith("ours_")]
            theirs = [key for key in rows[0] if key not in ("case", *ours)]
            yield from ("", case)
            yield "ours: " + ", ".join(
                f"{key.removeprefix('ours_')} {rows[0][key]}" for key in ours
            )
            yield Table(
                [["-" if row[k] is None else row[k] for k in theirs] for row in rows], theirs
            )
        for choice in self.recommended or ():
            own = [row for row in self.rows if row.get("model") == choice["model"]]
            cells = [
                (*map(r.get, _COLUMNS), f"{1 / r['speedup'] - 1:+.1%}", r["runs"]) for r in own
            ]
            yield from ("", choice["model"], Table(cells, (*_COLUMNS, "over bare", "runs")))
            for wrong in dict.fromkeys(row["runtime"] for row in own if not row["parity_ok"]):
                yield f"{wrong} does not reproduce its probes on this machine."
            verdict = "Recommended" if choice["fits"] else "Nothing fits. The nearest"
            yield verdict + ": {runtime}, threads {threads}, p95 {p95_ms} ms, {peak_mb} MB.".format(
                **choice
            )
        for failure in self.failed or ():
            yield "{model} on {runtime}: {reason}".format(**failure)


@reporting_os_errors()
def benchmark(
    *what: PathLike,
    bundle: BundleRef = DEFAULT_SNAPSHOT,
    photos: PathLike | None = None,
    captions: PathLike | None = None,
    skip: int | None = None,
    threads: int | None = None,
    max_mb: float | None = None,
    max_ms: float | None = None,
    random_weights: bool = False,
    small: bool = False,
) -> Benchmarks:
    """Time bundles beside each other on this machine, or run one of the project's benchmarks.

    Args:
        what: Bundles to time as they are, or models to export to every runtime and time. Or a
            benchmark's name, such as `index` or `query`. With nothing, the usual six run.
        bundle: The bundle for photo search that a named benchmark uses.
        photos: For `index`: a folder, in place of made-up 12-megapixel JPEGs.
        captions: For `recall` and `gallery`: a CSV, in place of the demo's.
        skip: For `recall`: leave out the first so many photos.
        threads: The cores to use. All by default.
        max_mb: For bundles and models: a budget for peak memory.
        max_ms: The same for p95 latency.
        random_weights: For models: as for `export`.
        small: Only check that it runs. The figures mean little.

    Returns:
        The `Benchmarks`.

    Example:
        best = cookbook.benchmark("float", "int8", max_ms=20).recommended[0]["runtime"]
    """
    check_at_least(0, skip=skip, max_mb=max_mb, max_ms=max_ms)
    check_at_least(1, threads=threads)
    if what and what[0] in NAMES:
        names, models = [str(what[0])], what[1:]
    else:  # tflite-micro is for x86-64 Linux, so elsewhere it runs only when named
        usual = [name for name in _USUAL if name != "hardswish" or find_spec("tflite_micro")]
        names, models = ["runtimes"] if what else usual, what
    if names != ["runtimes"] and (models or max_mb or max_ms):
        raise InputError("Models and budgets belong to: cookbook bench runtimes MODEL")
    if photos:
        require_photos(to_path(photos))
    captioned = read_captions(to_path(captions)) if captions else None
    request = Request(
        bundle, to_path(photos) if photos else None, captioned, skip or 0, threads, small
    )
    rows = run_benchmarks([name for name in names if name != "runtimes"], request)
    if "runtimes" not in names:
        return Benchmarks(describe_machine(), rows)
    parts, failures = gather(models, random_weights=random_weights)
    timed = bench_parts(parts, thread_sweep(threads), small=small)
    return Benchmarks(describe_machine(), rows + timed, recommend(timed, max_mb, max_ms), failures)


@dataclass(frozen=True)
class Request:
    reference: BundleRef
    photos: Path | None
    captioned: CaptionedPhotos | None
    skip: int
    threads: int | None
    small: bool

    @cached_property
    def bundle(self) -> Bundle:
        return load(self.reference)


def run_benchmarks(names: Iterable[str], request: Request) -> list[Row]:
    rows = []
    for name in names:
        bench, extra = _BENCHMARKS[name]
        with needs_extra(extra, f"The benchmark '{name}'"):
            rows += bench(request)
    return rows


def _index(request: Request) -> list[Row]:
    from cookbook.bench.index import bench_index

    return bench_index(request.bundle, request.photos, request.threads, small=request.small)


def _tower(request: Request) -> list[Row]:
    from cookbook.bench.tower import bench_tower

    return bench_tower(request.bundle, request.threads, small=request.small)


def _query(request: Request) -> list[Row]:
    from cookbook.bench.query import bench_query

    return bench_query(request.bundle, small=request.small)


def _search(request: Request) -> list[Row]:
    from cookbook.bench.search import bench_search

    return bench_search(request.bundle, small=request.small)


def _recall(request: Request) -> list[Row]:
    from cookbook.bench.recall import bench_recall

    return bench_recall(request.bundle, request.captioned, request.skip, small=request.small)


def _library(request: Request) -> list[Row]:
    from cookbook.bench.library import bench_library

    return bench_library(request.bundle, request.threads, small=request.small)


def _gallery(request: Request) -> list[Row]:
    from cookbook.bench.gallery import bench_gallery

    return bench_gallery(request.bundle, request.captioned or demo_captions(), small=request.small)


def _hardswish(request: Request) -> list[Row]:
    from cookbook.bench.hardswish import bench_hardswish

    return bench_hardswish(small=request.small)


def _distances(request: Request) -> list[Row]:
    from cookbook.bench.distances import bench_kernel, bench_routes

    return bench_kernel(small=request.small) + bench_routes(small=request.small)


_BENCHMARKS: dict[str, tuple[Callable[[Request], list[Row]], str]] = {
    "index": (_index, "bench"),
    "tower": (_tower, "bench"),
    "query": (_query, "bench"),
    "search": (_search, "bench"),
    "recall": (_recall, "bench"),
    "library": (_library, "bench"),
    "gallery": (_gallery, "bench"),
    "hardswish": (_hardswish, "micro"),
    "distances": (_distances, "bench,convert"),
}
