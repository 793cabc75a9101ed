"""What `status`, `prune` and `remember` report of a library."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from cookbook.core.display import Blocks, Report, Table
from cookbook.core.text import counted
from cookbook.photos.library.damage import Damage
from cookbook.photos.library.exclusions import Exclusions
from cookbook.photos.library.folder import OpenLibrary
from cookbook.photos.library.galleries import structure_in_use
from cookbook.photos.library.store import Photo
from cookbook.photos.library.versions import index_command, is_gone, list_versions

_SKIPPED_SHOWN = 20


@dataclass(frozen=True)
class Status(Report):
    """What a library holds. `as_json()` has the keys of `cookbook status --json`.

    Attributes:
        ok: No damage was found.
        counts: The numbers of `photos`, `files`, `skipped` and `missing`. With faces, also of
            `faces` and `people`.
        skipped: A dict with `path` and `reason` for each file that cannot be used.
        photos: With `files`, a dict for each file. Else None.
        waiting: The files that are found by date, place and words, and not yet embedded.
        damage: With `verify`, a dict with `file`, `problem` and `fix` for each finding. Else None.
    """

    facts: dict[str, str]
    excluded: list[str]
    counts: dict[str, int]
    versions: list[dict[str, Any]]
    skipped: list[dict[str, str]]
    photos: list[dict[str, Any]] | None
    waiting: int = 0
    damage: list[dict[str, str]] | None = None

    @property
    def ok(self) -> bool:
        return not self.damage

    def as_json(self) -> dict[str, Any]:
        lists = {k: v for k, v in vars(self).items() if k != "facts" and v is not None}
        return self.facts | lists

    def blocks(self) -> Blocks:
        rows = [*self.facts.items(), *(("excluded", pattern) for pattern in self.excluded)]
        yield Table([*rows, *((key, f"{count:,}") for key, count in self.counts.items())])
        if self.waiting:
            yield f"{counted(self.waiting, 'file')} still to embed. 'cookbook index' goes on."
        for version in (each for each in self.versions if each["state"] != "active"):
            yield ""
            yield "{state} version {feature_version}: {vectors:,} vectors".format(**version)
            verb = "Go back" if version["state"] == "old" else "Finish"
            for bundle in version["bundles"]:
                yield f"  {verb} with: {index_command(self.facts['library'], bundle)}"
        if self.photos:
            yield from ("", Table([_photo_row(photo) for photo in self.photos]))
        shown = self.skipped[:_SKIPPED_SHOWN] if self.photos is None else self.skipped
        if shown:
            yield from ("", *(f"Skipped {file['path']}: {file['reason']}." for file in shown))
        if len(shown) < len(self.skipped):
            yield f"--files lists the other {len(self.skipped) - len(shown):,}."
        if self.damage is not None:
            found = ("Damaged: {file}: {problem}. {fix}".format(**each) for each in self.damage)
            yield from ("", *(found if self.damage else ["No damage was found."]))


@dataclass(frozen=True)
class PruneReport(Report):
    """What was removed, or would be. `as_json()` has the keys of `cookbook prune --json`."""

    removed: dict[str, Any]
    dry_run: bool

    def as_json(self) -> dict[str, Any]:
        return self.removed | {"dry_run": self.dry_run}

    def blocks(self) -> Blocks:
        gone = self.removed
        if "versions" in gone:
            yield from (*(f"version {name}" for name in gone["versions"]), *gone["bundles"])
            what = counted(gone["vectors"], "vector"), counted(len(gone["bundles"]), "bundle")
            verb = "Would remove" if self.dry_run else "Removed"
            yield f"{verb} {' and '.join(what)}, {gone['size_mb']:,.0f} MB."
        if "files" in gone:
            yield from gone["files"]
            files, photos = counted(len(gone["files"]), "file"), counted(gone["photos"], "photo")
            verb = "Would forget" if self.dry_run else "Forgot"
            yield f"{verb} {files} and the vectors of {photos}."


@dataclass(frozen=True)
class SavedDays(Report):
    """The yearly dates that a library knows.

    Attributes:
        days: Each name with its `MM-DD`.
    """

    days: dict[str, str]

    def blocks(self) -> Blocks:
        nothing = "No dates are saved. Add one with: cookbook remember birthday MM-DD"
        yield Table([(day, name) for name, day in self.days.items()]) if self.days else nothing


def library_status(library: OpenLibrary, *, files: bool) -> Status:
    store, active = library.store, library.active()
    snapshot, skipped = library.open_bundle(active.bundle_id).search_snapshot, store.skipped()
    names = {"snapshot": snapshot.name, "model": snapshot.model.source, **snapshot.identities()}
    # The disk is asked, since photos may have moved after the last `index`.
    there = store.rows("SELECT path FROM files WHERE photo_id AND NOT (missing OR waiting)")
    gone = sum(is_gone(path) for (path,) in there)
    counts = {
        "photos": store.count_searchable(active.feature_version),
        "files": len(there) - gone,
        "skipped": len(skipped),
        "missing": store.count_files(missing=True) + gone,
    }
    return Status(
        {"library": str(library.folder), **names, "structure": structure_in_use(library, snapshot)},
        Exclusions.stored_in(store).patterns,
        counts,
        [asdict(version) for version in list_versions(library)],
        [{"path": path, "reason": reason} for path, reason in skipped],
        [_photo_json(photo) for photo in store.photos()] if files else None,
        store.count_waiting(),
    )


def with_damage(status: Status | None, folder: Path, damage: list[Damage]) -> Status:
    """Add what verifying found. A damaged library has only that, as its counts may be wrong."""
    status = status or Status({"library": str(folder)}, [], {}, [], [], None)
    return replace(status, damage=[asdict(each) for each in damage])


def _photo_json(photo: Photo) -> dict[str, Any]:
    known = {"path": photo.path, "width": photo.width, "height": photo.height, "place": photo.place}
    facts = {k: v for k, v in asdict(photo.capture).items() if k not in ("labels", "trust")}
    return known | {"country": photo.country} | facts


def _photo_row(photo: dict[str, Any]) -> list[str]:
    known = [photo["taken_at"], photo["taken_at_source"], f"{photo['width']}x{photo['height']}"]
    known += [photo["place"], ", ".join(photo["people"])]
    return [*(cell or "-" for cell in known), photo["path"]]
