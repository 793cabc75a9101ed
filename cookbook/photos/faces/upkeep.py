"""The face data beside the rest of its library: its bundle, its backlog, damage and pruning."""

from pathlib import Path

from cookbook.bundle.bundle import Bundle
from cookbook.bundle.face_settings import Matching
from cookbook.core.errors import DamagedError, InputError, NewerFormatError
from cookbook.photos.faces.store import FOLDER, IN_USE, FaceStore, has_faces, opened_faces
from cookbook.photos.library.damage import Damage
from cookbook.photos.library.database import BUNDLES
from cookbook.photos.library.folder import OpenLibrary
from cookbook.photos.library.store import Store

# A RAW file beside its JPEG shows the same faces.
_PHOTOS = """SELECT digest, id FROM photos JOIN files ON photo_id = id
    WHERE NOT (missing OR waiting) AND kind != 'video'
        AND id NOT IN (SELECT photo_id FROM stacks WHERE kind = 'companion')
    GROUP BY id ORDER BY max(taken_at) DESC"""


def matching_of(bundle: Bundle) -> Matching:
    if matching := bundle.face_snapshot.matching:
        return matching
    raise InputError(
        f"The embedder of {bundle.folder} has no thresholds.",
        f"Measure them: cookbook calibrate PEOPLE --bundle {bundle.folder} --far 0.001 "
        "--save-bundle FOLDER",
    )


def own_bundle(library: Path, bundle_id: str | None) -> Bundle:
    try:
        return Bundle.open(library / FOLDER / BUNDLES / str(bundle_id))
    except NewerFormatError:
        raise
    except InputError as error:
        raise DamagedError(
            f"The library's bundle for faces is damaged: {error.__cause__ or 'it is missing'}. "
            "The faces are safe.",
            "Restore it with: cookbook index --faces-bundle BUNDLE (the default is named faces)",
        ) from error


def unscanned(library: Store, store: FaceStore, version: str) -> list[int]:
    """Return the photos that have not been looked at for faces, the newest first."""
    scanned = {row[0] for row in store.rows("SELECT digest FROM scans WHERE version = ?", version)}
    with library.transaction() as db:
        return [photo_id for digest, photo_id in db.execute(_PHOTOS) if digest not in scanned]


def count_faces(library: OpenLibrary) -> dict[str, int]:
    if not has_faces(library.folder):
        return {}
    with opened_faces(library.folder) as store:
        (row,) = store.rows(f"SELECT count(*), count(DISTINCT person) FROM faces WHERE {IN_USE}")
    return dict(zip(("faces", "people"), row, strict=True))


def find_face_damage(library: Path) -> list[Damage]:
    try:
        if has_faces(library):
            with opened_faces(library) as store:
                store.verify()
                own_bundle(library, store.setting("bundle_id"))
    except DamagedError as error:
        return [Damage(str(library / FOLDER), error.cause.rstrip("."), error.fix)]
    return []


def prune_faces(library: OpenLibrary) -> None:
    """Forget the faces of the photos that the library has forgotten."""
    if has_faces(library.folder):
        digests = (digest for (digest,) in library.store.rows("SELECT digest FROM photos"))
        paths = (path for (path,) in library.store.rows("SELECT DISTINCT path FROM faces"))
        with opened_faces(library.folder, write=True) as store:
            store.keep_only(digests, paths)
