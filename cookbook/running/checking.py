"""Whether a notebook's new snapshot agrees with its committed one."""

from fnmatch import fnmatchcase
from pathlib import Path

from cookbook.core.diff import Result, diff_snapshots
from cookbook.core.network_snapshot import AnySnapshot
from cookbook.running.notebooks import Notebook

_DEFAULT_SHARE = 0.01


def committed_folder(notebook: Notebook) -> Path:
    """`snapshots/results` of the notebook's project."""
    folder = notebook.path.absolute().parent
    return (folder.parent if folder.name == "notebooks" else folder) / "snapshots" / "results"


def committed_path(notebook: Notebook, folder: Path | None, *, small: bool) -> Path:
    name = f"{notebook.name}{'.small' if small and notebook.small else ''}.json"
    return (folder or committed_folder(notebook)) / name


def disagreements(committed: AnySnapshot, found: AnySnapshot) -> list[str]:
    """The committed tolerances apply, so that a change cannot excuse itself."""
    diff = diff_snapshots(committed, found)
    problems = [
        f"{name} is {new}, not {old}" for name, (old, new) in diff.identities.items() if old != new
    ]
    problems += [
        f"{change.key} is {change.new}, not {change.old}: {change.why}"
        for change in diff.changes
        if change.effects != ("none",) or change.key.startswith(("data.", "seeds."))
    ]
    judged = (_judge(result, committed) for result in diff.results if not result.is_timing)
    return problems + list(filter(None, judged))


def _judge(result: Result, committed: AnySnapshot) -> str | None:
    patterns = [pattern for pattern in committed.tolerances if fnmatchcase(result.key, pattern)]
    if patterns:
        tolerance = committed.tolerances[max(patterns, key=len)]
    else:  # counts must be equal
        tolerance = _DEFAULT_SHARE * abs(result.old) if isinstance(result.old, float) else 0
    if tolerance is None:
        return None
    key = f"results.{result.key}"
    if result.old is None or result.new is None:
        return f"{key} is {'new' if result.old is None else 'gone'}"
    if result.change is None:
        return f"{key} is {result.new}, not {result.old}"
    if abs(result.change) > tolerance:
        return f"{key} is {result.new}, and may lie {tolerance:.3g} from {result.old}"
    return None
