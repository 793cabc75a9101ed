"""A user's network as it was loaded, before any export."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from PIL import Image

from cookbook.core.network_snapshot import Network
from cookbook.core.snapshot import Preprocessing

BatchNorm = torch.nn.modules.batchnorm._BatchNorm


@dataclass(frozen=True)
class Source:
    module: torch.nn.Module
    examples: tuple[torch.Tensor, ...]
    preprocessing: Preprocessing | None = None
    labels: tuple[str, ...] = ()
    input_names: tuple[str, ...] = ()  # where the module's own signature does not say


def image_source(module: torch.nn.Module, labels: Iterable[str], **picture: Any) -> Source:
    recipe = preprocessing(**picture)
    example = torch.zeros(1, 3, recipe.height, recipe.width)
    return Source(module, (example,), recipe, tuple(labels))


def preprocessing(**given: Any) -> Preprocessing:
    """What a checkpoint does not speak of is as a viewer would show the photo."""
    viewer = {"decode": "full", "orientation": "upright", "color": "srgb", "background": (255,) * 3}
    resize = "crop" if given.get("shorter_side") else "squash"
    return Preprocessing.model_validate({**viewer, "rescale": 1 / 255, "resize": resize, **given})


def picture_of(processor: Any) -> dict[str, Any]:
    """What one of transformers' image processors does."""
    size = dict(processor.size)
    shorter_side, kept = size.get("shortest_edge"), size
    if getattr(processor, "do_center_crop", False):
        kept, shorter_side = dict(processor.crop_size), shorter_side or size["height"]
    elif shorter_side:  # a square, cut from a larger one if it gives a share
        kept = {"height": shorter_side, "width": shorter_side}
        shorter_side = int(shorter_side / (getattr(processor, "crop_pct", None) or 1))
    normalises = processor.do_normalize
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
    """Random weights are known by their seed and shapes: their last bits depend on the CPU."""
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
