"""Snapshots as JSON text: reading and writing them, and their JSON Schema."""

import json
import math
from itertools import filterfalse
from pathlib import Path
from typing import Any, get_args

from pydantic import TypeAdapter, ValidationError

from cookbook.bundle.snapshot import (
    FORMAT,
    IDENTITIES,
    BaseSnapshot,
    FaceSnapshot,
    NetworkSnapshot,
    SearchSnapshot,
    Snapshot,
    all_costs,
)
from cookbook.core.cache import shipped
from cookbook.core.errors import InputError, NewerFormatError, did_you_mean, newer_format
from cookbook.core.files import FILE_IN_BUNDLE as FILE_IN_BUNDLE
from cookbook.core.files import MANIFEST, atomic_file, check_replaceable_file, read_manifest
from cookbook.core.schema import Section
from cookbook.core.text import read_text

DEFAULT_SNAPSHOT = "photo-search"
LIMIT_MB = 8
_FIX = "Fix it in that file."


def shipped_snapshots() -> dict[str, Path]:
    folder = shipped("snapshots")
    files = [*sorted(folder.glob("*.json")), *sorted(folder.glob("networks/*.json"))]
    return {path.stem: path for path in files}


def read_snapshot(path: Path) -> Snapshot:
    """Read a snapshot's file, or the one in a bundle's folder."""
    if path.is_dir():
        if not (path / FILE_IN_BUNDLE).is_file():
            raise InputError(f"{path} holds no {FILE_IN_BUNDLE}.", "Name a snapshot or a bundle.")
        path /= FILE_IN_BUNDLE
    return parse_snapshot(read_text(path, LIMIT_MB), str(path))


def strict_json(text: str, origin: str) -> Any:
    try:
        return json.loads(
            text, object_pairs_hook=_without_repeats, parse_constant=_refuse, parse_float=_finite
        )
    except (ValueError, RecursionError) as error:
        raise InputError(f"{origin} is not valid JSON: {error}.", _FIX) from error


def parse_snapshot(text: str, origin: str) -> Snapshot:
    fields = strict_json(text, origin)
    if not isinstance(fields, dict) or type(fields.get("format")) is not int:
        raise InputError(
            f"{origin} is not a snapshot: it needs a whole number under 'format'.",
            f"Start from a copy of {shipped_snapshots()[DEFAULT_SNAPSHOT]}.",
        )
    if fields["format"] > FORMAT:
        raise newer_format(f"The snapshot {origin}", fields["format"], FORMAT)
    # Identities are written for people and diffs. They are always computed, never read.
    settings = {key: value for key, value in fields.items() if key not in (*IDENTITIES, "$schema")}
    if settings["format"] in (1, 2):  # each later one only added fields, which have defaults
        settings["format"] = FORMAT
    kind: type[Snapshot] = NetworkSnapshot if "kind" in settings else SearchSnapshot
    kind = FaceSnapshot if settings.get("kind") == "faces" else kind
    try:
        return kind.model_validate_json(json.dumps(settings), strict=True)
    except ValidationError as error:
        # A misspelt key is the cause of the missing one, so it goes first.
        found = sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        problems = " ".join(_explain(problem, kind) for problem in found[:4])
        raise InputError(f"The snapshot {origin} is invalid: {problems}", _FIX) from error


def snapshot_text(snapshot: BaseSnapshot) -> str:
    fields = snapshot.model_dump(mode="json") | snapshot.identities()
    return json.dumps(fields, indent=2, sort_keys=True, allow_nan=False) + "\n"


def save_snapshot(snapshot: BaseSnapshot, path: Path) -> None:
    with atomic_file(path) as stream:
        stream.write(snapshot_text(snapshot).encode())


def save_measurement(snapshot: Snapshot, path: Path, **records: Any) -> None:
    """Write a bundle's snapshot with what was measured: its `results`, `data` and `seeds`."""
    measured = snapshot.changed(**{"seeds": {}, "tolerances": {}, **records})
    save_snapshot(measured.with_versions(built_here=False), path)


def refuse_newer(path: Path) -> None:
    """Refuse a snapshot or a bundle of a later release, before it is replaced or deleted."""
    for read in (read_manifest, read_snapshot) if path.is_dir() else (read_snapshot,):
        try:
            read(path)
        except NewerFormatError:
            raise
        except InputError:
            continue  # absent or damaged, so nothing is lost with it


def check_replaceable_snapshot(path: Path) -> None:
    """Refuse a path that holds anything but an older snapshot."""
    if path.name == FILE_IN_BUNDLE and path.with_name(MANIFEST).exists():
        raise InputError(f"Writing {path} would damage its bundle.", "Choose another file.")
    if path.is_dir():
        raise InputError(f"{path} is a folder.", f"Name a file, such as {path / 'results.json'}.")
    check_replaceable_file(path, "snapshot", read_snapshot)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if key in fields:
            raise ValueError(f"duplicate key '{key}'")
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


def snapshot_schema() -> dict[str, Any]:
    # Other programs may refer to the definitions, so they keep the names that were released.
    text = json.dumps(TypeAdapter(Snapshot).json_schema()).replace("SearchSnapshot", "Snapshot")
    schema = json.loads(text.replace("RuntimeConfig", "Tower"))
    for kind in ("Snapshot", "NetworkSnapshot", "FaceSnapshot"):
        schema["$defs"][kind]["required"] += [] if kind == "Snapshot" else ["kind"]
        properties = schema["$defs"][kind]["properties"]
        properties["format"] = {"type": "integer", "minimum": 1, "maximum": FORMAT}
        properties["$schema"] = {"type": "string"}
        for name in IDENTITIES:
            properties[name] = {"type": "string", "description": "Computed. An edit is ignored."}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Edge Cookbook snapshot",
        **schema,
        "x-effects": {key: list(cost.effects) for key, cost in all_costs().items()},
    }
