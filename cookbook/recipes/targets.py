"""From what a user asks of an export to the settings that are tried."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from cookbook.core.digests import short_digest
from cookbook.core.errors import CheckError, InputError
from cookbook.core.graph_files import TARGETS
from cookbook.core.locations import cache_folder
from cookbook.core.section import first_problem
from cookbook.core.tower import DEFAULT_OPSET, Tower

# The older exporter writes other operators, which MNN and pnnx often take where the newer fail.
_OLDER_OPSET = 17

Result = TypeVar("Result")


@dataclass(frozen=True)
class Target:
    to: str
    precision: str = "float32"
    backend: str = "cpu"
    opset: int | None = None
    via_onnx: bool = False
    rewrites: tuple[str, ...] = ()
    dynamic: bool = False

    def attempts(self) -> list[Tower]:
        """The first that agrees with torch is kept. An opset that was asked for stays."""
        through_onnx = self.to in ("onnx", "mnn") or self.via_onnx or self.rewrites
        if self.opset or not through_onnx:
            opsets = [self.opset]
        else:
            opsets = [DEFAULT_OPSET, *([] if self.to == "onnx" else [_OLDER_OPSET])]
        if self.to == "tflite" and opsets[0]:
            raise InputError(
                "TFLite is not made from ONNX. Leave out --via, --opset and --rewrite."
            )
        fields = {
            "runtime": TARGETS[self.to],
            "backend": self.backend,
            "precision": self.precision,
            "rewrites": self.rewrites,
            "dynamic": self.dynamic or None,
        }
        try:
            return [Tower.model_validate(fields | {"opset": opset}) for opset in opsets]
        except ValidationError as error:
            said = first_problem(error)
            raise InputError(f"This cannot be exported: {said}. Change that flag.") from error


def first_that_works(export: Callable[[Tower], Result], attempts: Sequence[Tower]) -> Result:
    """If none does, the first one's failure is the one that is raised."""
    failures = []
    for settings in attempts:
        try:
            return export(settings)
        except CheckError as error:
            failures.append(error)
    raise failures[0]


def fresh_log(key: object) -> Path:
    log = cache_folder() / "logs" / f"{short_digest(key)}.log"
    log.parent.mkdir(parents=True, exist_ok=True)
    log.write_text("")
    return log
