import argparse
from pathlib import Path
from typing import Any

from cookbook.cli.options import add_picture, picture_flags, positive, user_path
from cookbook.cli.output import say_json, say_table
from cookbook.core.errors import InputError, needs_extra
from cookbook.core.progress import warn

HELP = "Convert a PyTorch model for a runtime, and check the result against torch."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model",
        metavar="MODEL",
        help="a hub id, a folder, timm:NAME, torchvision:NAME, file.py:function, or a snapshot of "
        "photo search",
    )
    parser.add_argument("--to", required=True, choices=("onnx", "ncnn", "mnn", "tflite"))
    parser.add_argument("--out", type=user_path, required=True, metavar="BUNDLE")

    graph = parser.add_argument_group("the graph")
    graph.add_argument("--precision", default="float32", choices=("float32", "float16", "bfloat16"))
    graph.add_argument("--backend", default="cpu", choices=("cpu", "vulkan"))
    graph.add_argument("--threads", type=positive, default=1, metavar="N", help="for ncnn's INI")
    graph.add_argument("--opset", type=positive, metavar="N", help="of the ONNX graph on the way")
    graph.add_argument("--via", choices=("torch", "onnx"), default="torch", help="the way to ncnn")
    graph.add_argument("--dynamic", action="store_true", help="leave ONNX's shapes free")
    graph.add_argument(
        "--rewrite",
        action="append",
        default=[],
        choices=("approximate-gelu", "fold-batchnorm", "fuse-layernorm"),
    )

    add_picture(parser)
    parser.add_argument("--photos", type=user_path, metavar="DIR", help="check on some of these")
    parser.add_argument(
        "--random-weights", action="store_true", help="seeded ones, to try an architecture"
    )


def run(arguments: argparse.Namespace) -> None:
    from cookbook.core.bundle import check_replaceable
    from cookbook.library.walk import require_photos
    from cookbook.recipes.targets import Target

    attempts = Target(
        arguments.to,
        arguments.precision,
        arguments.backend,
        arguments.opset,
        arguments.via == "onnx",
        tuple(arguments.rewrite),
        arguments.dynamic,
    ).attempts()
    out = arguments.out.resolve()
    check_replaceable(out)
    if arguments.photos:
        require_photos(arguments.photos)
    with needs_extra("host", "Exporting"):
        from cookbook.recipes.snapshots import is_photo_search

        export = _photo_search if is_photo_search(arguments.model) else _network
        report = {"bundle": str(out), **export(arguments, attempts, out)}
    if arguments.json:
        say_json(report)
    else:
        say_table(list(report.items()))


def _network(arguments: argparse.Namespace, attempts: list[Any], out: Path) -> dict[str, Any]:
    from cookbook.recipes.exporting import export_network
    from cookbook.recipes.networks import Loading, prepare
    from cookbook.recipes.targets import fresh_log

    loading = Loading(
        random_weights=arguments.random_weights,
        picture=picture_flags(arguments),
        clamp_variances="fold-batchnorm" in arguments.rewrite,
    )
    log = fresh_log(str(out))
    network = prepare(arguments.model, loading, log)
    if arguments.photos and not network.preprocessing:
        raise InputError("--photos needs preprocessing. Give --mean and --std.")
    done = export_network(
        network, attempts, out, log, threads=arguments.threads, photos=str(arguments.photos or "")
    )
    if arguments.random_weights:
        warn("The weights are random, so this bundle shows speed and parity, and no accuracy.")
    snapshot = done.bundle.snapshot
    return {
        "runtime": snapshot.graph.runtime,
        "opset": snapshot.graph.opset,
        **snapshot.identities(),
        "size_mb": round(done.bundle.size_mb(), 2),
        "samples": done.samples,
        **done.agreement.as_json(),
        "log": str(log),
    }


def _photo_search(arguments: argparse.Namespace, attempts: list[Any], out: Path) -> dict[str, Any]:
    from cookbook.recipes.build import build_bundle
    from cookbook.recipes.retargeting import on_runtime
    from cookbook.recipes.snapshots import snapshot_for

    if (
        picture_flags(arguments)
        or arguments.random_weights
        or arguments.photos
        or arguments.dynamic
    ):
        raise InputError(
            "Photo search takes its preprocessing, shapes and weights from its snapshot. "
            "Leave those flags out, and edit a copy of the snapshot instead."
        )
    bundle = build_bundle(on_runtime(snapshot_for(arguments.model), attempts), out)
    runtime, size = bundle.snapshot.image_tower.runtime, round(bundle.size_mb(), 1)
    return {"runtime": runtime, **bundle.snapshot.identities(), "size_mb": size}
