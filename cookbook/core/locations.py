"""Where things live: the cache, the default library, and the files that ship with the package."""

import os
from pathlib import Path

import platformdirs

from cookbook.core.errors import did_you_mean

_APP = "edge-cookbook"


def cache_folder() -> Path:
    chosen = os.environ.get("COOKBOOK_CACHE")
    return Path(chosen).expanduser().absolute() if chosen else platformdirs.user_cache_path(_APP)


def default_library() -> Path:
    chosen = os.environ.get("COOKBOOK_LIBRARY")
    return Path(chosen).expanduser() if chosen else platformdirs.user_data_path(_APP) / "library"


def shipped(folder: str) -> Path:
    """A top-level folder, such as `notebooks`: inside an installed package, or in a checkout."""
    package = Path(__file__).resolve().parents[1]
    installed = package / "shipped" / folder
    return installed if installed.is_dir() else package.parent / folder


def similar_path(path: Path) -> str:
    """A sentence that suggests what a mistyped path meant, or nothing."""
    while not path.parent.exists() and path.parent != path:
        path = path.parent
    try:
        return did_you_mean(path.name, (sibling.name for sibling in path.parent.iterdir()))
    except OSError:
        return ""
