"""A torch module as it was loaded: describing it, wrapping it, and running it as a `Runner`.

The wrappers' class names and attribute names are hashed into stored snapshots. Never rename them.
"""

import copy
import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from PIL import Image

from cookbook.backends.graph import Arrays, Specs, checked_inputs
from cookbook.bundle.snapshot import Network, Task
from cookbook.core.errors import InputError, first_sentence
from cookbook.core.progress import warn
from cookbook.inputs.preprocessing import Preprocessing, TextInput, make_preprocessing

BatchNorm = torch.nn.modules.batchnorm._BatchNorm


@dataclass(frozen=True)
class LoadedModel:
    module: torch.nn.Module
    examples: tuple[torch.Tensor, ...]
    preprocessing: Preprocessing | None = None
    labels: tuple[str, ...] = ()
    input_names: tuple[str, ...] = ()  # where the module's own signature does not say
    task: Task | None = None
    text: TextInput | None = None
    files: Mapping[str, bytes] = field(default_factory=dict)  # for the bundle, by name
    probes: tuple[Arrays, ...] = ()  # where the examples' own variations would be nonsense
    processor: Callable[[Image.Image], Any] | None = None  # the checkpoint's own preprocessing


def image_source(module: torch.nn.Module, labels: Iterable[str], **picture: Any) -> LoadedModel:
    preprocessing = make_preprocessing(**picture)
    example = torch.zeros(1, 3, preprocessing.height, preprocessing.width)
    return LoadedModel(module, (example,), preprocessing, tuple(labels))


def picture_of(processor: Any) -> dict[str, Any]:
    """Return the preprocessing of one of transformers' image processors."""
    size = dict(processor.size)
    shorter_side, kept = size.get("shortest_edge"), size
    if getattr(processor, "do_center_crop", False):
        kept, shorter_side = dict(processor.crop_size), shorter_side or size["height"]
    elif shorter_side:  # a square, cut from a larger one if it gives a share
        kept = {"height": shorter_side, "width": shorter_side}
        shorter_side = int(shorter_side / (getattr(processor, "crop_pct", None) or 1))
    normalises = getattr(processor, "do_normalize", False)
    return {
        "width": kept["width"],
        "height": kept["height"],
        "resize": "crop-floor" if shorter_side else "squash",
        "shorter_side": shorter_side,
        "filter": Image.Resampling(int(processor.resample)).name.lower(),
        "rescale": processor.rescale_factor if processor.do_rescale else 1,
        "mean": processor.image_mean if normalises else (0, 0, 0),
        "std": processor.image_std if normalises else (1, 1, 1),
    }


def describe_network(source: str, module: torch.nn.Module, random_seed: int | None) -> Network:
    """Digest a module. Random weights count by seed and shape: their bits depend on the CPU."""
    weights, layers = hashlib.sha256(f"seed {random_seed}".encode()), hashlib.sha256()
    for name, value in module.state_dict().items():
        if isinstance(value, torch.Tensor):
            weights.update(f"{name}{tuple(value.shape)}".encode())
            if random_seed is None:
                weights.update(value.detach().contiguous().view(-1).view(torch.uint8).numpy().data)
    for name, part in module.named_modules():
        layers.update(f"{name}:{type(part).__name__}({part.extra_repr()})".encode())
    architecture: dict[str, str | int | float] = {
        "class": type(module).__name__,
        "parameters": sum(weight.numel() for weight in module.parameters()),
        "layers_digest": layers.hexdigest()[:16],
    }
    return Network(
        source=source,
        weights_digest=weights.hexdigest(),
        architecture=architecture,
        random_seed=random_seed,
    )


def settle_batch_norms(module: torch.nn.Module, batch: torch.Tensor) -> None:
    """Give random weights the statistics of real inputs. Without, every output is nearly zero."""
    norms = [part for part in module.modules() if isinstance(part, BatchNorm)]
    for norm in norms:
        norm.momentum = 1.0
        norm.train()
    with torch.no_grad():
        module(batch)
    module.eval()


