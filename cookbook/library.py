"""`Library`: indexing photos and searching them. Each method imports its work when it is called."""

import re
import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from cookbook.core.cache import default_library
from cookbook.core.errors import (
    CookbookError,
    DamagedError,
    InputError,
    check_at_least,
    check_choice,
    did_you_mean,
    reporting_os_errors,
)
from cookbook.core.files import PathLike, atomic_file, to_path
from cookbook.core.progress import announce, warn
from cookbook.core.text import fold
from cookbook.photos.library.folder import OpenLibrary, has_bundle, reading_library, writing_library

if TYPE_CHECKING:
    from cookbook.photos.library.duplicates import Duplicates
    from cookbook.photos.library.recording import IndexCounts
    from cookbook.photos.library.reports import PruneReport, SavedDays, Status
    from cookbook.photos.search.result import SearchResult
    from cookbook.photos.search.searcher import Searcher
    from cookbook.resolve import BundleRef

_SAME_AS = {
    "生日": "birthday",
    **dict.fromkeys(("wedding anniversary", "纪念日", "结婚纪念日"), "anniversary"),
}
_LONGEST_NAME = 60


class Library:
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
        paths = [to_path(path) for given in folders for path in _several(given)]
        if not paths and not has_bundle(self.folder):
            raise InputError("Nothing to index.", "Name a folder, as in: cookbook index ~/Pictures")
        check_folders(paths, self.folder)
        reference = bundle or (None if has_bundle(self.folder) else DEFAULT_SNAPSHOT)
        chosen = load(reference) if reference else None
        if chosen:
            for_search(chosen.snapshot, chosen.folder)  # refuses before a library is made
        with ExitStack() as stack:
            if backend:
                chosen = stack.enter_context(with_backend(chosen or load(self), backend))
            return index_folders(
                paths,
                self.folder,
                chosen,
                threads=threads,
                scheduler=scheduler,
                exclude=_several(exclude),
                include=_several(include),
                structure=structure,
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
        from cookbook.photos.library.damage import find_damage
        from cookbook.photos.library.reports import library_status, with_damage

        if verify and (damage := find_damage(self.folder)):
            return with_damage(None, self.folder, damage)
        with self._view() as library:
            status = library_status(library, files=files)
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
        from cookbook.photos.library.reports import PruneReport
        from cookbook.photos.library.versions import prune_missing, prune_old_versions

        if not old_versions and not missing:
            raise InputError("Nothing to remove was named.", "Give --missing or --old-versions.")
        with (reading_library if dry_run else writing_library)(self.folder) as library:
            removed = prune_old_versions(library, dry_run=dry_run) if old_versions else {}
            removed |= prune_missing(library, dry_run=dry_run) if missing else {}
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

        changing, parsed = name is not None or forget, _month_day(day) if day is not None else None
        with (writing_library if changing else reading_library)(self.folder) as library:
            if changing:
                if name is None or bool(day) == forget:
                    raise InputError("Give a name with its day, as 'birthday 06-07', or --forget.")
                refuse_damage(library)
                saved = personal_days(library.store) if forget else None
                put_personal_day(library.store, _day_name(name, saved), parsed)
            days = personal_days(library.store)
        return SavedDays({key: f"{month:02}-{number:02}" for key, (month, number) in days.items()})

    def searcher(
        self, today: date | str | None, birthday: str | None, *, exact: bool
    ) -> "Searcher":
        """Return the held searcher, with these settings."""
        from cookbook.photos.search.searcher import Searcher

        day = None if today is None else _iso_date(today)
        personal = {} if birthday is None else {"birthday": _month_day(birthday)}
        # Never prepacked: those kernels round differently, and every way in must answer alike.
        searcher = self._searcher = self._searcher or Searcher(self.folder, prepack_weights=False)
        searcher.fixed_today, searcher.personal, searcher.exact = day, personal, exact
        return searcher

    @contextmanager
    def _view(self) -> Iterator[OpenLibrary]:
        with (
            self._blaming_damage(),
            reading_library(self.folder) as library,
            library.store.transaction(),
        ):
            yield library

    @contextmanager
    def _blaming_damage(self) -> Iterator[None]:
        """Readers check little, so a damaged value may raise anything. Then name the damage."""
        try:
            yield
        except (CookbookError, OSError):
            raise
        except Exception as error:
            from cookbook.photos.library.damage import find_damage

            if not (damage := find_damage(self.folder)):
                raise
            first = damage[0]
            raise DamagedError(f"{first.file} is damaged: {first.problem}.", first.fix) from error

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"Library({str(self.folder)!r})"


def _several(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _iso_date(given: date | str) -> date:
    with suppress(ValueError):
        day = date.fromisoformat(given.isoformat()[:10] if isinstance(given, date) else str(given))
        if 1900 <= day.year <= 2200:
            return day
    raise InputError(f"'{given}' is not a date from 1900 to 2200.", "Write it as 2025-06-07.")


def _month_day(given: str) -> tuple[int, int]:
    if match := re.fullmatch(r"(?:\d{4}-)?(\d\d?)-(\d\d?)", str(given).strip()):
        with suppress(ValueError):
            day = date(2000, int(match[1]), int(match[2]))  # a leap year
            return day.month, day.day
    raise InputError(f"'{given}' is not a day of the year.", "Write it as MM-DD, such as 06-07.")


def _day_name(given: str, saved: Collection[str] | None) -> str:
    """Return a date's name as it is stored. With `saved`, it must be one of those."""
    name = re.sub("^(my |our |我们?的)", "", " ".join(fold(given).split()))
    name = _SAME_AS.get(name, name)
    if not any(map(str.isalpha, name)) or len(name) > _LONGEST_NAME or not name.isprintable():
        raise InputError(f"A date's name needs 1 to {_LONGEST_NAME} letters, as 'birthday' has.")
    if saved is not None and name not in saved:
        fix = f"{did_you_mean(name, saved)} 'cookbook remember' lists them."
        raise InputError(f"No date is saved as '{name}'.", fix)
    return name


def _checked_page(path: Path, k: int) -> Path:
    from cookbook.photos.search.result import MOST_HITS

    if k > MOST_HITS:
        raise InputError(f"A gallery may hold {MOST_HITS} photos.", "Lower -k.")
    if path.is_dir():
        raise InputError(f"{path} is a folder.", "Name a file for --html, such as hits.html.")
    if path.exists() and path.suffix.lower() not in (".html", ".htm") and path.stat().st_size:
        raise InputError(f"--html would overwrite {path}.", "Name a file that ends in .html.")
    return path


def _write_page(page: Path, result: "SearchResult") -> None:
    from cookbook.photos.search.page import answer_page
    from cookbook.photos.search.result import MOST_HITS

    if len(result.hits) > MOST_HITS:
        warn(f"A gallery holds {MOST_HITS} photos, so it has the first of them.")
    content = answer_page(result.title, replace(result, hits=result.hits[:MOST_HITS])).encode()
    if page.exists() and (not page.is_file() or page.is_relative_to("/dev")):  # such as stdout
        page.write_bytes(content)
    else:
        with atomic_file(page.resolve()) as stream:
            stream.write(content)
    announce(f"Wrote {page}")
