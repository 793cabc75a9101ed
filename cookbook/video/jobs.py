"""The jobs behind `cookbook video`: train, classify and serve."""

import os
import signal
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cookbook.core.display import PlainReport, Report, Table
from cookbook.core.errors import CheckError, InputError, needs_extra
from cookbook.core.progress import announce, warn
from cookbook.inputs.preprocessing import MAX_FPS, MAX_FRAMES, METHODS, Method, Packing

if TYPE_CHECKING:
    from cookbook.video.broker import Broker
    from cookbook.video.model import Verdict, VideoModel

_SCENES = 200
_SIZES = range(32, 513)
_LONGEST_WAIT = 3600  # seconds


def train(
    clips: Path | None = None,
    *,
    out: Path,
    method: Sequence[Method] = METHODS,
    backbone: str | None = None,
    size: int | None = None,
    frames: int = 8,
    fps: float = 5.0,
    epochs: int = 4,
    packing: Packing = "frame-major",
    seed: int = 0,
    **picture: Any,
) -> Report:
    """Train each method on a folder of clips, or on made-up ones, and measure it."""
    size, methods = size or (112 if clips else 64), list(dict.fromkeys(method))
    if not (2 <= frames <= MAX_FRAMES and 1 <= fps <= MAX_FPS and size in _SIZES):
        raise InputError(
            "A size is out of range.",
            f"Keep --frames from 2 to {MAX_FRAMES}, --fps from 1 to {MAX_FPS}, and --size from "
            f"{_SIZES[0]} to {_SIZES[-1]}.",
        )
    with needs_extra("video-train", "Training on video"):
        from cookbook.video import training
    from cookbook.video.clips import list_clips, read_task
    from cookbook.video.motion_task import motion_task

    if out.is_file():
        raise InputError(f"{out} is a file.", "Name a folder for --out.")
    for name in methods:
        training.check_model_folder(out / name)
    if clips:
        list_clips(clips)  # refuses before any download
    loaded = training.load_backbone(backbone or training.BACKBONE, size, **picture)
    if clips:
        task = read_task(clips, frames, fps, loaded.picture)
    else:
        warn("No CLIPS were named, so these are made up: pans and zooms over photos.")
        task = motion_task(loaded.picture, frames, fps, _SCENES, seed=seed)
    trainer = training.Trainer(loaded, task, epochs=epochs, seed=seed)
    rows = {m: training.table_row(trainer, trainer.deploy(m, out / m, packing)) for m in methods}
    counts = {"train_clips": len(task.train), "test_clips": len(task.test)}
    table = Table([[m, *rows[m].values()] for m in methods], ["method", *rows[methods[0]]])
    line = (
        f"Trained on {len(task.train)} clips and measured on {len(task.test)} others. Next: "
        f"cookbook video classify {out / methods[-1]} FILE"
    )
    return PlainReport({"labels": task.labels, **counts, "methods": rows}, [table, line])


def classify(
    folder: Path, source: Path, *, stride: int | None = None, **split: Any
) -> Iterator[Report]:
    """Yield a report for each window as it is settled, and a last one for them all."""
    from cookbook.video.model import VideoModel
    from cookbook.video.sampling import read_samples

    model = VideoModel(folder)
    samples = read_samples(source, model.video.fps, model.video.picture)
    stride = stride or model.video.frames // 2
    if "broker" not in split:
        if split:
            flag = next(iter(split)).replace("_", "-")
            raise InputError(f"--{flag} needs a broker.", "Add --broker HOST:PORT.")
        yield from _reports(model, model.stream(samples, stride), source)
        return
    from cookbook.video.device import Device
    from cookbook.video.wire import Encoding

    int8, no_lz4 = split.pop("int8", False), split.pop("no_lz4", False)
    encoding = Encoding("int8" if int8 else "float32", "none" if no_lz4 else "lz4")
    name, timeout = split.pop("device", "device"), min(split.pop("timeout", 5.0), _LONGEST_WAIT)
    broker = _broker(model, **split)
    device = Device(model, broker, name, stride=stride, encoding=encoding, timeout=timeout)
    with closing(device):
        yield from _reports(model, device.stream(samples, live=not source.is_file()), source)


def serve(folder: Path, **connection: Any) -> Report:
    """Answer every device on a broker until Ctrl-C or SIGTERM."""
    from cookbook.video.model import VideoModel
    from cookbook.video.server import Assembler, serving

    model = VideoModel(folder)
    broker, assembler = _broker(model, **connection), Assembler(model)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), serving(assembler, broker) as worker:
        announce(f"Serving {broker.topic(None, 'features')} at {broker.address}. Ctrl-C ends it.")
        worker.join()
        raise CheckError("The server stopped on the error above.")
    names = ("answered", "lost", "refused", "duplicates", "dropped")
    counts = {name: assembler.counts[name] for name in names}
    return PlainReport(counts, [", ".join(f"{name}: {count}" for name, count in counts.items())])


def _broker(
    model: "VideoModel",
    *,
    broker: str,
    username: str | None = None,
    tls: bool = False,
    ca_file: Path | None = None,
    topic: str | None = None,
) -> "Broker":
    from cookbook.video.broker import Broker

    if not model.video.features or model.video.method == "frame":
        raise InputError(f"{model.folder} cannot be split.", "Name a split or tsn model.")
    tls, password = tls or bool(ca_file), os.environ.get("COOKBOOK_BROKER_PASSWORD")
    if username and password and not tls:
        warn("Without --tls, the password crosses the network as plain text.")
    return Broker(broker, username, password, tls, ca_file, topic or Broker.prefix)


def _reports(model: "VideoModel", verdicts: Iterable["Verdict"], source: Path) -> Iterator[Report]:
    from cookbook.video.sampling import too_short

    def named(probabilities: Sequence[float]) -> tuple[dict[str, object], str]:
        shares = dict(zip(model.labels, (round(p, 6) for p in probabilities), strict=False))
        label = max(shares, key=shares.__getitem__, default=None)
        said = f"{label} ({max(probabilities, default=0):.0%})"
        return {"label": label, "probabilities": shares}, said

    total, windows, lost = np.zeros(len(model.labels)), 0, 0
    for verdict in verdicts:
        windows, lost = windows + 1, lost + bool(verdict.lost)
        total += verdict.probabilities or 0
        found, best = named(verdict.probabilities)
        span = {"start": round(verdict.start, 3), "end": round(verdict.end, 3)}
        said = f"lost: {verdict.lost}" if verdict.lost else best
        line = f"{verdict.start:7.2f} to {verdict.end:7.2f} s  {said}"
        yield PlainReport({**span, **found, "lost": verdict.lost or None}, [line])
    if not windows:
        raise too_short(source, model.video.frames, model.video.fps)
    if lost:
        warn(f"{lost} of {windows} windows were lost. Is 'cookbook video serve' on that broker?")
    found, best = named((total / (windows - lost)).tolist() if windows > lost else ())
    lines = [f"In all: {best}"] if windows > lost else []
    yield PlainReport({"windows": windows, "windows_lost": lost, **found}, lines, bool(lost))
