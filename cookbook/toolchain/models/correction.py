"""A correction's file: a low-rank update and a bias for each linear layer, folded in at export."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from cookbook.backends.config import Correction
from cookbook.core.cache import shipped
from cookbook.core.errors import InputError
from cookbook.core.files import atomic_file, file_digest, to_path

SUFFIX = ".safetensors"


class Update(NamedTuple):
    """What is added to a layer's output: `up @ down @ (input - centre) + bias`."""

    down: Tensor
    up: Tensor
    centre: Tensor
    bias: Tensor


def write_correction(path: Path, updates: Mapping[str, Update]) -> None:
    """Store both factors in int8, which rounds a small update by far less than it is worth."""
    stored: dict[str, Tensor] = {}
    for name, update in updates.items():
        (down, down_scales), (up, up_scales) = _rounded(update.down), _rounded(update.up.T)
        scales = down_scales * up_scales
        bias = update.bias - up.T.float() @ (scales * (down.float() @ update.centre))
        parts = {"down": down, "up": up, "scales": scales, "bias": bias.half()}
        stored |= {f"{name}:{part}": value.contiguous() for part, value in parts.items()}
    with atomic_file(path) as stream:
        stream.write(safetensors.torch.save(stored))


def _rounded(rows: Tensor) -> tuple[Tensor, Tensor]:
    scales = rows.abs().amax(1).clamp(min=1e-12) / 127
    return (rows / scales[:, None]).round().to(torch.int8), scales


def correction_file(correction: Correction) -> Path:
    """Return the file, once it has proved to be the one that the snapshot names."""
    file = to_path(correction.source)
    if not correction.source.endswith(SUFFIX):
        file = shipped("snapshots") / "corrections" / f"{correction.source}{SUFFIX}"
    if not file.is_file():
        raise InputError(
            f"The snapshot's correction {correction.source} is not here.",
            "Copy the file that 'cookbook distill' wrote, and set image_tower.correction.source.",
        )
    if (found := file_digest(file)) != correction.digest:
        raise InputError(
            f"{file} is not the correction that the snapshot records.",
            f"Restore it or, if the change is meant, set image_tower.correction.digest to {found}.",
        )
    return file


@torch.no_grad()
def fold_correction(tower: Any, file: Path) -> None:
    """Add the updates to the tower's own weights, so that they cost nothing to run."""
    try:
        stored = safetensors.torch.load_file(file)
        for name in {key.partition(":")[0] for key in stored}:
            down, up, scales, bias = (
                stored[f"{name}:{part}"].double() for part in ("down", "up", "scales", "bias")
            )
            layer = tower.get_submodule(name)
            layer.weight += (up.T @ (scales[:, None] * down)).float()
            layer.bias += bias.float()
    except (SafetensorError, AttributeError, KeyError, RuntimeError) as error:
        raise InputError(
            f"{file} is no correction for this model.", "Make one with 'cookbook distill'."
        ) from error
