"""Loading a network by any form of MODEL: timm, torchvision, a function, the hub or a folder."""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import huggingface_hub
import torch
import transformers

from cookbook.bundle.snapshot import FEATURES_PREFIX, Task
from cookbook.core.errors import InputError, did_you_mean, first_sentence, needs_extra, similar_path
from cookbook.core.text import read_text
from cookbook.core.user_code import is_function, load_function
from cookbook.toolchain.models import detectors
from cookbook.toolchain.models.checkpoint import (
    fetch_checkpoint,
    load_processor,
    load_tower,
    load_whole,
)
from cookbook.toolchain.models.family import FAMILIES
from cookbook.toolchain.models.modules import (
    ByName,
    LoadedModel,
    Pooled,
    from_module,
    image_source,
    picture_of,
)
from cookbook.toolchain.models.text import text_source
from cookbook.toolchain.models.weights import Weights

_HEADS = ("fc", "heads", "head", "classifier")  # as torchvision names them
_WRITE_ONE = "write a function that returns a module and examples, and name it as file.py:function"
_WEIGHTS_SUFFIXES = (".pt", ".pth", ".ckpt", ".bin", ".safetensors", ".tar")
_EMBEDDING = Task(kind="embedding")


@dataclass(frozen=True)
class SourceOptions:
    pretrained: bool = True
    seed: int = 0
    weights: Weights | None = None
    length: int | None = None  # of a text model's input
    # False rebuilds a snapshot that records no task, with the bare outputs that it had.
    with_task: bool = True


def load_source(reference: str, options: SourceOptions) -> LoadedModel:
    """Load a network by name, seeded, so that whatever is random in it comes out the same."""
    family, _, name = reference.partition(":")
    if reference.startswith(FEATURES_PREFIX):
        return without_classifier(load_source(name, options), name)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(options.seed)
        if is_function(reference):
            source = _from_function(reference, options.weights)
        elif family == "torchvision":
            source = _from_torchvision(name, options)
        elif family == "timm":
            source = _from_timm(name, options)
        elif "pretrained_cfg" in (config := read_config(reference)):
            where = "local-dir" if Path(reference).expanduser().is_dir() else "hf-hub"
            source = _from_timm(f"{where}:{Path(reference).expanduser()}", options)
        elif options.weights:
            fix = "Save it with save_pretrained, and name that folder as the model."
            raise InputError(f"{reference} is of transformers, which takes no --weights.", fix)
        elif config.get("model_type") in FAMILIES:
            if not options.pretrained:
                raise InputError(f"{reference} has two towers, which take no random weights.")
            source = _from_image_tower(reference)
        else:
            with _fetching(reference):
                source = from_transformers(str(Path(reference).expanduser()), options)
    source.module.eval()
    return source


def from_any_module(module: torch.nn.Module, examples: Any) -> LoadedModel:
    if detectors.is_torchvision_detector(module):
        return detectors.torchvision_source(module)
    return from_module(module, examples)


def _with_weights(make: Callable[..., Any], weights: Weights) -> Any:
    """Make an architecture with as many classes as the weights have, and load them."""
    module = make()
    if classes := weights.classes_for(module):
        module = make(num_classes=classes)
    weights.load_into(module)
    return module


def read_config(reference: str) -> dict[str, Any]:
    """Read the config.json of a folder or a hub id."""
    folder = Path(reference).expanduser()
    if folder.is_dir():
        file = folder / "config.json"
    elif folder.suffix.lower() in _WEIGHTS_SUFFIXES and folder.is_file():
        raise InputError(
            f"{reference} holds weights, and not their architecture.",
            f"Name that as the model, as in: timm:resnet18 --weights {reference}",
        )
    elif folder.is_file() or reference.startswith((".", "/", "~")) or ":" in reference:
        hint = " Add :function to its name." if folder.suffix == ".py" else similar_path(folder)
        forms = "a hub id, a folder, timm:NAME, torchvision:NAME or file.py:function"
        raise InputError(f"'{reference}' is no model.", f"{hint} A model is {forms}.")
    else:
        with _fetching(reference):
            file = Path(huggingface_hub.hf_hub_download(reference, "config.json"))
    try:
        return dict(json.loads(read_text(file, 8)))
    except (json.JSONDecodeError, TypeError) as error:
        raise InputError(f"{file} is not a model's configuration.", "Save it again.") from error


def _from_function(reference: str, weights: Weights | None) -> LoadedModel:
    match load_function(reference)():
        case (torch.nn.Module() as module, examples):
            if not weights:
                return from_any_module(module, examples)
            weights.load_into(module)
            return replace(from_any_module(module, examples), labels=weights.labels)
    raise InputError(
        f"{reference} must return a module and a tuple of example tensors.",
        "End it as in: return model, (torch.zeros(1, 3, 224, 224),)",
    )


def _from_image_tower(reference: str) -> LoadedModel:
    """Load the image tower, where one network is wanted of a checkpoint that has two."""
    checkpoint = fetch_checkpoint(reference)
    processor = load_processor(checkpoint).image_processor
    source = image_source(load_tower(checkpoint, "image"), (), **picture_of(processor))
    return replace(source, task=_EMBEDDING, processor=partial(_pixels, processor))


def _pixels(processor: Any, picture: Any) -> Any:
    return processor(picture, return_tensors="pt")["pixel_values"]


