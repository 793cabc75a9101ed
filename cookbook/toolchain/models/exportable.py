"""A user's network, made ready for export: its signature, and inputs to check exports on."""

import inspect
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import ValidationError

from cookbook.backends.graph import Arrays, samples_digest, tensor_specs
from cookbook.bundle.parts import probe_pictures
from cookbook.bundle.snapshot import DTYPES, Network, Task, Tensor, describe_tensors
from cookbook.core.errors import InputError
from cookbook.core.processes import quietly
from cookbook.core.schema import first_problem
from cookbook.core.user_code import users_code
from cookbook.inputs.photos import photo_tensor, to_tensor
from cookbook.inputs.preprocessing import Preprocessing, TextInput, Video, make_preprocessing
from cookbook.toolchain.demo import calibration_sample, check_sample
from cookbook.toolchain.models.modules import (
    Flattened,
    LoadedModel,
    TorchRunner,
    describe_network,
    negative_variances,
    settle_batch_norms,
)
from cookbook.toolchain.models.tasks import choose_task

_SETTLING_PHOTOS = 16


@dataclass(frozen=True)
class LoadOptions:
    """How to load a network, beyond its name."""

    random_seed: int | None  # None for the model's own weights
    picture: dict[str, Any]  # preprocessing, in place of the checkpoint's
    clamp_variances: bool
    labels: tuple[str, ...]  # in place of the checkpoint's
    weights: str | None = None  # the file that they were loaded from
    task: Task | None = None  # where the model itself does not say


@dataclass(frozen=True)
class ExportableModel:
    module: torch.nn.Module
    model: Network
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    preprocessing: Preprocessing | None
    labels: tuple[str, ...]
    probes: list[Arrays]  # these go into a bundle, so they are nobody's photos
    video: Video | None = None
    task: Task | None = None
    text: TextInput | None = None
    files: Mapping[str, bytes] = field(default_factory=dict)  # for the bundle, by name

    def sample(self, size: int, photos: str = "") -> list[Arrays]:
        """Return real photos as inputs, the demo's or a folder's, or else the probes."""
        if not (preprocessing := self.preprocessing):
            return self.probes
        return self.photo_inputs(check_sample(size, preprocessing, photos).photos)

    def photo_inputs(self, photos: list[Path]) -> list[Arrays]:
        assert self.preprocessing
        tensors = (photo_tensor(photo, self.preprocessing) for photo in photos)
        return [{**self.probes[0], self.inputs[0].name: tensor} for tensor in tensors]

    def digests(self, size: int, photos: str = "") -> dict[str, str]:
        """Return digests of the inputs that `sample()` gives."""
        if self.preprocessing:
            return check_sample(size, self.preprocessing, photos).digests()
        return {"examples": samples_digest(self.probes[:1])}

    def run(self, samples: list[Arrays]) -> list[Arrays]:
        runner = TorchRunner(self.module, tensor_specs(self.probes[0]))
        names = [tensor.name for tensor in self.outputs]
        return [dict(zip(names, runner.run(sample).values(), strict=True)) for sample in samples]


def prepare(
    source: LoadedModel, reference: str, options: LoadOptions, log: Path
) -> ExportableModel:
    """Run the module once to learn its outputs, and refuse what no export could be checked on."""
    source = _with_picture(source, options.picture)
    module, preprocessing = source.module, source.preprocessing
    if options.random_seed is not None and preprocessing:
        photos = calibration_sample(_SETTLING_PHOTOS).photos
        batch = [photo_tensor(photo, preprocessing) for photo in photos]
        settle_batch_norms(module, torch.from_numpy(np.concatenate(batch)))
    for name, variance in negative_variances(module).items():
        if not options.clamp_variances:
            raise InputError(
                f"The batch norm '{name}' has a negative variance, which folding turns into NaN.",
                "Pass --rewrite fold-batchnorm, which raises it to zero.",
            )
        variance.clamp_(min=0)

    example = dict(zip(_input_names(source), (x.numpy() for x in _usable(source)), strict=True))
    probes: list[Arrays] = list(source.probes) or [example]
    if preprocessing:
        tensors = (to_tensor(pixels, preprocessing) for pixels in probe_pictures(preprocessing))
        probes = [example | {next(iter(example)): tensor} for tensor in tensors]
    runner = TorchRunner(module, tensor_specs(example))
    with users_code(reference), quietly(log):
        outputs = runner.run(probes[0])
    if not (preprocessing or source.probes):
        probes += _varied(example, runner, outputs)
    _check_outputs(outputs, runner.run(probes[0]))
    shape = next(iter(outputs.values())).shape
    # A checkpoint's own names may be those of each pixel or token, which no task here reads.
    fit = source.task or len(source.labels) == np.prod(shape)
    labels = options.labels or source.labels
    task = choose_task(source.task, options.task, labels if options.labels or fit else (), shape)
    if task and labels != source.labels:
        task = task.changed(labels=labels)
    names = [f"{name}_out" if name in example else name for name in map(_plain, outputs)]
    return ExportableModel(
        Flattened(module).eval(),
        describe_network(reference, module, options.random_seed).changed(weights=options.weights),
        describe_tensors(example),
        describe_tensors(dict(zip(names, outputs.values(), strict=True))),
        preprocessing,
        labels,
        probes,
        task=task,
        text=source.text,
        files=source.files,
    )


