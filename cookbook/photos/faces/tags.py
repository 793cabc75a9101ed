"""The names that photo managers wrote into XMP, matched to the faces that were found."""

import json
import os
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

from PIL import ExifTags

from cookbook.bundle.faces import Box
from cookbook.core.text import read_text
from cookbook.inputs.capture import FoundFile, Stamp
from cookbook.inputs.media import medium_of
from cookbook.inputs.metadata import read_orientation
from cookbook.inputs.photos import PhotoError, as_photo_error, open_image
from cookbook.inputs.sidecars import LIMIT_MB
from cookbook.inputs.xmp import Region, regions_in
from cookbook.photos.faces.store import IN_USE, FaceStore
from cookbook.photos.library.store import Store

_LEAST_IOU = 0.15  # a manager's box may be the whole head
_TAGGED = """SELECT path, size, mtime_ns, ctime_ns, coalesce(sidecars, ''), missing,
        digest, width, height, json_group_array(name)
    FROM faces JOIN files USING (path) JOIN photos ON id = photo_id
    WHERE NOT waiting AND kind != 'video' GROUP BY path"""


def refresh_tags(library: Store, faces: FaceStore) -> set[int]:
    """Store each face's `tag` and `hint`, and return the faces for which either has changed.

    A tag is the name of the region around a face. A hint is the one name of a photo with one face.
    """
    wanted: dict[int, tuple[str | None, str | None]] = defaultdict(lambda: (None, None))
    for path, *stamp, sidecars, is_missing, digest, width, height, names in library.rows(_TAGGED):
        query = f"SELECT id, x0, y0, x1, y1 FROM faces WHERE digest = ? AND {IN_USE}"
        boxes = {
            face: (x0 / width, y0 / height, x1 / width, y1 / height)
            for face, x0, y0, x1, y1 in faces.rows(query, digest)
        }
        if not boxes:
            continue
        file = FoundFile(os.fsdecode(path), Stamp(*stamp), sidecars)
        orientation, regions = _remembered(faces, file, can_read=not is_missing)
        # The standard gives areas before the photo is turned upright, and some programs after.
        tags = _matched([_upright(region, orientation) for region in regions], boxes)
        wanted |= {face: (name, None) for face, name in (tags or _matched(regions, boxes)).items()}
        if not regions and len(boxes) == len(names := json.loads(names)) == 1:
            wanted.setdefault(next(iter(boxes)), (None, names[0]))
    query = f"SELECT id, tag, hint FROM faces WHERE coalesce(tag, hint) NOT NULL AND {IN_USE}"
    stored = {face: (tag, hint) for face, tag, hint in faces.rows(query)}
    changed = [face for face in {*wanted, *stored} if wanted[face] != stored.get(face)]
    with faces.transaction(write=True) as db:
        rows = ((*wanted[face], face) for face in changed)
        db.executemany("UPDATE faces SET tag = ?, hint = ? WHERE id = ?", rows)
    return set(changed)


def _remembered(faces: FaceStore, file: FoundFile, *, can_read: bool) -> tuple[int, list[Region]]:
    """Return a file's orientation and regions. It is opened only when it or a sidecar changed."""
    path, stamp = os.fsencode(file.path), json.dumps(file[1:])
    rows = faces.rows("SELECT stamp, found FROM regions WHERE path = ?", path)
    known, found = rows[0] if rows else ("", "[1, []]")
    if known != stamp and can_read:
        with suppress(OSError, PhotoError):  # indexing has said so, and the next run tries again
            found = json.dumps(_read(file))
            faces.rows("INSERT OR REPLACE INTO regions VALUES (?, ?, ?)", path, stamp, found)
    orientation, regions = json.loads(found)
    return orientation, [Region(*region) for region in regions]


def _read(file: FoundFile) -> tuple[int, list[Region]]:
    path, orientation, regions = Path(file.path), 1, []
    if medium_of(path) == "photo":
        with path.open("rb") as stream, as_photo_error():
            image = open_image(stream)
            orientation = image.info.get("original_orientation") or read_orientation(image)
            packet: Any = image.info.get("xmp") or image.getexif().get(ExifTags.Base.XMLPacket, "")
        with suppress(ValueError):
            text = packet.decode(errors="replace") if isinstance(packet, bytes) else str(packet)
            regions = regions_in(text)
    for name in (name for name in file.sidecar_names if name.lower().endswith(".xmp")):
        with suppress(ValueError):
            regions = regions_in(read_text(path.with_name(name), LIMIT_MB)) or regions
    return orientation, regions


def _upright(region: Region, orientation: int) -> Region:
    name, x, y, width, height = region
    if orientation > 4:
        x, y, width, height = y, x, height, width
    x = 1 - x if orientation in (2, 3, 6, 7) else x
    y = 1 - y if orientation in (3, 4, 7, 8) else y
    return Region(name, x, y, width, height)


def _matched(regions: list[Region], boxes: dict[int, Box]) -> dict[int, str]:
    around = [(x - w / 2, y - h / 2, x + w / 2, y + h / 2) for _, x, y, w, h in regions]
    pairs = paired(boxes, dict(enumerate(around)), _LEAST_IOU)
    return {face: regions[at].name for face, at in pairs.items()}


def paired(first: dict[int, Box], second: dict[int, Box], least_iou: float) -> dict[int, int]:
    """Pair the keys of boxes one to one, those that overlap the most first."""
    overlaps = [(_iou(a, b), i, j) for i, a in first.items() for j, b in second.items()]
    pairs: dict[int, int] = {}
    for _, i, j in sorted((each for each in overlaps if each[0] >= least_iou), reverse=True):
        if i not in pairs and j not in pairs.values():
            pairs[i] = j
    return pairs


def _iou(a: Box, b: Box) -> float:
    width, height = (max(min(a[n + 2], b[n + 2]) - max(a[n], b[n]), 0) for n in (0, 1))
    total = sum((box[2] - box[0]) * (box[3] - box[1]) for box in (a, b))
    return width * height / (total - width * height) if width * height > 0 else 0.0
