"""A network's inputs from `.npz` files, for those that take no photo."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cookbook.core.errors import InputError

_LIMIT_MB = 1024


def read_npz(file: Path, like: Mapping[str, NDArray[Any]]) -> list[dict[str, NDArray[Any]]]:
    """One sample, or a stack of them, with the names, shapes and types of `like`."""
    try:
        with zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > _LIMIT_MB * 2**20:
                raise InputError(
                    f"{file} unpacks to over {_LIMIT_MB} MB. Save fewer samples in it."
                )
        with np.load(file) as stored:
            arrays = {name: np.asarray(values) for name, values in stored.items()}
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{file} is not a file of arrays. Save it with numpy.savez.") from error
    if list(arrays) == [f"arr_{at}" for at in range(len(like))] or len(arrays) == len(like) == 1:
        arrays = dict(zip(like, arrays.values(), strict=True))
    if lacking := [name for name in like if name not in arrays]:
        raise InputError(f"{file} has no array '{lacking[0]}'. Save one for each of {list(like)}.")
    stacks = {name: _stack(file, name, arrays[name], like[name]) for name in like}
    if len({len(stack) for stack in stacks.values()}) > 1:
        raise InputError(f"The arrays of {file} hold different numbers of samples. Even them out.")
    return [
        dict(zip(stacks, map(np.asarray, row), strict=True))
        for row in zip(*stacks.values(), strict=True)
    ]


def _stack(file: Path, name: str, values: NDArray[Any], like: NDArray[Any]) -> NDArray[Any]:
    batched = like.shape[:1] == (1,) and values.shape[1:] == like.shape[1:]
    unbatched = like.shape[:1] == (1,) and values.shape == like.shape[1:]
    if not (like.shape in (values.shape, values.shape[1:]) or batched or unbatched):
        raise InputError(
            f"'{name}' in {file} has the shape {values.shape}. Save it as {like.shape}."
        )
    if values.dtype.kind not in like.dtype.kind.replace("i", "iu"):
        raise InputError(f"'{name}' in {file} is {values.dtype}. Save it as {like.dtype}.")
    if not np.isfinite(values).all():
        raise InputError(f"'{name}' in {file} holds NaN or infinity. Take that sample out.")
    return values.astype(like.dtype).reshape(-1, *like.shape)
