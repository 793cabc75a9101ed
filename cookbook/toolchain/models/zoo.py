"""Loading a network by any form of MODEL: timm, torchvision, a function, the hub or a folder."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import huggingface_hub
import torch
import transformers

from cookbook.bundle.bundle import FEATURES_PREFIX
from cookbook.core.errors import InputError, did_you_mean, first_sentence, needs_extra, similar_path
from cookbook.core.text import read_text
from cookbook.core.user_code import is_function, load_function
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

_HEADS = ("fc", "heads", "head", "classifier")  # as torchvision names them
_WRITE_ONE = "write a function that returns a module and examples, and name it as file.py:function"
_TOKENS = 64
_SENTENCE = "A red house, with two windows, stands under the evening sun."


def load_source(reference: str, *, pretrained: bool, seed: int) -> LoadedModel:
    """Load a network by name, seeded, so that whatever is random in it comes out the same."""
    family, _, name = reference.partition(":")
    if reference.startswith(FEATURES_PREFIX):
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
            with _fetching(reference):
                source = from_transformers(str(Path(reference).expanduser()), pretrained)
    source.module.eval()
    return source


def read_config(reference: str) -> dict[str, Any]:
    """Read the config.json of a folder or a hub id."""
    folder = Path(reference).expanduser()
    if folder.is_dir():
        file = folder / "config.json"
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


def _from_function(reference: str) -> LoadedModel:
    match load_function(reference)():
        case (torch.nn.Module() as module, examples):
            return from_module(module, examples)
    raise InputError(
        f"{reference} must return a module and a tuple of example tensors.",
        "End it as in: return model, (torch.zeros(1, 3, 224, 224),)",
    )


def _from_image_tower(reference: str) -> LoadedModel:
    """Load the image tower, where one network is wanted of a checkpoint that has two."""
    checkpoint = fetch_checkpoint(reference)
    picture = picture_of(load_processor(checkpoint).image_processor)
    return image_source(load_tower(checkpoint, "image"), (), **picture)


def _from_torchvision(name: str, pretrained: bool) -> LoadedModel:
    with needs_extra("convert", "A torchvision model"):
        from torchvision import models

    if name not in (known := models.list_models(models)):
        fix = f"{did_you_mean(name, known)} For any other model, {_WRITE_ONE}."
        raise InputError(f"torchvision has no classifier '{name}'.", fix)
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


def _from_timm(name: str, pretrained: bool) -> LoadedModel:
    with needs_extra("convert", "A timm model"):
        import timm

    if ":" not in name and not timm.is_model(name):
        raise InputError(f"timm has no model '{name}'.", did_you_mean(name, timm.list_models()))
    with _fetching(f"timm:{name}"):
        module = timm.create_model(name, pretrained=pretrained, exportable=True)
    config = timm.data.resolve_model_data_config(module)
    channels, height, width = config["input_size"]
    if channels != 3:
        return LoadedModel(module, (torch.randn(1, channels, height, width),))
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


def without_classifier(source: LoadedModel, reference: str) -> LoadedModel:
    module = source.module.eval()
    head = next((name for name in _HEADS if hasattr(module, name)), None)
    with torch.no_grad():
        outputs = module(*source.examples) if source.preprocessing else None
        if isinstance(outputs, dict) and "pooler_output" in outputs:
            return replace(source, module=Pooled(module).eval(), labels=())
        if outputs is not None and callable(reset := getattr(module, "reset_classifier", None)):
            reset(0)
        elif outputs is not None and head:
            setattr(module, head, torch.nn.Flatten())
        else:
            fix = f"To end the network at them, {_WRITE_ONE}."
            raise InputError(f"Cannot find the features of {reference}.", fix)
    return replace(source, labels=())


def from_transformers(reference: str, pretrained: bool) -> LoadedModel:
    config = transformers.AutoConfig.from_pretrained(reference, trust_remote_code=False)
    config.use_cache = False
    saved_as = getattr(transformers, (config.architectures or [""])[0] or "-", None)
    kind: Any = saved_as or transformers.MODEL_MAPPING[type(config)]
    # Eager attention exports as plain MatMul and Softmax, which every runtime has.
    options = {"attn_implementation": "eager", "config": config}
    if pretrained:
        model = load_whole(kind, reference, **options)
    else:
        model = kind._from_config(dtype=torch.float32, **options)
    classifies = "Classification" in kind.__name__ and pretrained
    labels = [config.id2label[at] for at in range(config.num_labels)] if classifies else []

    two_towers = hasattr(config, "text_config") and hasattr(config, "vision_config")
    if model.main_input_name == "pixel_values" and not two_towers:
        processor = transformers.AutoImageProcessor.from_pretrained(reference)
        source = image_source(ByName(model, ("pixel_values",)), labels, **picture_of(processor))
        return replace(source, input_names=("pixel_values",))
    if model.main_input_name == "input_ids" and not (two_towers or config.is_encoder_decoder):
        tokenizer = transformers.AutoTokenizer.from_pretrained(reference)
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        length = min(_TOKENS, getattr(config, "max_position_embeddings", _TOKENS))
        encoded = tokenizer(
            _SENTENCE, padding="max_length", max_length=length, truncation=True, return_tensors="pt"
        )
        names = ("input_ids", "attention_mask")
        examples = tuple(encoded[name] for name in names)
        return LoadedModel(ByName(model, names), examples, None, tuple(labels), names)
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
