"""`Library`, with its methods for indexing, searching and upkeep."""

import threading
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from cookbook.core.cache import default_library
from cookbook.core.errors import (
    InputError,
    check_at_least,
    check_choice,
    reporting_os_errors,
)
from cookbook.core.files import PathLike, to_path
from cookbook.core.progress import warn
from cookbook.library.arguments import day_name, iso_date, month_day, several
from cookbook.library.browsing import Browsing
from cookbook.library.people import PeopleMethods
from cookbook.photos.library.folder import has_bundle, reading_library, writing_library

if TYPE_CHECKING:
    from cookbook.photos.library.duplicates import Duplicates
    from cookbook.photos.library.recording import IndexCounts
    from cookbook.photos.library.reports import PruneReport, SavedDays, Status
    from cookbook.photos.search.result import SearchResult
    from cookbook.photos.search.searcher import Searcher
    from cookbook.resolve import BundleRef


class Library(Browsing, PeopleMethods):
    """A folder that holds the vectors of your photos, and its own copy of their bundle.

    Nothing is opened or created until a method is called. With a bundle at hand, no method needs
    torch or the network. A library can be passed wherever a bundle or a path is taken.

    Args:
        folder: By default `COOKBOOK_LIBRARY`, or else the one that the commands use.
        keep_loaded: Keep the text model in memory between searches.

    Attributes:
        folder: Its path.

    Example:
        library = cookbook.Library("lib")
    """

    def __init__(self, folder: PathLike | None = None, *, keep_loaded: bool = True) -> None:
        self.folder = (default_library() if folder is None else to_path(folder)).absolute()
        self._keep_loaded, self._lock = keep_loaded, threading.Lock()
        self._searcher: Searcher | None = None

    @reporting_os_errors()
    def index(
        self,
        *folders: PathLike | Iterable[PathLike],
        bundle: "BundleRef | None" = None,
        threads: int | None = None,
        backend: str | None = None,
        exclude: str | Sequence[str] = (),
        include: str | Sequence[str] = (),
        structure: Literal["auto", "exact", "approximate"] | None = None,
        scheduler: str | None = None,
        faces: bool = False,
        faces_bundle: "BundleRef | None" = None,
    ) -> "IndexCounts":
        """Add folders of photos, embedding only what is new or changed.

        Args:
            folders: With none, the library's known folders are scanned again. `bundle`, `backend`
                and `structure` then apply to the photos that are indexed already.
            bundle: Anything that `load` takes. By default the library's own, or for a new library
                `photo-search`. Another bundle upgrades the library.
            threads: Photos at a time. By default one for each core.
            backend: `cpu` or `vulkan`, for an ncnn bundle.
            exclude: Names, patterns or paths to keep out from now on.
            include: Earlier exclusions to lift.
            structure: How the library is searched from now on: `auto`, `exact` or `approximate`.
            scheduler: The address of a Dask scheduler, whose workers then decode and embed.
            faces: Also find faces and group them into people, from now on.
            faces_bundle: The same, with this bundle. By default the library's own, or `faces`.

        Returns:
            The `IndexCounts`.

        Example:
            library.index("~/Pictures").embedded
        """
        from cookbook.bundle.snapshot import for_search
        from cookbook.bundle.snapshot_file import DEFAULT_SNAPSHOT
        from cookbook.photos.library.indexing import check_folders, index_folders, with_backend
        from cookbook.resolve import load

        check_at_least(1, threads=threads)
        check_choice("backend", backend or "cpu", ("cpu", "vulkan"))
        check_choice("structure", structure or "auto", ("auto", "exact", "approximate"))
        paths = [to_path(path) for given in folders for path in several(given)]
        if not paths and not has_bundle(self.folder):
            raise InputError("Nothing to index.", "Name a folder, as in: cookbook index ~/Pictures")
        check_folders(paths, self.folder)
        reference = bundle or (None if has_bundle(self.folder) else DEFAULT_SNAPSHOT)
        chosen = load(reference) if reference else None
        if chosen:
            for_search(chosen.snapshot, chosen.folder)  # refuses before a library is made
        stage = self._face_stage(faces, faces_bundle)
        with ExitStack() as stack:
            if backend:
                chosen = stack.enter_context(with_backend(chosen or load(self), backend))
            return index_folders(
                paths,
                self.folder,
                chosen,
                threads=threads,
                scheduler=scheduler,
                exclude=several(exclude),
                include=several(include),
                structure=structure,
                stage=stage,
            )

    @reporting_os_errors()
    def search(
        self,
        text: str = "",
        k: int = 10,
        *,
        like: PathLike | None = None,
        today: date | str | None = None,
        birthday: str | None = None,
        exact: bool = False,
        all: bool = False,
        sort: Literal["score", "date"] = "score",
        html: PathLike | None = None,
        without: str | Sequence[str] = (),
    ) -> "SearchResult":
        """Find photos by a sentence or by an example. Each search sees what is indexed by then.

        Args:
            text: What, when, where and who, in English or Chinese.
            k: How many hits, at most.
            like: A photo to search by, alone or with a sentence.
            today: The day that "last year" is counted from, as a date or `YYYY-MM-DD`.
            birthday: What "my birthday" means, as `MM-DD`.
            exact: Scan every photo, also in a library with an approximate index.
            all: Return every match and nothing else, whatever `k` is.
            sort: With `date`, the hits are put in the order of their dates, the newest first.
            html: A file for a gallery of the hits.
            without: The keys of some of an earlier result's `parts`, to leave those out.

        Returns:
            A `SearchResult`.

        Example:
            library.search("a dog on the beach last summer", k=10).hits[0].path
        """
        if not isinstance(text, str) or not (like or text.strip()):
            raise InputError("The query is empty.", 'Try: cookbook search "a dog in snow"')
        check_at_least(1, k=k)
        check_choice("order", sort, ("score", "date"))
        page = _checked_page(to_path(html), 1 if all else k) if html else None
        with self._lock, self._blaming_damage():
            result = self.searcher(today, birthday, exact=exact).search(
                text if text.strip() else "",
                None if all else k,
                like=to_path(like) if like else None,
                last=not self._keep_loaded,
                without=several(without),
            )
        result = result.by_date() if sort == "date" else result
        if page:
            _write_page(page, result)
        return result

    @reporting_os_errors()
    def duplicates(self) -> "Duplicates":
        """List copies, and near copies such as a photo that was resized. Nothing is deleted.

        Returns:
            The `Duplicates`.

        Example:
            library.duplicates().groups
        """
        from cookbook.photos.library.duplicates import find_duplicates

        with self._view() as library:
            return find_duplicates(library.store, library.active().feature_version)

    @reporting_os_errors()
    def status(self, *, files: bool = False, verify: bool = False) -> "Status":
        """Report what the library holds, and which files were skipped.

        Args:
            files: Also list every file, with its size, date, place and people.
            verify: Check every file and row of the library against its checksum.

        Returns:
            A `Status`.

        Example:
            library.status().counts["photos"]
        """
        from cookbook.photos.faces.upkeep import count_faces, find_face_damage
        from cookbook.photos.library.damage import find_damage
        from cookbook.photos.library.reports import library_status, with_damage

        if verify and (damage := [*find_damage(self.folder), *find_face_damage(self.folder)]):
            return with_damage(None, self.folder, damage)
        with self._view() as library:
            status = library_status(library, files=files)
            status = replace(status, counts=status.counts | count_faces(library))
        return with_damage(status, self.folder, []) if verify else status

    @reporting_os_errors()
    def prune(
        self, *, missing: bool = False, old_versions: bool = False, dry_run: bool = False
    ) -> "PruneReport":
        """Forget photos that are gone, or what the library keeps of earlier bundles.

        Args:
            missing: The photos that are not on disk now, an unplugged drive's too.
            old_versions: The vectors and bundles that no search uses.
            dry_run: Only report what would go.

        Returns:
            A `PruneReport`.

        Example:
            library.prune(missing=True, dry_run=True)
        """
        from cookbook.photos.faces.upkeep import prune_faces
        from cookbook.photos.library.reports import PruneReport
        from cookbook.photos.library.versions import prune_missing, prune_old_versions

        if not old_versions and not missing:
            raise InputError("Nothing to remove was named.", "Give --missing or --old-versions.")
        with (reading_library if dry_run else writing_library)(self.folder) as library:
            removed = prune_old_versions(library, dry_run=dry_run) if old_versions else {}
            removed |= prune_missing(library, dry_run=dry_run) if missing else {}
            if missing and not dry_run:
                prune_faces(library)
        return PruneReport(removed, dry_run)

    @reporting_os_errors()
    def remember(
        self, name: str | None = None, day: str | None = None, *, forget: bool = False
    ) -> "SavedDays":
        """Save a yearly date for searches to use. Without arguments, only list them.

        Args:
            name: `birthday`, `anniversary`, or any other.
            day: As `MM-DD`.
            forget: Remove the name.

        Returns:
            The `SavedDays`.

        Example:
            library.remember("birthday", "06-07")
        """
        from cookbook.photos.library.damage import refuse_damage
        from cookbook.photos.library.facts import personal_days, put_personal_day
        from cookbook.photos.library.reports import SavedDays

        changing, parsed = name is not None or forget, month_day(day) if day is not None else None
        with (writing_library if changing else reading_library)(self.folder) as library:
            if changing:
                if name is None or bool(day) == forget:
                    raise InputError("Give a name with its day, as 'birthday 06-07', or --forget.")
                refuse_damage(library)
                saved = personal_days(library.store) if forget else None
                put_personal_day(library.store, day_name(name, saved), parsed)
            days = personal_days(library.store)
        return SavedDays({key: f"{month:02}-{number:02}" for key, (month, number) in days.items()})

    def searcher(
        self, today: date | str | None, birthday: str | None, *, exact: bool
    ) -> "Searcher":
        """Return the held searcher, with these settings."""
        from cookbook.photos.search.searcher import Searcher

        day = None if today is None else iso_date(today)
        personal = {} if birthday is None else {"birthday": month_day(birthday)}
        # Never prepacked: those kernels round differently, and every way in must answer alike.
        searcher = self._searcher = self._searcher or Searcher(self.folder, prepack_weights=False)
        searcher.fixed_today, searcher.personal, searcher.exact = day, personal, exact
        return searcher

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"Library({str(self.folder)!r})"


def _checked_page(path: Path, k: int) -> Path:
    from cookbook.photos.pages import check_page
    from cookbook.photos.search.result import MOST_HITS

    if k > MOST_HITS:
        raise InputError(f"A gallery may hold {MOST_HITS} photos.", "Lower -k.")
    return check_page(path)


def _write_page(page: Path, result: "SearchResult") -> None:
    from cookbook.photos.pages import write_page
    from cookbook.photos.search.page import answer_html
    from cookbook.photos.search.result import MOST_HITS

    if len(result.hits) > MOST_HITS:
        warn(f"A gallery holds {MOST_HITS} photos, so it has the first of them.")
    shown = replace(result, hits=result.hits[:MOST_HITS])
    write_page(page, result.title, answer_html(result.title, shown, links=True))