def negative_variances(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    norms = ((name, part) for name, part in module.named_modules() if isinstance(part, BatchNorm))
    found = ((name, norm.running_var) for name, norm in norms)
    return {name: var for name, var in found if var is not None and (var < 0).any()}


class TorchRunner:
    def __init__(self, module: torch.nn.Module, inputs: Specs) -> None:
        self._module = module
        self.inputs = inputs

    def run(self, arrays: Arrays) -> Arrays:
        tensors = [torch.tensor(array) for array in checked_inputs(self.inputs, arrays).values()]
        with torch.no_grad():
            return {name: t.numpy().copy() for name, t in named_tensors(self._module(*tensors))}


class Flattened(torch.nn.Module):
    """Tensors in, a flat tuple of tensors out: what every converter can take."""

    def __init__(self, tower: torch.nn.Module) -> None:
        super().__init__()
        self.tower = tower

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(tensor for _, tensor in named_tensors(self.tower(*inputs)))


def named_tensors(value: Any, name: str = "") -> Iterator[tuple[str, torch.Tensor]]:
    """Yield the tensors in what a module returned, however they are nested."""
    if isinstance(value, torch.Tensor):
        yield name or "output", value
    elif isinstance(value, Mapping) or hasattr(value, "_asdict"):
        for key, inner in (value if isinstance(value, Mapping) else value._asdict()).items():
            yield from named_tensors(inner, f"{name}_{key}" if name else str(key))
    elif isinstance(value, tuple | list):
        for at, inner in enumerate(value):
            yield from named_tensors(inner, f"{name or 'output'}_{at}")
    elif value is not None:
        raise InputError(
            f"The model returns a {type(value).__name__}.",
            "Make it return tensors, or tuples, lists or dictionaries of them.",
        )


class Pooled(torch.nn.Module):
    """Returns only the pooled output of a transformers encoder."""

    def __init__(self, encoder: torch.nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        pooled: torch.Tensor = self.encoder(pixels)["pooler_output"]
        return pooled.flatten(1)


class ByName(torch.nn.Module):
    """Passes inputs by keyword, and drops the caches that transformers returns beside tensors."""

    def __init__(self, tower: torch.nn.Module, names: tuple[str, ...]) -> None:
        super().__init__()
        self.tower, self._names = tower, names

    def forward(self, *inputs: torch.Tensor) -> Any:
        outputs = self.tower(**dict(zip(self._names, inputs, strict=True)))
        if not isinstance(outputs, Mapping):
            return outputs
        return {name: value for name, value in outputs.items() if torch.is_tensor(value)}


def from_module(module: torch.nn.Module, examples: Any) -> LoadedModel:
    """Pair a module with its examples: a tensor, a sequence of them, or a dict by keyword."""
    if isinstance(module, torch.jit.ScriptModule):
        raise InputError(
            "The model is TorchScript, which the converters do not take.",
            "Pass the module that it was made from, with the same state_dict() loaded.",
        )
    names = tuple(examples) if isinstance(examples, Mapping) else ()
    given = list(examples.values()) if names else examples
    given = given if isinstance(given, tuple | list) else [given]
    if not given or not all(isinstance(x, torch.Tensor | np.ndarray) for x in given):
        raise InputError(
            "A module needs a tuple of example tensors.",
            "Give it as in: model, (torch.zeros(1, 3, 224, 224),)",
        )
    tensors = tuple(torch.as_tensor(example).detach().cpu().clone() for example in given)
    halves = (torch.float16, torch.bfloat16)
    if any(value.dtype in halves for value in tensors) or _is_all_of(module, halves):
        warn("The model is in half precision, and is widened to float32. See also --precision.")
        module = module.float()
        tensors = tuple(value.float() if value.dtype in halves else value for value in tensors)
    module = ByName(module, names) if names else module
    return LoadedModel(module.cpu().eval(), tensors, input_names=names)


def _is_all_of(module: torch.nn.Module, dtypes: tuple[torch.dtype, ...]) -> bool:
    used = {weight.dtype for weight in module.parameters() if weight.is_floating_point()}
    return bool(used) and used <= set(dtypes)


def private_copy(module: torch.nn.Module) -> torch.nn.Module:
    """Copy a caller's module, without the wrappers of `torch.compile` and data parallelism."""
    parallel = (torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel)
    while isinstance(module, parallel) or hasattr(module, "_orig_mod"):
        module = module.get_submodule("module" if isinstance(module, parallel) else "_orig_mod")
    # Pruning and weight_norm leave computed tensors on a module, which deepcopy refuses.
    held = (value for part in module.modules() for value in vars(part).values())
    memo = {id(v): v.detach().clone() for v in held if torch.is_tensor(v) and not v.is_leaf}
    try:
        return copy.deepcopy(module, memo)
    except (RuntimeError, TypeError) as error:
        raise InputError(
            f"The module cannot be copied ({first_sentence(error)}), and is never changed itself.",
            "Remove that attribute, or build it in a function and export file.py:function.",
        ) from error
