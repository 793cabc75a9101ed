"""`cookbook video classify` and `cookbook video serve`."""

import argparse
import os
import signal
from collections.abc import Iterable
from contextlib import closing, suppress
from typing import TYPE_CHECKING

import numpy as np

from cookbook.cli.output import say, say_json
from cookbook.core.errors import CheckError, InputError
from cookbook.core.progress import announce, warn
from cookbook.video.model import Verdict, VideoModel
from cookbook.video.sampling import read_samples, too_short

if TYPE_CHECKING:
    from cookbook.video.broker import Broker

_WITH_A_BROKER = ("username", "tls", "ca_file", "topic", "device", "int8", "no_lz4", "timeout")
_LONGEST_WAIT = 3600  # seconds


def classify(arguments: argparse.Namespace) -> int:
    folder, source = arguments.paths
    model = VideoModel(folder)
    samples = read_samples(source, model.video.fps, model.video.picture, warn)
    stride = arguments.stride or model.video.frames // 2
    if arguments.broker is None:
        if flag := next((flag for flag in _WITH_A_BROKER if getattr(arguments, flag)), None):
            raise InputError(f"--{flag.replace('_', '-')} needs a broker. Add --broker HOST:PORT.")
        return _report(model, model.stream(samples, stride), arguments)

    from cookbook.video.device import Device
    from cookbook.video.wire import Encoding

    device = Device(
        model,
        _broker(arguments, model),
        arguments.device or "device",
        stride=stride,
        encoding=Encoding(
            "int8" if arguments.int8 else "float32", "none" if arguments.no_lz4 else "lz4"
        ),
        timeout=min(arguments.timeout or 5.0, _LONGEST_WAIT),
    )
    with closing(device):
        return _report(model, device.stream(samples, live=not source.is_file()), arguments)


def serve(arguments: argparse.Namespace) -> None:
    from cookbook.video.assembling import Assembler
    from cookbook.video.server import serving

    model = VideoModel(arguments.paths[0])
    broker, assembler = _broker(arguments, model), Assembler(model)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), serving(assembler, broker) as worker:
        announce(f"Serving {broker.topic(None, 'features')} at {broker.address}. Ctrl-C ends it.")
        worker.join()
        raise CheckError("The server stopped on the error above.")
    names = ("answered", "lost", "refused", "duplicates", "dropped")
    counts = {name: assembler.counts[name] for name in names}
    if arguments.json:
        say_json(counts)
    else:
        say(", ".join(f"{name}: {count}" for name, count in counts.items()))


def _broker(arguments: argparse.Namespace, model: VideoModel) -> "Broker":
    from cookbook.video.broker import Broker

    if not model.video.features or model.video.method == "frame":
        raise InputError(f"{model.folder} cannot be split. Name a split or tsn model.")
    tls = arguments.tls or bool(arguments.ca_file)
    password = os.environ.get("COOKBOOK_BROKER_PASSWORD")
    if arguments.username and password and not tls:
        warn("Without --tls, the password crosses the network as plain text.")
    prefix = arguments.topic or Broker.prefix
    return Broker(arguments.broker, arguments.username, password, tls, arguments.ca_file, prefix)


def _report(model: VideoModel, verdicts: Iterable[Verdict], arguments: argparse.Namespace) -> int:
    """A line for each window as it is settled, and a last one for them all."""
    total, windows, lost = np.zeros(len(model.labels)), 0, 0
    for verdict in verdicts:
        windows, lost = windows + 1, lost + bool(verdict.lost)
        total += verdict.probabilities or 0
        span = {"start": round(verdict.start, 3), "end": round(verdict.end, 3)}
        found = _named(model, verdict.probabilities)
        if arguments.json:
            say_json({**span, **found, "lost": verdict.lost or None})
        else:
            said = f"lost: {verdict.lost}" if verdict.lost else _best(model, verdict.probabilities)
            say(f"{verdict.start:7.2f} to {verdict.end:7.2f} s  {said}")
    if not windows:
        raise too_short(arguments.paths[1], model.video.frames, model.video.fps)
    mean = tuple((total / (windows - lost)).tolist()) if windows > lost else ()
    if arguments.json:
        say_json({"windows": windows, "windows_lost": lost, **_named(model, mean)})
    elif mean:
        say(f"In all: {_best(model, mean)}")
    if lost:
        warn(f"{lost} of {windows} windows were lost. Is 'cookbook video serve' on that broker?")
    return int(bool(lost))


def _named(model: VideoModel, probabilities: tuple[float, ...]) -> dict[str, object]:
    shares = dict(zip(model.labels, (round(p, 6) for p in probabilities), strict=False))
    return {"label": max(shares, key=shares.__getitem__, default=None), "probabilities": shares}


def _best(model: VideoModel, probabilities: tuple[float, ...]) -> str:
    return f"{_named(model, probabilities)['label']} ({max(probabilities):.0%})"
