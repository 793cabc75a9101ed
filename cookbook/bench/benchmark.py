"""`benchmark`. Each named one is a module beside this file, with a `run` and its own peers."""

from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from itertools import groupby
from typing import Any

from cookbook.bench.harness import Request, Row, describe_machine
from cookbook.bench.runtimes import bench_parts, gather, recommend, thread_sweep
from cookbook.bundle.snapshot_file import DEFAULT_SNAPSHOT
from cookbook.core.display import Blocks, Report, Table
from cookbook.core.errors import InputError, check_at_least, needs_extra, reporting_os_errors
from cookbook.core.files import PathLike, to_path
from cookbook.core.processes import usable_cores
from cookbook.inputs.captions import read_captions
from cookbook.inputs.folders import require_photos
from cookbook.resolve import BundleRef

_USUAL = ("index", "tower", "query", "search", "runtimes", "hardswish")
NAMES = (
    *_USUAL,
    "recall",
    "library",
    "gallery",
    "distances",
    "quantizers",
    "heic",
    "collection",
    "faces",
    "people",
    "serve",
    "app",
)
_EXTRAS = {
    "hardswish": "micro",
    "distances": "bench,convert",
    "quantizers": "bench,convert",
    "faces": "bench,notebooks",
    "people": "bench,notebooks",
}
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
        beside_peers = (row for row in self.rows if "runtime" not in row)
        for case, group in groupby(beside_peers, lambda row: row["case"]):
            rows = list(group)  # what is the same for every peer is said once, above the table
            ours = {k[5:]: value for k, value in rows[0].items() if k.startswith("ours_")}
            keys = [key for key in rows[0] if key != "case" and not key.startswith("ours_")]
            yield from ("", case, "ours: " + ", ".join(f"{k} {v}" for k, v in ours.items()))
            yield Table([["-" if row[k] is None else row[k] for k in keys] for row in rows], keys)
        for choice in self.recommended or ():
            own = [row for row in self.rows if row.get("model") == choice["model"]]
            cells = [
                (*map(r.get, _COLUMNS), f"{1 / r['speedup'] - 1:+.1%}", r["runs"]) for r in own
            ]
            yield from ("", choice["model"], Table(cells, (*_COLUMNS, "over bare", "runs")))
            for basis in dict.fromkeys(row["compared_with"] for row in own):
                labels = dict.fromkeys(r["runtime"] for r in own if r["compared_with"] == basis)
                yield f"For {'; '.join(labels)}, cosine_min is against {basis}."
            for wrong in dict.fromkeys(row["runtime"] for row in own if not row["parity_ok"]):
                yield f"{wrong} does not reproduce its probes on this machine."
            verdict = "Recommended" if choice["fits"] else "Nothing fits. The nearest"
            line = "{runtime}, threads {threads}, p95 {p95_ms} ms, {peak_mb} MB.".format(**choice)
            yield f"{verdict}: {line}"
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
        bundle: The bundle for photo search, or for faces, that a named benchmark uses.
        photos: For `index`, `heic`, `people` and `app`: a folder, in place of made-up
            12-megapixel photos. For `quantizers`: one with a `labels.csv` of ImageNet classes.
            For `faces`: one with a folder for each person.
        captions: For `recall` and `gallery`: a CSV, in place of the demo's. For `faces`: one
            whose photos of animals are searched for false faces.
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
    folder = to_path(photos) if photos else None
    captioned = read_captions(to_path(captions)) if captions else None
    request = Request(small, bundle, folder, captioned, skip or 0, threads or usable_cores())
    rows = [row for name in names if name != "runtimes" for row in _run(name, request)]
    if "runtimes" not in names:
        return Benchmarks(describe_machine(), rows)
    parts, failures = gather(models, random_weights=random_weights)
    timed = bench_parts(parts, thread_sweep(threads), small=small)
    return Benchmarks(describe_machine(), rows + timed, recommend(timed, max_mb, max_ms), failures)


def _run(name: str, request: Request) -> list[Row]:
    with needs_extra(_EXTRAS.get(name, "bench"), f"The benchmark '{name}'"):
        if name in ("index", "query", "people", "app"):
            import_module("psutil")  # its absence must not show only after minutes of timing
        return list(import_module(f"{__package__}.{name}").run(request))
