"""The files and folders that a user keeps out of a library."""

import json
import os
import re
from collections.abc import Iterable, Sequence
from fnmatch import translate
from pathlib import Path
from typing import Self

from cookbook.core.errors import InputError, did_you_mean
from cookbook.photos.library.database import Database

_SETTING = "exclusions"


class Exclusions:
    """A pattern that starts with / is a whole path. Any other is the end of one, below a root."""

    def __init__(self, patterns: Iterable[str] = ()) -> None:
        self.patterns = sorted(set(patterns))
        self._parts = [
            # Also letter for letter, as in a folder called "Jo's [2024]".
            [re.compile(f"{re.escape(part)}\\Z|{translate(part)}", re.I) for part in p.split("/")]
            for p in self.patterns
        ]

    @classmethod
    def stored_in(cls, database: Database) -> Self:
        return cls(json.loads(database.setting(_SETTING) or "[]"))

    def store_in(self, database: Database) -> None:
        database.put_setting(_SETTING, json.dumps(self.patterns))

    def changed(self, exclude: Sequence[str], include: Sequence[str]) -> Self:
        patterns = set(self.patterns)
        for pattern in map(_tidy, include):
            if pattern not in patterns:
                raise InputError(
                    f"'{pattern}' is not excluded.",
                    f"{did_you_mean(pattern, patterns)} --include lifts an earlier --exclude, and "
                    "'cookbook status' lists those.",
                )
            patterns.remove(pattern)
        return type(self)(patterns | set(map(_tidy, exclude)))

    def matches(self, path: str) -> bool:
        """Return whether a pattern names this very file or folder."""
        names = path.split("/")
        return any(
            len(parts) <= len(names) and all(map(re.Pattern.match, parts[::-1], names[::-1]))
            for parts in self._parts
        )

    def covers(self, path: str, root: str) -> bool:
        """Return whether a walk from `root` would skip this file, or a folder above it."""
        while len(path) > len(root):
            if self.matches(path):
                return True
            path = path.rpartition("/")[0]
        return False

    def holds(self, root: Path) -> bool:
        """Return whether a whole path among the patterns covers this folder."""
        whole = Exclusions(pattern for pattern in self.patterns if pattern.startswith("/"))
        return whole.covers(str(root), "")

    def check_root(self, root: Path) -> None:
        for pattern in self.patterns:
            if pattern.startswith("/") and Exclusions([pattern]).covers(str(root), ""):
                raise InputError(f"{root} is excluded.", f"Lift that with: --include '{pattern}'")


def _tidy(pattern: str) -> str:
    name = pattern.rstrip("/")
    if not name.strip():
        raise InputError("An empty pattern excludes nothing.", "Try: --exclude Screenshots")
    if name.startswith(("/", "~/", "./", "../")):
        return os.path.realpath(Path(name).expanduser())  # as roots are stored
    return name.removeprefix("**/").removesuffix("/**")
