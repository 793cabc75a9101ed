"""The files beside a photo that speak of it: XMP, and Google Takeout's JSON."""

import json
import os
import re
import stat
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from cookbook.core.progress import warn
from cookbook.core.text import read_text
from cookbook.inputs.capture import Capture, FoundFile, Source, Stamp
from cookbook.inputs.clock import local_time
from cookbook.inputs.xmp import tidy_names, with_xmp

SUFFIXES = (b".xmp", b".json")
LIMIT_MB = 16
_SUPPLEMENT = ".supplemental-metadata"
_TAKEOUT_CUTS = (46, 47)  # the characters that it keeps of a long name
_NUMBERED = re.compile(r"(.*?)(\(\d+\))?", re.DOTALL)
_EDITED = re.compile(
    r"-(?:edited|effects|bearbeitet|modifié|editado|modificato|bewerkt|已修改|編集済み)$", re.I
)


class Sidecars:
    """One folder's. `used` collects those that some photo has claimed."""

    def __init__(self, folder: str, names: Iterable[str]) -> None:
        self._folder, self.used = folder, set[str]()
        self._xmp: dict[str, str] = {}
        self._takeout: dict[tuple[str, str], str] = {}
        for name in sorted(names):
            base, _, suffix = name.rpartition(".")
            if suffix.lower() == "xmp":
                self._xmp[base] = name
                continue
            base, number = _split_number(base)
            if "." in base and _SUPPLEMENT.startswith(base[base.rindex(".") :]):
                base = base[: base.rindex(".")]
            self._takeout[base, number] = name

    @classmethod
    def listed_in(cls, folder: str) -> "Sidecars":
        try:
            names = os.listdir(os.fsencode(folder))  # noqa: PTH208  a Path takes no bytes
        except OSError:
            names = []
        return cls(folder, (os.fsdecode(name) for name in names if name.lower().endswith(SUFFIXES)))

    def stamp_for(self, photo: str) -> str:
        """Return what `FoundFile.sidecars` holds for a photo of this name."""
        stem = photo.rpartition(".")[0]
        stamps = {}
        for name in filter(None, (self._json_of(photo), *map(self._xmp.get, (stem, photo)))):
            with suppress(OSError):
                if stat.S_ISREG((status := Path(self._folder, name).stat()).st_mode):
                    stamps[name] = Stamp.of(status)
        self.used.update(stamps)
        return json.dumps(stamps) if stamps else ""

    def _json_of(self, photo: str) -> str | None:
        if not self._takeout:
            return None
        # The second IMG.jpg is IMG(1).jpg, and its file is IMG.jpg(1).json.
        whole, _, suffix = photo.rpartition(".")
        stem, number = _split_number(whole)
        for base, copy in ((whole, ""), (stem, number), (_EDITED.sub("", stem), number)):
            name = f"{base}.{suffix}"
            for spelling in (name, *(name[:cut] for cut in _TAKEOUT_CUTS), base):
                if found := self._takeout.get((spelling.rstrip("."), copy)):
                    return found
        return None


def _split_number(name: str) -> tuple[str, str]:
    match = _NUMBERED.fullmatch(name)
    assert match
    return match[1], match[2] or ""


def with_sidecars(capture: Capture, file: FoundFile, *, warns: bool = True) -> Capture:
    """Apply what the owner added or corrected beside the photo."""
    for name in file.sidecar_names:
        path = Path(file.path).with_name(name)
        try:
            text = read_text(path, LIMIT_MB)
            if name.lower().endswith(".json"):
                capture = _with_takeout(capture, json.loads(text))
            else:
                capture = with_xmp(capture, text, sidecar=True)
        except (ValueError, RecursionError) as error:
            if warns:
                warn(
                    f"Ignored the sidecar {path} ({str(error).rstrip('.')}). Its photo is indexed "
                    "without it. Save it again from your photo manager."
                )
    return capture


def _with_takeout(capture: Capture, fields: Any) -> Capture:
    if not isinstance(fields, dict) or fields.keys().isdisjoint(("photoTakenTime", "geoData")):
        return capture  # some other program's
    try:
        for key in ("geoDataExif", "geoData"):  # the second has the owner's correction
            position: list[Any] = [
                (fields.get(key) or {}).get(axis) for axis in ("latitude", "longitude")
            ]
            if None not in position:
                capture = capture.with_position(*map(float, position), wins=True)
        seconds = float((fields.get("photoTakenTime") or {}).get("timestamp") or 0)
        names = tidy_names(person.get("name") or "" for person in fields.get("people") or ())
        capture = capture.with_labels("caption", fields.get("description") or "")
    except (AttributeError, TypeError, ValueError, OverflowError) as error:
        raise ValueError("it is not as Google Takeout writes it") from error
    capture = capture.with_date(local_time(seconds, capture.lat, capture.lon), Source.TAKEOUT)
    return replace(capture.with_people(names), favourite=fields.get("favorited") is True)
