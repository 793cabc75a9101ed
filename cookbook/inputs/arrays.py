"""A network's inputs from tensors, batches and `.npz` files."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cookbook.core.errors import InputError, first_sentence

_LIMIT_MB = 1024


def read_npz(file: Path, like: Mapping[str, NDArray[Any]]) -> list[dict[str, NDArray[Any]]]:
    """Read one sample, or a stack of them, with the names, shapes and types of `like`."""
    try:
        with zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > _LIMIT_MB * 2**20:
                raise InputError(f"{file} unpacks to over {_LIMIT_MB} MB.", "Save fewer samples.")
        with np.load(file) as stored:
            arrays = {name: np.asarray(values) for name, values in stored.items()}
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{file} is not a file of arrays.", "Save it with numpy.savez.") from error
    if list(arrays) == [f"arr_{at}" for at in range(len(like))] or len(arrays) == len(like) == 1:
        arrays = dict(zip(like, arrays.values(), strict=True))
    return split_batch(arrays, like, str(file))


def split_batch(
    arrays: Mapping[str, NDArray[Any]], like: Mapping[str, NDArray[Any]], origin: str
) -> list[dict[str, NDArray[Any]]]:
    """Cut a batch into samples with the names, shapes and types of `like`."""
    if lacking := [name for name in like if name not in arrays]:
        raise InputError(f"{origin} has no array '{lacking[0]}'.", f"Give each of {list(like)}.")
    stacks = {name: _stack(origin, name, arrays[name], like[name]) for name in like}
    if len({len(stack) for stack in stacks.values()}) > 1:
        raise InputError(f"The arrays of {origin} differ in length.", "Give one row a sample.")
    rows = zip(*stacks.values(), strict=True)
    return [dict(zip(stacks, map(np.asarray, row), strict=True)) for row in rows]


def to_array(values: Any) -> NDArray[Any]:
    """Convert an array, or a torch tensor on any device, without importing torch."""
    try:
        return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)
    except (TypeError, ValueError) as error:
        cause = first_sentence(error)
        raise InputError(f"An input is no array ({cause}).", "Pass arrays or tensors.") from error


def _stack(origin: str, name: str, values: NDArray[Any], like: NDArray[Any]) -> NDArray[Any]:
    batched = like.ndim > 1 and values.shape[1:] == like.shape[1:]
    unbatched = like.shape[:1] == (1,) and values.shape == like.shape[1:]
    if batched:  # a graph with a fixed batch cannot take the last few rows
        values = values[: len(values) - len(values) % len(like)]
    elif like.shape == (1,) and values.ndim == 1:
        values = values[:, None]
    elif not (like.shape in (values.shape, values.shape[1:]) or unbatched):
        cause = f"'{name}' in {origin} has the shape {values.shape}."
        raise InputError(cause, f"Give it as {like.shape}.")
    if values.dtype.kind not in like.dtype.kind.replace("i", "iu"):
        raise InputError(f"'{name}' in {origin} is {values.dtype}.", f"Give it as {like.dtype}.")
    if not np.isfinite(values).all():
        raise InputError(f"'{name}' in {origin} holds NaN or infinity.", "Take that sample out.")
    return values.astype(like.dtype).reshape(-1, *like.shape)
