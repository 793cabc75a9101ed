"""What an export is asked for, the settings that it tries, and what it reports."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from cookbook.backends import RUNTIMES, export_targets
from cookbook.backends.agreement import Agreement
from cookbook.backends.config import DEFAULT_OPSET, RuntimeConfig
from cookbook.bundle.bundle import Bundle
from cookbook.core.display import Report
from cookbook.core.errors import CheckError, InputError, check_choice
from cookbook.core.progress import announce
from cookbook.core.schema import first_problem

# The older exporter writes other operators, which MNN and pnnx often take where the newer fail.
_OLDER_OPSET = 17

Result = TypeVar("Result")


@dataclass(frozen=True)
class Target:
    to: str
    precision: str = "float32"
    backend: str = "cpu"
    opset: int | None = None
    via_onnx: bool | None = None  # None tries each way that the runtime has
    rewrites: tuple[str, ...] = ()
    dynamic: bool = False

    def attempts(self) -> list[RuntimeConfig]:
        """Return the settings to try in turn. An opset or a way that was asked for stays."""
        check_choice("target", self.to, export_targets())
        runtime = RUNTIMES[name := export_targets()[self.to]]
        through_onnx = runtime.via[0] == "onnx" or self.via_onnx or self.rewrites
        opsets: list[int | None]
        if self.opset or not through_onnx:
            opsets = [self.opset]
        else:
            # The older exporter frees only the batch.
            opsets = [DEFAULT_OPSET] if self.dynamic else [DEFAULT_OPSET, _OLDER_OPSET]
        if opsets == [None] and self.via_onnx is None and "onnx" in runtime.via:
            opsets += [DEFAULT_OPSET, _OLDER_OPSET]
        if opsets[0] and "onnx" not in runtime.via:
            raise InputError(f"{name} is not made from ONNX.", "Drop --via, --opset and --rewrite.")
        fields = {"runtime": name, "backend": self.backend, "precision": self.precision}
        extras = {"rewrites": self.rewrites, "dynamic": self.dynamic or None}
        try:
            return [RuntimeConfig.model_validate({**fields, **extras, "opset": n}) for n in opsets]
        except ValidationError as error:
            cause = f"Unsupported export: {first_problem(error)}."
            raise InputError(cause, "Change that option.") from error


def first_that_works(
    export: Callable[[RuntimeConfig], Result], attempts: Sequence[RuntimeConfig]
) -> Result:
    """Return the first export that passes its check, or else raise the first one's failure."""
    failures: list[CheckError] = []
    for settings in attempts:
        if failures:
            announce(f"That way failed. Trying ONNX at opset {settings.opset}.")
        try:
            return export(settings)
        except CheckError as error:
            failures.append(error)
    raise failures[0]


@dataclass(frozen=True)
class ExportReport(Report):
    """How closely an export agreed with torch, or with the file that it was made from.

    Attributes:
        agreement: An `Agreement`. None for photo search, whose towers are checked one by one.
        samples: The number of inputs that it was checked on.
        log: The file with the converter's output.
    """

    bundle: Bundle
    agreement: Agreement | None = None
    samples: int | None = None
    log: Path | None = None
    reference: str = "torch"

    def as_json(self) -> dict[str, Any]:
        snapshot = self.bundle.snapshot
        settings = snapshot.settings(next(iter(snapshot.graph_specs())))
        report = {**self.bundle.as_json(), "runtime": settings.runtime}
        if self.agreement:
            report |= {"size_mb": round(self.bundle.size_mb(), 2), "opset": settings.opset}
            report |= {"samples": self.samples, **self.agreement.as_json(), "log": str(self.log)}
        return report

    def _repr_html_(self) -> str:
        checked = f" on {self.samples} inputs: {self.agreement}" if self.agreement else ""
        return f"<p>It agrees with {self.reference}{checked}.</p>"
