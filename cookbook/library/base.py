"""What the parts of `Library` share: the folder, and one view of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cookbook.core.errors import CookbookError, DamagedError
from cookbook.photos.library.folder import OpenLibrary, reading_library


class LibraryBase:
    folder: Path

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
