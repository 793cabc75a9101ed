"""Weights that their makers publish as one file: from `COOKBOOK_WEIGHTS`, or else downloaded."""

import bz2
import hashlib
import os
import urllib.request
from collections.abc import Sequence
from http.client import HTTPException
from pathlib import Path
from typing import NamedTuple

from cookbook.core.cache import cached_folder
from cookbook.core.errors import InputError, first_sentence
from cookbook.core.files import file_digest, to_path
from cookbook.core.progress import announce

_VARIABLE = "COOKBOOK_WEIGHTS"
_TIMEOUT_S = 30
_LIMIT_MB = 256


class Published(NamedTuple):
    address: str
    digest: str  # of the file itself, unpacked

    @property
    def name(self) -> str:
        return self.address.partition("?")[0].rpartition("/")[2].removesuffix(".bz2")


def published_files(wanted: Sequence[Published]) -> list[Path]:
    """Return each file, checked. With the variable set, nothing is downloaded."""
    try:
        return [_from_folder(each) or _downloaded(each) for each in wanted]
    except InputError as error:
        files = " and ".join(f"{each.name} from {each.address}" for each in wanted)
        fix = f"Put {files} in a folder, and set {_VARIABLE} to it. A .bz2 file may stay packed."
        raise InputError(error.cause, fix) from error


def _from_folder(wanted: Published) -> Path | None:
    if not os.environ.get(_VARIABLE):
        return None
    file = to_path(os.environ[_VARIABLE]) / wanted.name
    if not file.is_file() and (packed := file.with_name(f"{file.name}.bz2")).is_file():
        return _fetched(wanted, packed.absolute().as_uri())
    if not file.is_file():
        raise InputError(f"{_VARIABLE} is {file.parent}, which has no {file.name}.")
    if file_digest(file) != wanted.digest:
        raise InputError(f"{file} is not the file that the snapshot records.")
    return file


def _downloaded(wanted: Published) -> Path:
    if not wanted.address.startswith(("https://", "http://")):
        raise InputError(f"{wanted.address} is no web address.")
    return _fetched(wanted, wanted.address)


def _fetched(wanted: Published, address: str) -> Path:
    def fetch(folder: Path) -> None:
        announce(f"Fetching {address}")
        try:
            with urllib.request.urlopen(address, timeout=_TIMEOUT_S) as response:
                stream = bz2.open(response) if address.endswith(".bz2") else response  # noqa: SIM115
                content = stream.read(_LIMIT_MB * 2**20)
        except (OSError, EOFError, HTTPException) as error:
            raise InputError(f"Cannot fetch {wanted.name} ({first_sentence(error)}).") from error
        if hashlib.sha256(content).hexdigest() != wanted.digest:
            raise InputError(f"{address} is not the file that the snapshot records.")
        (folder / wanted.name).write_bytes(content)

    return cached_folder("weights", [wanted.digest, wanted.name], fetch) / wanted.name
