"""What `cookbook bench runtimes` times: bundles as they are, or a model on every runtime."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from cookbook.core.bundle import AnyBundle
from cookbook.core.errors import CheckError, needs_extra
from cookbook.core.graph_files import TARGETS
from cookbook.core.manifest import MANIFEST
from cookbook.recipes.bundles import resolve_any_bundle
from cookbook.recipes.targets import Target
from cookbook.runtimes.parts import Part, parts_of

_DEFAULT_MODEL = "torchvision:mobilenet_v3_small"


def gather(
    references: Sequence[str], *, random_weights: bool
) -> tuple[list[tuple[str, Part]], list[dict[str, str]]]:
    """The parts with their models' names, and the exports that failed, with their reasons."""
    parts, failures = [], []
    names: dict[str, str] = {}  # one for each set of weights, however its bundles were made
    for reference in references or [_DEFAULT_MODEL]:
        for runtime, bundle in _bundles(reference, random_weights or not references):
            if isinstance(bundle, CheckError):
                failures.append({"model": reference, "runtime": runtime, "reason": str(bundle)})
                continue
            own = parts_of(bundle)
            name = names.setdefault(bundle.snapshot.space_id, bundle.snapshot.name)
            parts += [(name if len(own) == 1 else f"{name} {side}", own[side]) for side in own]
    return parts, failures


def _bundles(model: str, random_weights: bool) -> Iterator[tuple[str, AnyBundle | CheckError]]:
    if (Path(model).expanduser() / MANIFEST).is_file():
        yield "", resolve_any_bundle(model)
        return
    with needs_extra("convert", "Timing a model that is no bundle"):
        from cookbook.recipes.cached_exports import RANDOM, exporter

        export = exporter(model + RANDOM * random_weights)
        for target in (*map(Target, TARGETS), Target("onnx", dynamic=True)):
            label = target.to + ", dynamic shapes" * target.dynamic
            try:
                yield label, export(target)
            except CheckError as error:
                yield label, error
