import argparse
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cookbook.cli.options import add_picture, amount, picture_flags, user_path
from cookbook.cli.output import say, say_json, say_table
from cookbook.core.errors import InputError, needs_extra
from cookbook.core.progress import warn

if TYPE_CHECKING:
    from cookbook.micro.fit import Fit

HELP = "Make a model full int8 for TFLite Micro, say whether it fits, and write it as C."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="as for export, or a .tflite file")
    parser.add_argument("--out", type=user_path, metavar="DIR", help="for the files to copy")
    parser.add_argument("--ram", type=amount, metavar="KB", help="the budget for the arena")
    parser.add_argument("--flash", type=amount, metavar="KB", help="the budget for the model")
    parser.add_argument(
        "--calibration",
        type=user_path,
        metavar="DIR|NPZ",
        help="photos, or arrays for each input (default: the demo photos)",
    )
    parser.add_argument("--random-weights", action="store_true", help="as for export")
    add_picture(parser)


def run(arguments: argparse.Namespace) -> int:
    from cookbook.micro.wheel import runtime

    with needs_extra("micro", "TFLite Micro"):
        runtime()
        is_file = arguments.model.lower().endswith(".tflite")
        fit, report = (_from_file if is_file else _from_torch)(arguments)
    shortfalls = fit.shortfalls(arguments.ram, arguments.flash)
    if arguments.json:
        say_json(asdict(fit) | {"fits": not shortfalls} | report)
        return int(bool(shortfalls))
    operators = ", ".join(f"{name} ({count})" for name, count in fit.operators.items())
    sizes = [("flash", f"{fit.flash_bytes:,} bytes"), ("arena", f"{fit.arena_bytes:,} bytes")]
    say_table([("operators", operators), *sizes, *report.items()])
    for line in shortfalls or ["It fits."] * bool(arguments.ram or arguments.flash):
        say(line)
    return int(bool(shortfalls))


def _from_file(arguments: argparse.Namespace) -> tuple["Fit", dict[str, Any]]:
    from cookbook.core.atomic import atomic_folder
    from cookbook.micro.firmware_files import write_firmware
    from cookbook.micro.fit import measure_fit, read_model

    out = arguments.out
    if arguments.calibration or arguments.random_weights or picture_flags(arguments):
        raise InputError("A .tflite file is taken as it is. Leave the flags for converting out.")
    if out and out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} is in use. Choose a new or empty folder for --out.")
    data = read_model(Path(arguments.model).expanduser())
    fit = measure_fit(data)
    if out:
        with atomic_folder(out) as draft:
            (draft / "model.tflite").write_bytes(data)
            write_firmware(data, fit, draft)
    return fit, {}


def _from_torch(arguments: argparse.Namespace) -> tuple["Fit", dict[str, Any]]:
    if not arguments.out:
        raise InputError("Name a folder for the converted model with --out.")
    with needs_extra("convert", "Converting for TFLite Micro"):
        from cookbook.recipes.microcontroller import export_micro
        from cookbook.recipes.networks import Loading, prepare
        from cookbook.recipes.targets import fresh_log

    out = arguments.out.resolve()
    log = fresh_log(str(out))
    loading = Loading(random_weights=arguments.random_weights, picture=picture_flags(arguments))
    done = export_micro(prepare(arguments.model, loading, log), out, log, arguments.calibration)
    if done.to_torch.cosine_min < 0.99:
        warn(f"int8 has moved the outputs from torch's ({done.to_torch}). Measure its accuracy.")
    return done.fit, {
        "bundle": str(out),
        **done.bundle.snapshot.identities(),
        "samples": done.samples,
        "cosine_to_litert": done.to_litert.cosine_min,
        "cosine_to_torch": done.to_torch.cosine_min,
    }
