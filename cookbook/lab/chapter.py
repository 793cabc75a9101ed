"""What every chapter does: write its lesson's inputs, run a command, and record a snapshot."""

import json
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from cookbook.bundle.snapshot_file import save_snapshot
from cookbook.core.display import PlainReport, Report, Table
from cookbook.core.errors import CheckError, InputError
from cookbook.core.files import contents_digest, files_digest, short_digest
from cookbook.core.statistics import Estimate
from cookbook.core.text import printable
from cookbook.lab.notebooks import recorded_path
from cookbook.resolve import BundleRef, find_snapshot

_ERROR = "error: "


def write_inputs(out: str, chapter: str, files: Mapping[str, Any]) -> None:
    """Fill `OUT/CHAPTER/inputs/` anew with the files that the take-away cells read.

    A `Path` is copied, or linked if it is a folder, and a list of them is copied into a folder.
    Other values are saved as the name's suffix says: `.npy`, `.npz`, `.json`, or by their `save`.
    """
    folder = Path(out, chapter, "inputs")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for name, value in files.items():
        path = folder / name
        if isinstance(value, Path) and value.is_dir():
            path.symlink_to(value.absolute())
        elif isinstance(value, Path):
            shutil.copyfile(value, path)
        elif path.suffix == ".npy":
            np.save(path, value)
        elif path.suffix == ".npz":
            np.savez(path, **value)
        elif path.suffix == ".json":
            path.write_text(json.dumps(value, indent=2), "utf-8")
        elif isinstance(value, list):
            path.mkdir()
            for at, file in enumerate(value):
                shutil.copyfile(file, path / f"{at:04}{file.suffix}")
        else:
            value.save(str(path))


def command(*words: object) -> dict[str, Any]:
    """Run `cookbook WORDS --json`, and return its last JSON object.

    A verdict such as "does not fit" is returned like any other. An error is raised.
    """
    line = [sys.executable, "-P", "-m", "cookbook", *map(str, words), "--json"]
    child = subprocess.run(line, capture_output=True, text=True, errors="replace", check=False)
    said, failed, cause = child.stderr.rpartition(_ERROR)
    if child.returncode > 1 or not child.stdout.strip():
        kind = InputError if child.returncode == 2 else CheckError
        print(said, end="", file=sys.stderr)
        raise kind(cause.strip() if failed else f"cookbook {words[0]} failed: {cause[-1000:]}")
    print(child.stderr, end="", file=sys.stderr)
    return dict(json.loads(child.stdout.splitlines()[-1]))


def command_line(*words: object) -> str:
    """Return `cookbook WORDS` as a reader can paste it into a shell."""
    return printable(shlex.join(map(str, [Path(sys.executable).with_name("cookbook"), *words])))


def record(
    bundle: BundleRef,
    out: str,
    chapter: str,
    *,
    results: Mapping[str, Any],
    data: Mapping[str, Any],
    seeds: Mapping[str, int] | None = None,
    tolerances: Mapping[str, float | None] | None = None,
) -> Report:
    """Save a bundle's snapshot with a notebook's results, where `cookbook run --check` reads it.

    Each value of `data` is a text, which is kept, or a list of paths, arrays or plain values,
    whose digest is kept. It returns the identities, to show.
    """
    records = {
        "results": json.loads(json.dumps(results, default=_plain)),
        "data": {name: _digest(value) for name, value in data.items()},
        "seeds": dict(seeds or {}),
        "tolerances": dict(tolerances or {}),
    }
    snapshot = find_snapshot(bundle).changed(**records).with_versions()
    save_snapshot(snapshot, path := recorded_path(Path(out).expanduser(), chapter))
    identities = snapshot.identities()
    return PlainReport(identities, [Table([(path.name, *identities.values())], ["", *identities])])


def _plain(value: object) -> object:
    if isinstance(value, Estimate):
        return asdict(value)
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise InputError(f"A result is a {type(value).__name__}.", "Record numbers and text.")


def _digest(value: Any) -> str:
    if isinstance(value, str):
        return value
    if all(isinstance(item, Path) for item in value):
        return files_digest(value)
    if all(isinstance(item, np.ndarray) for item in value):
        return contents_digest(item.tobytes() for item in value)
    return short_digest(value)
