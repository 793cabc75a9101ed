"""Write docs/api.md and docs/lab.md from the docstrings of the public names."""

import inspect
import textwrap
from collections.abc import Iterator
from importlib import import_module
from pkgutil import resolve_name
from typing import Any

from docstring_parser import Docstring, DocstringStyle, parse

import cookbook
from tools import ROOT

PAGE = ROOT / "docs" / "api.md"
LAB_PAGE = ROOT / "docs" / "lab.md"

# Each has its public names in `__all__`.
MODULES = (
    "cookbook",
    "cookbook.vectors",
    "cookbook.vectors.distances",
    "cookbook.micro",
    "cookbook.cli",
    "cookbook.core.errors",
)
DOCUMENTED = (*MODULES, "cookbook.lab")
# Callers receive these and never import them, so they may move.
RESULTS = {
    "bundle.predictions": ("Prediction", "Detection"),
    "bundle.faces": ("Face",),
    "toolchain.targets": ("ExportReport",),
    "toolchain.quantization.quantize": ("QuantizationReport",),
    "toolchain.distillation.distill": ("Distillation",),
    "toolchain.evaluation.compare": ("Comparison",),
    "backends.agreement": ("Agreement",),
    "toolchain.evaluation.audit": ("Audit",),
    "toolchain.evaluation.recall": ("Evaluation",),
    "toolchain.evaluation.accuracy": ("Accuracy",),
    "bench.benchmark": ("Benchmarks",),
    "bundle.diff": ("Diff", "Change"),
    "toolchain.evaluation.drift": ("DriftReport",),
    "photos.library.recording": ("IndexCounts",),
    "photos.search.result": ("SearchResult",),
    "photos.search.hits": ("Hit",),
    "photos.search.parsing.query": ("Part",),
    "photos.browsing": ("Timeline", "PhotoInfo", "Activity"),
    "photos.faces.people": ("People", "Person", "Appearance"),
    "photos.library.duplicates": ("Duplicates",),
    "photos.library.reports": ("Status", "PruneReport", "SavedDays"),
}

_HEAD = """\
# API reference

<!-- Made from the docstrings by `python -m tools.api_reference`. -->

What this page lists is public, and keeps working in later releases. Every other name, attribute and
method is internal, but for [the notebooks' helpers](lab.md). [Python API](python.md) is the guide.
The package ships its types."""

_RESULTS_HEAD = """\
## Results

The functions above return these, and there is no need to import them. Read them by attribute.
What a function returns prints as its command does, shows as a table or pictures in Jupyter, and
gives its command's JSON from `as_json()`."""

_LAB_HEAD = """\
# Helpers for notebooks

<!-- Made from the docstrings by `python -m tools.api_reference`. -->

`from cookbook import lab` gives what the [chapters](notebooks.md) need besides the [API](api.md),
and they are its examples. What this page lists keeps working in later releases. The modules under
`cookbook.lab` are internal. A helper needs the [extras](install.md#as-a-package) of its chapter."""

_WIDTH = 76  # what a code block of the book holds, after the indent


def reference() -> str:
    """Return the whole page."""
    blocks = [_HEAD]
    for name in MODULES:
        blocks += [f"## `{name}`", *_module(name)]
    blocks.append(_RESULTS_HEAD)
    for result in result_classes():
        blocks += [f"### `{result.__name__}`", *_docstring(result)]
    return "\n\n".join(blocks) + "\n"


def lab_reference() -> str:
    """Return the page of `cookbook.lab`. A method is public if it has a docstring."""
    blocks, lab = [_LAB_HEAD], import_module("cookbook.lab")
    for title, modules in lab.TOPICS.items():
        blocks.append(f"## {title}")
        for name in (name for names in modules.values() for name in names):
            item = getattr(lab, name)
            members = vars(item).items() if inspect.isclass(item) else ()
            methods = {f"{name}.{k}": m for k, m in members if k[0] != "_" and m.__doc__}
            blocks.append(f"### `{name}`")
            for called, each in {name: item, **methods}.items():
                blocks += [f"```py\n{_signature(called, each)}\n```", *_docstring(each)]
    return "\n\n".join(blocks) + "\n"


def result_classes() -> list[type]:
    return [resolve_name(f"cookbook.{at}:{name}") for at in RESULTS for name in RESULTS[at]]


def callables() -> Iterator[tuple[str, Any]]:
    """Yield each public function, class and method that has an example, with its name."""
    for module in map(import_module, MODULES):
        for name in (name for name in module.__all__ if name != "__version__"):
            if documented(item := getattr(module, name)).examples:
                yield name, item
            yield from _methods(name, item)


def documented(item: Any) -> Docstring:
    return parse(inspect.cleandoc(item.__doc__), DocstringStyle.GOOGLE)


def _module(module_name: str) -> Iterator[str]:
    module = import_module(module_name)
    for name in module.__all__:
        item = getattr(module, name)
        if name == "__version__":
            yield from (f"### `{name}`", "The release, as text.")
        elif module is not cookbook and getattr(cookbook, name, None) is item:
            yield f"`{name}` is the same as `cookbook.{name}`."
        else:
            yield from _entry(name, item, "###")


def _entry(name: str, item: Any, level: str) -> Iterator[str]:
    yield f"{level} `{name}`"
    # A class is only called by users if its docstring shows how.
    if documented(item).examples:
        yield f"```py\n{_signature(name, item)}\n```"
    yield from _docstring(item)
    for method_name, method in _methods(name, item):
        yield from _entry(method_name, method, level + "#")


def _methods(name: str, item: Any) -> Iterator[tuple[str, Any]]:
    owners = item.__mro__ if inspect.isclass(item) else ()
    ours = (owner for owner in owners if owner.__module__.startswith("cookbook"))
    for method_name, method in (pair for owner in ours for pair in vars(owner).items()):
        if inspect.isfunction(method) and method.__doc__ and documented(method).examples:
            yield f"{name}.{method_name}", method


def _signature(name: str, item: Any) -> str:
    """Format a call's parameters without their annotations."""
    parameters = inspect.signature(item).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    inside = str(inspect.Signature(bare))[1:-1].replace("'", '"')
    if len(line := f"{name}({inside})") <= _WIDTH:
        return line
    lines = textwrap.wrap(f"{inside},", _WIDTH, break_on_hyphens=False)
    return "\n".join([f"{name}(", *(f"    {line}" for line in lines), ")"])


def _docstring(item: Any) -> Iterator[str]:
    doc = documented(item)
    yield from filter(None, (doc.short_description, doc.long_description))
    for example in doc.examples:
        yield f"```python\n{example.description}\n```"
    for kind, title in (("param", "Argument"), ("attribute", "Attribute")):
        if rows := [each for each in doc.params if each.args[0] == kind]:
            cells = (f"| `{row.arg_name}` | {_one_line(row.description)} |" for row in rows)
            yield "\n".join([f"| {title} | Meaning |", "| --- | --- |", *cells])
    if doc.returns:
        yield f"**Returns:** {_one_line(doc.returns.description)}"
    for error in doc.raises:
        yield f"**Raises `{error.type_name}`:** {_one_line(error.description)}"


def _one_line(text: str | None) -> str:
    return " ".join((text or "").split())


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8")
    LAB_PAGE.write_text(lab_reference(), "utf-8")
