"""Loading a network by any form of MODEL: timm, torchvision, a function, the hub or a folder."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from cookbook.core.errors import InputError, did_you_mean, first_sentence, needs_extra
from cookbook.core.locations import similar_path
from cookbook.core.text import read_text
from cookbook.core.user_code import is_function, load_function
from cookbook.models.checkpoint import FAMILIES, fetch_checkpoint
from cookbook.models.features import PREFIX, without_classifier
from cookbook.models.source import Source, image_source, picture_of

FORMS = "a hub id, a folder, timm:NAME, torchvision:NAME or file.py:function"


def load_source(reference: str, *, pretrained: bool, seed: int) -> Source:
    """Seeded, so that whatever is random in it comes out the same again."""
    family, _, name = reference.partition(":")
    if reference.startswith(PREFIX):
        return without_classifier(load_source(name, pretrained=pretrained, seed=seed), name)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        if is_function(reference):
            source = _from_function(reference)
        elif family == "torchvision":
            source = _from_torchvision(name, pretrained)
        elif family == "timm":
            source = _from_timm(name, pretrained)
        elif (config := read_config(reference)).get("model_type") in FAMILIES:
            if not pretrained:
                raise InputError(f"{reference} has two towers, which take no random weights.")
            source = _from_image_tower(reference)
        elif "pretrained_cfg" in config:
            where = "local-dir" if Path(reference).expanduser().is_dir() else "hf-hub"
            source = _from_timm(f"{where}:{Path(reference).expanduser()}", pretrained)
        else:
            from cookbook.models.hub_network import from_transformers

            with _fetching(reference):
                source = from_transformers(str(Path(reference).expanduser()), pretrained)
    source.module.eval()
    return source


def read_config(reference: str) -> dict[str, Any]:
    """The config.json of a folder or a hub id."""
    folder = Path(reference).expanduser()
    if folder.is_dir():
        file = folder / "config.json"
    elif folder.is_file() or reference.startswith((".", "/", "~")) or ":" in reference:
        hint = " Add :function to its name." if folder.suffix == ".py" else similar_path(folder)
        raise InputError(f"'{reference}' is no model.{hint} A model is {FORMS}.")
    else:
        import huggingface_hub

        with _fetching(reference):
            file = Path(huggingface_hub.hf_hub_download(reference, "config.json"))
    try:
        return dict(json.loads(read_text(file, 8)))
    except (json.JSONDecodeError, TypeError) as error:
        raise InputError(f"{file} is not a model's configuration. Save the model again.") from error


def _from_function(reference: str) -> Source:
    match load_function(reference)():
        case (torch.nn.Module() as module, torch.Tensor() as example):
            return Source(module.cpu(), (example.detach().cpu(),))
        case (torch.nn.Module() as module, [*given]) if given and all(map(torch.is_tensor, given)):
            return Source(module.cpu(), tuple(example.detach().cpu() for example in given))
    raise InputError(
        f"{reference} must return a module and a tuple of example tensors, as in: "
        "return model, (torch.zeros(1, 3, 224, 224),)"
    )


def _from_image_tower(reference: str) -> Source:
    """Where one network is wanted of a checkpoint that has two."""
    from cookbook.models.two_towers import load_processor, load_tower

    checkpoint = fetch_checkpoint(reference)
    picture = picture_of(load_processor(checkpoint).image_processor)
    return image_source(load_tower(checkpoint, "image"), (), **picture)


def _from_torchvision(name: str, pretrained: bool) -> Source:
    with needs_extra("convert", "A torchvision model"):
        from torchvision import models

    if name not in (known := models.list_models(models)):
        raise InputError(
            f"torchvision has no classifier '{name}'.{did_you_mean(name, known)} "
            "For any other model, write a function and name it as file.py:function."
        )
    weights = models.get_model_weights(name).DEFAULT
    with _fetching(f"torchvision:{name}"):
        module = models.get_model(name, weights=weights if pretrained else None)
    steps = weights.transforms()
    return image_source(
        module,
        weights.meta["categories"] if pretrained else (),
        width=steps.crop_size[0],
        height=steps.crop_size[0],
        shorter_side=max(steps.resize_size[0], steps.crop_size[0]),
        filter=steps.interpolation.value,
        mean=steps.mean,
        std=steps.std,
    )


def _from_timm(name: str, pretrained: bool) -> Source:
    with needs_extra("convert", "A timm model"):
        import timm

    if ":" not in name and not timm.is_model(name):
        raise InputError(f"timm has no model '{name}'.{did_you_mean(name, timm.list_models())}")
    with _fetching(f"timm:{name}"):
        module = timm.create_model(name, pretrained=pretrained, exportable=True)
    config = timm.data.resolve_model_data_config(module)
    channels, height, width = config["input_size"]
    if channels != 3:
        return Source(module, (torch.randn(1, channels, height, width),))
    subset = timm.data.infer_imagenet_subset(module) if pretrained else None
    names = timm.data.ImageNetInfo(subset).label_descriptions() if subset else ()
    shorter_side = math.floor(max(height, width) / min(config["crop_pct"], 1))
    return image_source(
        module,
        names,
        width=width,
        height=height,
        shorter_side=None if config["crop_mode"] == "squash" else shorter_side,
        filter=config["interpolation"],
        mean=config["mean"],
        std=config["std"],
    )


@contextmanager
def _fetching(reference: str) -> Iterator[None]:
    try:
        yield
    except (InputError, ModuleNotFoundError):
        raise
    except Exception as error:  # the hub, its HTTP client and each library have their own kinds
        cause = first_sentence(error)
        raise InputError(
            f"Cannot load the model {reference} ({cause}). Check its name and the network. "
            "To try the architecture alone, pass --random-weights, or in a notebook add "
            "' (random)' to its name."
        ) from error
