"""Finding notebooks, checking their parameters before any kernel starts, and their scripts."""

import ast
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from cookbook.core.cache import shipped
from cookbook.core.errors import InputError, did_you_mean
from cookbook.core.platforms import no_wheel
from cookbook.core.progress import warn
from cookbook.core.text import read_text

TAKE_AWAY = "take-away"  # the tag of the cells that need nothing of this package
_SCRIPT_HEAD = '''\
"""The take-away cells of {name}. They read the files in inputs/, and need no cookbook."""

import os

# Both libraries report home without these.
os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"'''
_LIMIT_MB = 256
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@dataclass(frozen=True)
class Notebook:
    path: Path
    defaults: dict[str, Any]
    small: dict[str, Any]  # the parameters of a quick run
    needs: tuple[str, ...] = ()  # modules that some platforms lack

    @classmethod
    def read(cls, path: Path) -> Self:
        text = read_text(path, _LIMIT_MB)
        try:
            document = json.loads(text)
            own = document["metadata"].get("cookbook", {})
            small, needs = own.get("small", {}), tuple(own.get("needs", ()))
            sources = [
                "".join(cell["source"])
                for cell in document["cells"]
                if "parameters" in cell["metadata"].get("tags", ())
            ]
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{path} is not a Jupyter notebook.", "Name an .ipynb.") from error
        return cls(path, _literals("\n".join(sources), path), small, needs)

    @property
    def name(self) -> str:
        return self.path.stem


def find_notebooks(references: Sequence[str]) -> list[Notebook]:
    """Find each by path, or a shipped one by `05_search`, `05` or `search`. None means all."""
    known = {path.stem: path for path in sorted(shipped("notebooks").glob("*.ipynb"))}
    aliases = {alias: known[name] for name in known for alias in (name, *name.split("_", 1))}
    paths = []
    for reference in references or known:
        path, name = Path(reference).expanduser(), reference.removesuffix(".ipynb")
        if not path.is_file() and name not in aliases:
            raise InputError(
                f"There is no notebook '{reference}'.",
                f"{did_you_mean(name, known)} Name a file, or one of: {', '.join(known)}.",
            )
        paths.append(path if path.is_file() else aliases[name])
    return [Notebook.read(path) for path in paths]


def runnable(notebooks: Sequence[Notebook]) -> list[Notebook]:
    """Leave out, and name, those whose converter cannot be installed here."""
    lacks = {each.name: " ".join(filter(None, map(no_wheel, each.needs))) for each in notebooks}
    if all(lacks.values()):
        fix = "Run it on Linux x86-64 with Python 3.11."
        raise InputError(f"{notebooks[0].name} cannot run here: {lacks[notebooks[0].name]}", fix)
    for name in filter(lacks.get, lacks):
        warn(f"{name} is left out: {lacks[name]}")
    return [notebook for notebook in notebooks if not lacks[notebook.name]]


def assign_parameters(
    notebooks: Sequence[Notebook], typed: Sequence[Sequence[str]], *, small: bool
) -> list[dict[str, Any]]:
    """Return each notebook's parameters. A `-p` pair goes to every notebook that declares it."""
    declared = sorted({name for notebook in notebooks for name in notebook.defaults})
    for name, _ in typed:
        if name not in declared:
            raise InputError(
                f"There is no parameter '{name}'.",
                f"{did_you_mean(name, declared)} The parameters are: "
                f"{', '.join(declared) or 'none'}.",
            )
    return [
        (notebook.small if small else {})
        | {
            name: _like_default(name, text, notebook.defaults[name])
            for name, text in typed
            if name in notebook.defaults
        }
        for notebook in notebooks
    ]


def _like_default(name: str, text: str, default: object) -> object:
    """Parse a value as its default's type, so that `00123456` can stay a string."""
    try:
        if default is None or isinstance(default, str):
            return text
        if isinstance(default, bool):
            return _BOOLEANS[text.lower()]
        if isinstance(default, int | float):
            return type(default)(text)
        value = ast.literal_eval(text)
        if isinstance(value, type(default)):
            return value
    except (KeyError, ValueError, SyntaxError):
        pass
    raise InputError(f"The parameter '{name}' takes a value like {default!r}, not '{text}'.")


def _literals(source: str, path: Path) -> dict[str, Any]:
    defaults = {}
    try:
        for statement in ast.parse(source).body:
            match statement:
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(
                    ast.Name(name), _, ast.expr() as value
                ):
                    defaults[name] = ast.literal_eval(value)
    except (SyntaxError, ValueError) as error:
        cause = f"The parameters cell of {path} may only assign plain literals."
        raise InputError(cause, "Write each as in: top_k = 5") from error
    return defaults


def take_away_script(name: str, cells: Sequence[Any], parameters: dict[str, Any]) -> str | None:
    """Return a notebook's take-away cells as a program, with the parameters that they use."""
    sources = [cell.source for cell in cells if TAKE_AWAY in cell.metadata.get("tags", ())]
    if not sources:
        return None
    nodes = ast.walk(ast.parse("\n".join(sources)))
    used = {node.id for node in nodes if isinstance(node, ast.Name)}
    values = "\n".join(f"{key} = {value!r}" for key, value in parameters.items() if key in used)
    head = _SCRIPT_HEAD.format(name=re.sub(r"\W", "_", name))
    return "\n\n# %%\n".join([head, values, *sources]) + "\n"


def recorded_path(out: Path, notebook: str) -> Path:
    return out / f"{notebook}.json"
