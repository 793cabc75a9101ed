"""The methods of `Library` that a viewer needs besides search."""

from typing import TYPE_CHECKING

from cookbook.core.errors import InputError, check_at_least, reporting_os_errors
from cookbook.library.base import LibraryBase

if TYPE_CHECKING:
    from cookbook.photos.browsing import Activity, PhotoInfo, Timeline

_LONGEST_SIDE = 4096


class Browsing(LibraryBase):
    @reporting_os_errors()
    def timeline(self, count: int = 100, *, after: str | None = None) -> "Timeline":
        """List photos by their dates, the newest first.

        Args:
            count: How many, at most.
            after: The `next` of the page before.

        Returns:
            A `Timeline`.

        Example:
            newest = library.timeline(50).photos[0]
        """
        from cookbook.photos.browsing import timeline

        check_at_least(1, count=count)
        with self._view() as library:
            return timeline(library, count, after)

    @reporting_os_errors()
    def photo(self, id: str) -> "PhotoInfo":
        """Describe one photo. It is refused unless its file is on disk just as it was indexed.

        Args:
            id: Of a `Hit` or a `PhotoInfo`.

        Returns:
            Its `PhotoInfo`.

        Example:
            library.photo(newest.id).place
        """
        from cookbook.photos.browsing import photo_info

        with self._view() as library:
            return photo_info(library, str(id))

    @reporting_os_errors()
    def thumbnail(self, id: str, side: int = 360, *, second: float | None = None) -> bytes:
        """Return a photo of any format as a JPEG: upright, in sRGB, and without its tags.

        Those of up to 512 pixels are kept in the library, in a cache of 256 MB.

        Args:
            id: As for `photo`.
            side: The longer one, up to 4,096 pixels. A smaller photo keeps its size.
            second: Of a video, the sampled frame nearest to this.

        Returns:
            The file's bytes.

        Example:
            jpeg = library.thumbnail(newest.id, 1600)
        """
        from cookbook.photos.thumbnails import thumbnail

        check_at_least(0, second=second)
        if type(side) is not int or not 1 <= side <= _LONGEST_SIDE:
            raise InputError(f"side is {side!r}.", f"Give 1 to {_LONGEST_SIDE} pixels.")
        return thumbnail(self.folder, self.photo(id), side, second)

    @reporting_os_errors()
    def activity(self) -> "Activity":
        """Say whether the library has changed, or is changing. It is quick enough to ask often.

        Returns:
            Its `Activity`.

        Example:
            library.activity().indexing
        """
        from cookbook.photos.browsing import activity

        with self._view() as library:
            return activity(library)
