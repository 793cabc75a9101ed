"""How well faces are found, told apart and grouped, on people whom nothing was tuned on."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import astuple
from pathlib import Path

import numpy as np
from PIL import Image

from cookbook.bench.harness import Request, Row
from cookbook.bundle.bundle import Bundle
from cookbook.bundle.encoders import FaceExtractor
from cookbook.bundle.faces import Face
from cookbook.core.errors import InputError
from cookbook.core.processes import parallel_map, quietly
from cookbook.core.progress import track
from cookbook.core.statistics import Estimate, proportion
from cookbook.inputs.captions import CaptionedPhotos
from cookbook.lab.datasets import orl_photos
from cookbook.lab.face_trials import group_photo, pair_scores
from cookbook.photos.faces.grouping import group_faces
from cookbook.photos.faces.upkeep import matching_of
from cookbook.toolchain.demo import demo_captions
from cookbook.verification.calibration import calibrate
from cookbook.verification.identities import Enrolled, all_pairs, identity_photos

_WIDTH, _IN_A_PHOTO = 150, 12
_PERSON = re.compile(
    r"\b(?:(?:wo)?m[ae]n|boy|girl|child|kid|person|people|guy|lady|ladies|baby|toddler|teen|adult"
    r"|couple|group|crowd|family|player|owner|trainer|someone|rider|hand|he\b|she\b|male|female)",
    re.I,
)
_ANIMAL = re.compile(r"\b(?:dog|pupp|cat\b|bird|horse|cow)", re.I)


def run(request: Request) -> list[Row]:
    """The shipped settings were tuned on the first of every two people, in sorted order."""
    bundle = request.faces_bundle
    named = identity_photos(request.photos) if request.photos else orl_photos()
    everyone = sorted(set(named.values()))[: 8 if request.small else None]
    named = {path: name for path, name in named.items() if name in everyone}
    extractor = FaceExtractor(bundle)

    def main_face(path: Path) -> Face | None:
        try:
            return extractor.main_face(path)
        except InputError:
            return None

    with quietly():  # it would name each photo with a bystander
        faces = dict(zip(named, map(main_face, named), strict=True))
    rows: list[Row] = []
    for people, case in ((everyone[1::2], "other people"), (everyone, "people, with the tuned on")):
        own = {path: faces[path] for path in named if named[path] in people}
        found = {path: face for path, face in own.items() if face}
        figures = {"Photos with a face found": _share([*map(bool, own.values())])}
        figures |= _recognition(bundle, found, [named[path] for path in found])
        if len(people) < len(everyone):
            figures[f"Faces {_WIDTH} pixels wide found"] = _small_faces(
                bundle, found, request.small
            )
        rows += _rows(f"{len(own)} photos of {len(people)} {case}", figures)
    if request.captioned:
        paths = _without_people(request.captioned)[: 4 if request.small else None]
        counts = [*track(map(len, map(bundle.faces, paths)), "Photos without people", len(paths))]
        case = f"{len(paths)} photos of animals without people, with {sum(counts)} false faces"
        rows += _rows(case, {"Photos with a false face": _share([*map(bool, counts)])})
    return rows


def _recognition(bundle: Bundle, faces: dict[Path, Face], names: list[str]) -> dict[str, Estimate]:
    matching, vectors = matching_of(bundle), np.stack([face.vector for face in faces.values()])
    found = calibrate(all_pairs(Enrolled(list(faces), names, vectors, ""), matching.metric))
    rates = (round(100 * rate, 2) for rate in (found.eer, *found.bootstrap_intervals.eer))
    if matching.metric == "cosine":
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    pairs = pair_scores(group_faces(vectors, matching.same_group), names)
    return {"Equal error rate": Estimate(*rates), **{f"Pair {k}": v for k, v in pairs.items()}}


def _small_faces(bundle: Bundle, faces: dict[Path, Face], small: bool) -> Estimate:
    portraits = [(path, face.box) for path, face in faces.items()]
    count, backgrounds = (
        1 if small else min(len(portraits) // _IN_A_PHOTO, 20),
        demo_captions().photos,
    )

    def found_in(number: int) -> list[bool]:
        chosen = portraits[number :: max(count, 1)][:_IN_A_PHOTO]
        photo, centres = group_photo(backgrounds[number], chosen, _WIDTH, number)
        photo.save(jpeg := io.BytesIO(), "JPEG", quality=92)
        boxes = np.reshape([face.box for face in bundle.faces(Image.open(jpeg))], (-1, 2, 2))
        near = (
            np.linalg.norm(boxes.mean(axis=1) - centre, axis=1) < _WIDTH / 3 for centre in centres
        )
        return [bool(each.any()) for each in near]

    photos = list(parallel_map(found_in, range(max(count, 1))))
    return proportion(np.concatenate(photos), [n for n, each in enumerate(photos) for _ in each])


def _without_people(captioned: CaptionedPhotos) -> list[Path]:
    """Return the photos whose captions all name an animal and nobody. Animals fool it the most."""
    said = defaultdict(list)
    for caption, answer in zip(captioned.captions, captioned.answers, strict=True):
        said[answer].append(bool(_ANIMAL.search(caption)) and not _PERSON.search(caption))
    if paths := [captioned.photos[at] for at in said if all(said[at])]:
        return paths
    raise InputError("No photo's captions all name an animal and nobody.", "Leave --captions out.")


def _share(flags: list[bool]) -> Estimate:
    return proportion(np.array(flags), range(len(flags)))


def _rows(case: str, figures: dict[str, Estimate]) -> Iterator[Row]:
    for name, figure in figures.items():
        value, *interval = astuple(figure)
        yield {"case": f"faces: {case}", "figure": name, "percent": value, "interval": interval}
