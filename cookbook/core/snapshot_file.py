"""Snapshots as JSON text: finding, reading and writing them."""

import json
import math
from itertools import filterfalse
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError

from cookbook.core.atomic import atomic_file
from cookbook.core.errors import InputError, did_you_mean, newer_format
from cookbook.core.locations import shipped
from cookbook.core.manifest import MANIFEST
from cookbook.core.network_snapshot import AnySnapshot, NetworkSnapshot
from cookbook.core.section import Section
from cookbook.core.snapshot import FORMAT, IDENTITIES, Recorded, Snapshot
from cookbook.core.text import read_text

DEFAULT_SNAPSHOT = "photo-search"
FILE_IN_BUNDLE = "snapshot.json"
LIMIT_MB = 8


def shipped_snapshots() -> dict[str, Path]:
    return {path.stem: path for path in sorted(shipped("snapshots").glob("*.json"))}


def load_snapshot(reference: str | Path) -> Snapshot:
    """One for photo search."""
    snapshot = load_any_snapshot(reference)
    if isinstance(snapshot, NetworkSnapshot):
        raise InputError(
            f"{reference} is a single network, and this needs the two towers of photo search. "
            "Name photo-search, or export a SigLIP or CLIP checkpoint."
        )
    return snapshot


def load_any_snapshot(reference: str | Path) -> AnySnapshot:
    """Read a file, a bundle's snapshot, or a shipped snapshot by its name."""
    path = Path(reference).expanduser()
    names = shipped_snapshots()
    if (path / FILE_IN_BUNDLE).is_file():
        path /= FILE_IN_BUNDLE
    elif str(reference) in names and not path.is_file():
        path = names[str(reference)]
    elif path.is_dir():
        raise InputError(f"{path} holds no {FILE_IN_BUNDLE}. Name a snapshot file or a bundle.")
    elif not path.exists():
        raise InputError(
            f"'{reference}' is not a file, a bundle or a shipped snapshot ({', '.join(names)})."
            + (did_you_mean(str(reference), names) or " Check the path.")
        )
    return parse_snapshot(read_text(path, LIMIT_MB), str(path))


def strict_json(text: str, origin: str) -> Any:
    try:
        return json.loads(
            text, object_pairs_hook=_without_repeats, parse_constant=_refuse, parse_float=_finite
        )
    except (ValueError, RecursionError) as error:
        raise InputError(f"{origin} is not valid JSON: {error}. Correct it there.") from error


def parse_snapshot(text: str, origin: str) -> AnySnapshot:
    fields = strict_json(text, origin)
    if not isinstance(fields, dict) or type(fields.get("format")) is not int:
        raise InputError(
            f"{origin} is not a snapshot: it needs a whole number under 'format'. "
            f"Start from a copy of {shipped_snapshots()[DEFAULT_SNAPSHOT]}."
        )
    if fields["format"] > FORMAT:
        raise newer_format(f"The snapshot {origin}", fields["format"], FORMAT)
    # Identities are written for people and diffs. They are always computed, never read.
    settings = {key: value for key, value in fields.items() if key not in (*IDENTITIES, "$schema")}
    if settings["format"] == 1:  # format 2 only added sections, which have defaults
        settings["format"] = FORMAT
    kind = NetworkSnapshot if "kind" in settings else Snapshot
    try:
        return kind.model_validate_json(json.dumps(settings), strict=True)
    except ValidationError as error:
        # A misspelt key is the cause of the missing one, so it goes first.
        found = sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        problems = " ".join(_explain(problem, kind) for problem in found[:4])
        raise InputError(f"Correct the snapshot {origin}: {problems}") from error


def snapshot_text(snapshot: Recorded) -> str:
    fields = snapshot.model_dump(mode="json") | snapshot.identities()
    return json.dumps(fields, indent=2, sort_keys=True, allow_nan=False) + "\n"


def save_snapshot(snapshot: Recorded, path: Path) -> None:
    with atomic_file(path) as stream:
        stream.write(snapshot_text(snapshot).encode())


def check_replaceable_snapshot(path: Path) -> None:
    """A record may replace an older record, and nothing else."""
    if path.name == FILE_IN_BUNDLE and path.with_name(MANIFEST).exists():
        raise InputError(f"{path} is part of a bundle, which it would damage. Choose another file.")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file, such as {path / 'results.json'}.")
    if path.exists() and path.stat().st_size:
        try:
            load_any_snapshot(path)
        except InputError as error:
            raise InputError(
                f"{path} would be lost: it is no snapshot that this release can read. "
                "Move it away, or choose another file."
            ) from error


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if key in fields:
            raise ValueError(f"the key '{key}' stands twice")
        fields[key] = value
    return fields


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not a number")


def _finite(text: str) -> float:
    if math.isinf(number := float(text)):
        raise ValueError(f"{text} is too large")
    return number


def _explain(problem: Any, kind: type[Section]) -> str:
    location = [str(part) for part in problem["loc"]]
    key = ".".join(location)
    if problem["type"] == "extra_forbidden":
        return f"'{key}' is unknown." + did_you_mean(location[-1], _keys_at(kind, location[:-1]))
    if problem["type"] == "missing":
        return f"'{key}' is missing."
    return f"'{key}': {problem['msg']}."


def _keys_at(section: type[Section], location: list[str]) -> list[str]:
    for key in filterfalse(str.isdigit, location):
        annotation: Any = section.model_fields[key].annotation
        section = (get_args(annotation) or (annotation,))[0]
    return [*section.model_fields, *([] if location else IDENTITIES)]