def _from_torchvision(name: str, options: SourceOptions) -> LoadedModel:
    with needs_extra("convert", "A torchvision model"):
        from torchvision import models

    detecting = models.list_models(models.detection)
    if name not in (known := [*models.list_models(models), *detecting]):
        fix = f"{did_you_mean(name, known)} For any other model, {_WRITE_ONE}."
        raise InputError(f"torchvision has no classifier or detector '{name}'.", fix)
    published = models.get_model_weights(name).DEFAULT
    bare = partial(models.get_model, name, weights=None)
    if name in detecting:
        bare = partial(bare, weights_backbone=None)
    if options.weights:
        module, labels = _with_weights(bare, options.weights), options.weights.labels
    elif options.pretrained:
        with _fetching(f"torchvision:{name}"):
            module, labels = models.get_model(name, weights=published), published.meta["categories"]
    else:
        module, labels = bare(), ()
    if name in detecting:
        return detectors.torchvision_source(module, labels)
    steps = published.transforms()
    source = image_source(
        module,
        labels,
        width=steps.crop_size[0],
        height=steps.crop_size[0],
        shorter_side=max(steps.resize_size[0], steps.crop_size[0]),
        filter=steps.interpolation.value,
        mean=steps.mean,
        std=steps.std,
    )
    return replace(source, processor=steps)


def _from_timm(name: str, options: SourceOptions) -> LoadedModel:
    with needs_extra("convert", "A timm model"):
        import timm

    if ":" not in name and not timm.is_model(name):
        raise InputError(f"timm has no model '{name}'.", did_you_mean(name, timm.list_models()))
    make = partial(timm.create_model, name, exportable=True)
    labels: Sequence[str] = ()
    with _fetching(f"timm:{name}"):
        if options.weights:
            module, labels = _with_weights(make, options.weights), options.weights.labels
        else:
            module = make(pretrained=options.pretrained)
    config = timm.data.resolve_model_data_config(module)
    channels, height, width = config["input_size"]
    if channels != 3:
        return LoadedModel(module, (torch.randn(1, channels, height, width),), labels=tuple(labels))
    is_published = options.pretrained and not options.weights
    if is_published and (subset := timm.data.infer_imagenet_subset(module)):
        labels = timm.data.ImageNetInfo(subset).label_descriptions()
    elif is_published:
        labels = module.pretrained_cfg.get("label_names") or ()
    shorter_side = math.floor(max(height, width) / min(config["crop_pct"], 1))
    source = image_source(
        module,
        labels,
        width=width,
        height=height,
        shorter_side=None if config["crop_mode"] == "squash" else shorter_side,
        filter=config["interpolation"],
        mean=config["mean"],
        std=config["std"],
    )
    return replace(source, processor=timm.data.create_transform(**config))


def without_classifier(source: LoadedModel, reference: str) -> LoadedModel:
    module = source.module.eval()
    head = next((name for name in _HEADS if hasattr(module, name)), None)
    with torch.no_grad():
        outputs = module(*source.examples) if source.preprocessing else None
        if isinstance(outputs, dict) and "pooler_output" in outputs:
            return replace(source, module=Pooled(module).eval(), labels=(), task=_EMBEDDING)
        if outputs is not None and callable(reset := getattr(module, "reset_classifier", None)):
            reset(0)
        elif outputs is not None and head:
            setattr(module, head, torch.nn.Flatten())
        else:
            fix = f"To end the network at them, {_WRITE_ONE}."
            raise InputError(f"Cannot find the features of {reference}.", fix)
    return replace(source, labels=(), task=_EMBEDDING)


def from_transformers(reference: str, options: SourceOptions) -> LoadedModel:
    pretrained = options.pretrained
    config = transformers.AutoConfig.from_pretrained(reference, trust_remote_code=False)
    config.use_cache = False
    saved_as = getattr(transformers, (config.architectures or [""])[0] or "-", None)
    kind: Any = saved_as or transformers.MODEL_MAPPING[type(config)]
    # Eager attention exports as plain MatMul and Softmax, which every runtime has.
    eager = {"attn_implementation": "eager", "config": config}
    if pretrained:
        model = load_whole(kind, reference, **eager)
    else:
        model = kind._from_config(dtype=torch.float32, **eager)
    is_detr = config.model_type in detectors.DETR_TYPES and "Detection" in kind.__name__
    detects = options.with_task and is_detr
    classifies = ("Classification" in kind.__name__ or detects) and pretrained
    labels = (
        [config.id2label.get(at, str(at)) for at in range(config.num_labels)] if classifies else []
    )

    two_towers = hasattr(config, "text_config") and hasattr(config, "vision_config")
    if model.main_input_name == "pixel_values" and not two_towers:
        processor = transformers.AutoImageProcessor.from_pretrained(reference)
        if detects:
            return detectors.detr_source(model, processor, labels)
        source = image_source(ByName(model, ("pixel_values",)), labels, **picture_of(processor))
        return replace(source, input_names=("pixel_values",), processor=partial(_pixels, processor))
    if model.main_input_name == "input_ids" and not (two_towers or config.is_encoder_decoder):
        return text_source(model, reference, labels, options.length, with_task=options.with_task)
    raise InputError(
        f"{reference} does not take one picture or one text, so its inputs cannot be guessed.",
        f"To give your own examples, {_WRITE_ONE}.",
    )


@contextmanager
def _fetching(reference: str) -> Iterator[None]:
    try:
        yield
    except (InputError, ModuleNotFoundError):
        raise
    except Exception as error:  # the hub, its HTTP client and each library have their own kinds
        raise InputError(
            f"Cannot load the model {reference} ({first_sentence(error)}).",
            "Check its name and the network. To try the architecture alone, pass "
            "--random-weights, or in a notebook add ' (random)' to its name.",
        ) from error
