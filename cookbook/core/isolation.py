"""Calling a function in a process of its own, where a native crash costs only that process."""

import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from cookbook.core.errors import CheckError
from cookbook.core.quiet import Printed, add_to_log

Result = TypeVar("Result")


class CrashError(CheckError):
    def __init__(self, status: int, printed: Printed) -> None:
        how = signal.Signals(-status).name if status < 0 else f"status {status}"
        super().__init__(f"it died with {how}")
        self.printed = printed


def isolated(function: Callable[..., Result], *arguments: Any, log: Path | None = None) -> Result:
    """The function must be importable. What it raises is raised here."""
    with tempfile.TemporaryDirectory() as folder:
        call, answer = Path(folder, "call"), Path(folder, "answer")
        call.write_bytes(pickle.dumps((function, arguments)))
        command = [sys.executable, "-P", "-m", __name__, str(call), str(answer)]
        child = subprocess.run(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False
        )
        printed = Printed(child.stdout.decode(errors="replace"))
        if log:
            add_to_log(log, printed.text)
        if child.returncode or not answer.exists():
            raise CrashError(child.returncode, printed)
        result: Result
        result, error = pickle.loads(answer.read_bytes())
    if error:
        raise error
    return result


def _serve(call: Path, answer: Path) -> None:
    function, arguments = pickle.loads(call.read_bytes())
    outcome: tuple[object, Exception | None]
    try:
        outcome = (function(*arguments), None)
    except Exception as error:
        outcome = (None, error)
    answer.write_bytes(pickle.dumps(outcome))


if __name__ == "__main__":
    _serve(*map(Path, sys.argv[1:]))