def _with_picture(source: LoadedModel, flags: dict[str, Any]) -> LoadedModel:
    if not flags:
        return source
    shape, given = source.examples[0].shape, dict(flags)
    if len(shape) != 4 or tuple(shape[:2]) != (1, 3):
        raise InputError(
            f"Preprocessing needs a first input of (1, 3, height, width), not {tuple(shape)}.",
            "Give an example with a batch of 1, or leave the preprocessing out.",
        )
    try:
        if known := source.preprocessing:
            if "width" in given and known.shorter_side:  # the crop keeps its share
                given.setdefault("shorter_side", known.shorter_side * given["width"] // known.width)
            if given.get("shorter_side") and not known.shorter_side:
                given.setdefault("resize", "crop")
            preprocessing = known.changed(**given)
        elif "mean" in given and "std" in given:
            usual = {"height": shape[2], "width": shape[3], "filter": "bilinear"}
            preprocessing = make_preprocessing(**usual | given)
        else:
            raise InputError(
                "This model brings no preprocessing.",
                "Give both --mean and --std, which in Python are mean= and std=.",
            )
    except ValidationError as error:
        raise InputError(f"Invalid preprocessing: {first_problem(error)}.", "Fix it.") from error
    examples = (torch.zeros(1, 3, preprocessing.height, preprocessing.width), *source.examples[1:])
    return replace(source, examples=examples, preprocessing=preprocessing)


def _usable(source: LoadedModel) -> tuple[torch.Tensor, ...]:
    for example in source.examples:
        if str(example.dtype).removeprefix("torch.") not in DTYPES or not example.numel():
            raise InputError(
                f"An example is {example.dtype} of the shape {tuple(example.shape)}.",
                f"Inputs must not be empty, and must be one of: {', '.join(DTYPES)}.",
            )
    return source.examples


def _input_names(source: LoadedModel) -> list[str]:
    count, parameters = len(source.examples), inspect.signature(source.module.forward).parameters
    named = [name for name, p in parameters.items() if p.kind == p.POSITIONAL_OR_KEYWORD]
    names = list(source.input_names or named)[:count]
    return names if len(names) == count else [f"input_{at}" for at in range(count)]


def _plain(name: str) -> str:
    return re.sub(r"\W", "_", name, flags=re.ASCII)


def like(example: Arrays, random: np.random.Generator, offset: float = 0.0) -> Arrays:
    """Return noise of the example's mean and spread. Integers are shuffled."""
    varied = {}
    for name, values in example.items():
        if values.dtype.kind == "f":
            spread = float(values.std()) or 1.0
            noise = spread * (random.standard_normal(values.shape) + offset)
            varied[name] = np.asarray(values.mean() + noise, np.float32)
        else:
            varied[name] = random.permutation(values.ravel()).reshape(values.shape)
    return varied


def _varied(example: Arrays, runner: TorchRunner, outputs: Arrays) -> list[Arrays]:
    """Return more inputs like the example, which fail an export that kept one branch.

    What torch itself cannot take is left out.
    """
    random, found = np.random.default_rng(0), []
    for offset in (0.0, 1.0, -1.0):
        varied = like(example, random, offset)
        with suppress(Exception):
            results = runner.run(varied)
            same_shapes = [a.shape for a in results.values()] == [a.shape for a in outputs.values()]
            if all(np.isfinite(values).all() for values in results.values()):
                found.append((varied, same_shapes))
    if not all(same for _, same in found):
        raise InputError(
            "The shape of an output depends on the input's values, which no static graph can do.",
            "Export the model up to that step, such as before thresholding or NMS.",
        )
    return [varied for varied, _ in found]


def _check_outputs(outputs: Arrays, again: Arrays) -> None:
    if not outputs:
        raise InputError("The model returns no tensor.", "Make it return one.")
    for name, values in outputs.items():
        if values.dtype.name not in DTYPES or not values.size:
            raise InputError(
                f"The output '{name}' is {values.dtype} of the shape {values.shape}.",
                f"Outputs must not be empty, and must be one of: {', '.join(DTYPES)}.",
            )
        if np.isnan(values).any():
            raise InputError(f"torch itself gives NaN for '{name}'.", "Check weights and examples.")
        if not np.allclose(values, again[name]):
            raise InputError(
                f"torch gives another '{name}' each time, so no export can be checked.",
                "Take the randomness or the state out of the model's forward.",
            )
