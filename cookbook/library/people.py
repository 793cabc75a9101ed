"""The methods of `Library` for the people in its photos."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from cookbook.core.errors import InputError, check_at_least, reporting_os_errors
from cookbook.core.files import PathLike, to_path
from cookbook.core.progress import warn
from cookbook.core.text import counted
from cookbook.inputs.capture import INT64
from cookbook.library.base import LibraryBase
from cookbook.photos.faces.store import FaceStore, delete_faces, has_faces, opened_faces
from cookbook.photos.library.folder import reading_library, writing_library

if TYPE_CHECKING:
    from cookbook.bundle.face_settings import Matching
    from cookbook.photos.faces.people import People
    from cookbook.photos.faces.scanning import FaceStage
    from cookbook.resolve import BundleRef

_DEFAULT_BUNDLE = "faces"


class PeopleMethods(LibraryBase):
    @reporting_os_errors()
    def people(
        self,
        *ids: int,
        hidden: bool = False,
        faces: int | None = None,
        html: PathLike | None = None,
    ) -> "People":
        """List the groups of the faces that `index(faces=True)` found.

        Args:
            ids: Only these people. By default all.
            hidden: Also those who were hidden.
            faces: How many of each person's faces to list, at most. By default all.
            html: A file for a sheet of their faces.

        Returns:
            The `People`.

        Example:
            largest = library.people().people[0]
        """
        from cookbook.photos.faces.people import list_people
        from cookbook.photos.faces.upkeep import unscanned
        from cookbook.photos.pages import check_page, write_page

        check_at_least(1, faces=faces)
        page = check_page(to_path(html)) if html else None
        with self._view() as library, opened_faces(self.folder) as store:
            found = list_people(library.store, store, hidden=hidden, most=faces, only=ids)
            is_done = str(store.setting("scanned")).endswith(library.active().revision)
            version = str(store.setting("version"))
            if not (ids or faces or is_done) and (left := unscanned(library.store, store, version)):
                warn(
                    f"'cookbook index' has yet to look for faces in {counted(len(left), 'photo')}."
                )
        if page:
            write_page(page, "People", found._repr_html_())
        return found

    @reporting_os_errors()
    def name_person(self, id: int, name: str) -> "People":
        """Name a person, so that a sentence finds them.

        Like each of these decisions, it keeps their present faces together through any regrouping.

        Args:
            id: Theirs.
            name: An empty one takes the name away.

        Returns:
            The `People` with that one person.

        Example:
            library.name_person(largest.id, "Ada")
        """
        from cookbook.photos.faces.decisions import name_person

        with self._deciding() as store:
            name_person(store, id, name)
        return self.people(id, hidden=True)

    @reporting_os_errors()
    def merge_people(self, *ids: int) -> "People":
        """Make one person of several.

        Args:
            ids: Two or more. The first stays, with the first name that any of them was given.

        Returns:
            The `People` with that one person.

        Example:
            library.merge_people(1, 2)
        """
        from cookbook.photos.faces.decisions import merge_people

        with self._deciding() as store:
            merge_people(store, ids)
        return self.people(ids[0], hidden=True)

    @reporting_os_errors()
    def split_person(self, id: int, *photos: PathLike) -> "People":
        """Move some of a person's faces to a new person. The two never merge by themselves.

        Args:
            id: Theirs.
            photos: Those that show somebody else. With none, the faces are parted in two by looks.

        Returns:
            The `People` with both.

        Example:
            library.split_person(1)
        """
        from cookbook.photos.faces.decisions import split_person

        with self._view() as library, self._deciding() as store:
            paths = [to_path(photo) for photo in photos]
            new = split_person(store, library.store, id, paths, self._matching(store))
        return self.people(id, new, hidden=True)

    @reporting_os_errors()
    def hide_people(self, *ids: int, hidden: bool = True) -> "People":
        """Leave people out of the list, and recognise them in no search. Their photos stay.

        Args:
            ids: Theirs.
            hidden: False shows them again.

        Returns:
            The `People` with those.

        Example:
            library.hide_people(3)
        """
        from cookbook.photos.faces.decisions import hide_person

        with self._deciding() as store:
            for person in ids:
                hide_person(store, person, hidden=hidden)
        return self.people(*ids, hidden=True)

    @reporting_os_errors()
    def regroup_people(self) -> "People":
        """Group all faces anew, but for those that you have decided on.

        Returns:
            The `People`.

        Example:
            library.regroup_people()
        """
        from cookbook.photos.faces.regrouping import regroup

        with self._deciding() as store:
            store.verify()
            regroup(store, self._matching(store), whole=True)
        return self.people()

    @reporting_os_errors()
    def portrait(self, id: int) -> bytes:
        """Return a small picture of one face.

        Args:
            id: An `Appearance`'s.

        Returns:
            A JPEG file's bytes.

        Example:
            jpeg = library.portrait(largest.faces[0].id)
        """
        from cookbook.photos.faces.people import portrait_of

        with opened_faces(self.folder) as store:
            if type(id) is int and 0 < id <= INT64 and (jpeg := portrait_of(store, id)):
                return jpeg
        raise InputError(f"There is no face {id!r}.", "List the people again.")

    @reporting_os_errors()
    def forget_faces(self) -> bool:
        """Delete every face, vector and name that was given, and stop looking for faces.

        Returns:
            Whether there were any.

        Example:
            library.forget_faces()
        """
        with writing_library(self.folder):
            return delete_faces(self.folder)

    def _face_stage(self, is_asked: bool, bundle: "BundleRef | None") -> "FaceStage | None":
        is_on = has_faces(self.folder)
        if not (is_asked or bundle or is_on):
            return None
        from cookbook.bundle.snapshot import for_faces
        from cookbook.photos.faces.scanning import FaceStage
        from cookbook.photos.faces.upkeep import matching_of
        from cookbook.resolve import find_snapshot, load

        if not isinstance(is_asked, bool):
            raise InputError("faces is True or False.", "Name a bundle with faces_bundle.")
        if not (reference := bundle or (None if is_on else _DEFAULT_BUNDLE)):
            return FaceStage(None)
        for_faces(find_snapshot(reference), reference)
        matching_of(chosen := load(reference))
        return FaceStage(chosen)

    def _matching(self, store: FaceStore) -> "Matching":
        from cookbook.photos.faces.upkeep import matching_of, own_bundle

        return matching_of(own_bundle(self.folder, store.setting("bundle_id")))

    @contextmanager
    def _deciding(self) -> Iterator[FaceStore]:
        with (
            reading_library(self.folder),  # refuses a newer format
            opened_faces(self.folder, write=True) as store,
            store.transaction(write=True),
        ):
            yield store
