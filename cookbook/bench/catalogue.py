"""Each benchmark by its name. One imports its peers only when it runs."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from cookbook.bench.rows import Row
from cookbook.core.bundle import Bundle
from cookbook.core.errors import needs_extra
from cookbook.inputs.captions import CaptionedPhotos
from cookbook.recipes.bundles import resolve_bundle
from cookbook.samples.demo import demo_captions


@dataclass(frozen=True)
class Request:
    reference: str
    photos: Path | None
    captioned: CaptionedPhotos | None
    skip: int
    threads: int | None
    small: bool

    @cached_property
    def bundle(self) -> Bundle:
        return resolve_bundle(self.reference)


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
