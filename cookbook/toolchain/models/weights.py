"""A user's weights, from a state dict or safetensors, as training scripts save them."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from cookbook.core.display import abridged
from cookbook.core.errors import InputError, first_sentence, not_found
from cookbook.core.progress import warn

State = dict[str, torch.Tensor]
_USUAL_KEYS = ("state_dict", "model_state_dict", "model_state", "model", "net", "weights")
_NAME_KEYS = ("classes", "class_names", "labels", "class_to_idx")


@dataclass(frozen=True)
class Weights:
    path: Path
    state: State
    labels: tuple[str, ...]

    def classes_for(self, module: torch.nn.Module) -> int | None:
        """Return the file's number of classes, if its last layer is not the module's size."""
        own, stored = module.state_dict(), self._named_as(module)
        other = [key for key in own if key in stored and stored[key].shape != own[key].shape]
        sizes = {len(stored[key]) for key in other if stored[key].shape[1:] == own[key].shape[1:]}
        return sizes.pop() if len(sizes) == 1 else None

    def load_into(self, module: torch.nn.Module) -> None:
        """Fill every one of the module's tensors, and leave none of the file's over."""
        own, stored = module.state_dict(), self._named_as(module)
        needed = [key for key in own if not key.endswith("num_batches_tracked")]
        faults = {
            "lacks": [key for key in needed if key not in stored],
            "also has": [key for key in stored if key not in own],
            "has another shape for": [
                k for k in stored if k in own and own[k].shape != stored[k].shape
            ],
        }
        if said := [f"{fault} {abridged(keys)}" for fault, keys in faults.items() if keys]:
            raise InputError(
                f"{self.path} does not fit this architecture: it {', and '.join(said)}.",
                "Name the architecture that was trained, or build it in a file.py:function.",
            )
        module.load_state_dict(stored, strict=False)

    def _named_as(self, module: torch.nn.Module) -> State:
        """Drop what wrappers, such as DataParallel or Lightning, put before every name."""
        state = {key.replace("_orig_mod.", ""): value for key, value in self.state.items()}
        own = set(module.state_dict())
        while not own & set(state) and len({key.partition(".")[0] for key in state}) == 1:
            if not all("." in key for key in state):
                break
            state = {key.partition(".")[2]: value for key, value in state.items()}
        return state


def read_weights(path: Path) -> Weights:
    """Read tensors and plain values alone. No code in the file is ever run."""
    if not path.is_file():
        raise not_found("weights at", path)
    try:
        if path.suffix.lower() == ".safetensors":
            return Weights(path, load_file(path), ())
        stored = torch.load(path, map_location="cpu", weights_only=True)
    except UnpicklingError as error:
        raise InputError(
            f"{path} holds more than tensors, or is no checkpoint, and no code in it is run.",
            "Save it with torch.save(model.state_dict(), FILE).",
        ) from error
    except (RuntimeError, EOFError, KeyError, IndexError, SafetensorError) as error:
        cause = f"Cannot read the weights in {path} ({first_sentence(error)})."
        raise InputError(cause, "Copy it again, or save the model's state_dict().") from error
    if _is_state(stored):
        return Weights(path, dict(stored), ())
    inner = [key for key in stored if _is_state(stored[key])] if isinstance(stored, Mapping) else []
    usual = [key for key in _USUAL_KEYS if key in inner]
    if not usual and len(inner) != 1:
        held = f"several state dicts, {abridged(inner)}" if inner else "no state dict"
        raise InputError(f"{path} holds {held}.", "Save the one model's state_dict() alone.")
    key = (usual or inner)[0]
    if len(inner) > 1:
        warn(f"Of {abridged(inner)} in {path.name}, '{key}' is used.")
    return Weights(path, dict(stored[key]), _class_names(stored))


def _is_state(value: Any) -> bool:
    if not isinstance(value, Mapping) or not value:
        return False
    return all(isinstance(key, str) and torch.is_tensor(value[key]) for key in value)


def _class_names(stored: Mapping[str, Any]) -> tuple[str, ...]:
    for names in filter(
        None, (stored.get(k) for k in _NAME_KEYS if not torch.is_tensor(stored.get(k)))
    ):
        if isinstance(names, Mapping) and set(names.values()) == set(range(len(names))):
            names = sorted(names, key=names.__getitem__)
        if isinstance(names, list | tuple) and all(isinstance(name, str) for name in names):
            return tuple(names)
    return ()
