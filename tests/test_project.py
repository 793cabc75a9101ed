"""The project's own files agree with each other."""

import inspect
import json
import re
import sys
import tomllib
from importlib import import_module

import pytest
from packaging.requirements import Requirement

from cookbook.cli import _verbs
from cookbook.lab.notebooks import find_notebooks
from tools import api_reference
from tools.api_reference import documented

from helpers import COOKBOOK, ROOT, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_conda_and_pip_pin_the_same_versions():
    pins = map(Requirement, (ROOT / "constraints.txt").read_text().splitlines())
    with_conda = {"python_version": "3.11", "python_full_version": "3.11.0"}
    pip = {
        p.name: str(p.specifier)[2:] for p in pins if not p.marker or p.marker.evaluate(with_conda)
    }
    conda = dict(re.findall(r"^  - ([\w-]+)=(\S+)", (ROOT / "environment.yml").read_text(), re.M))
    del conda["python"], conda["pip"]
    conda["torch"] = conda.pop("pytorch-cpu")
    assert {name: pip[name.replace("_", "-")] for name in conda} == conda


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text()):
        text = (page.parent / target).read_text(errors="replace")
        headings = [
            re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
            for title in re.findall(r"^#+ (.+)", text, re.M)
        ]
        assert not anchor or anchor in headings


@pytest.mark.parametrize("verb", _verbs())
def test_the_manual_has_every_flag(verb):
    def flags(text):
        return set(re.findall(r"(?<![\w-])--?[a-z]+", text)) - {"-h", "--help", "--json"}

    usages = re.findall(rf"^    cookbook {verb}\b.*", (ROOT / "docs/commands.md").read_text(), re.M)
    assert flags(" ".join(usages)) == flags(run([*COOKBOOK, verb, "--help"]).stdout)


def test_make_demo_passes_its_arguments_as_typed(tmp_path):
    echo = tmp_path / "cookbook"
    echo.write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    echo.chmod(0o755)
    photos, query = "Jo's [2024]/100%", 'a "$5" sign; `ls` #1 $(x)'
    make = ["make", "--no-print-directory", "--old-file=.venv/.ready-for-demo", "demo"]
    make.append(f"BIN={tmp_path}")
    words = run([*make, f"PHOTOS={photos}", f"QUERY={query}"], cwd=ROOT).stdout.splitlines()
    assert words[-6:] == ["-p", "photos", photos, "-p", "query", query]
    assert run(make, cwd=ROOT).stdout.splitlines() == words[:-6]


def test_make_demo_installs_only_what_the_quickstart_needs():
    make = ["make", "--no-print-directory", "--always-make", "--dry-run", "demo"]
    assert re.findall(r"setup-env.sh (\w+)", run(make, cwd=ROOT).stdout) == ["quickstart"]


def test_torch_imports_after_a_wheel_that_needs_libstdcxx():
    run([sys.executable, "-c", "import onnxruntime, torch"], env={"ORT_DISABLE_TELEMETRY": "1"})


def test_the_readme_lists_every_chapter_and_page():
    readme = (ROOT / "README.md").read_text()
    for notebook in (ROOT / "notebooks").glob("*.ipynb"):
        question = json.loads(notebook.read_bytes())["cells"][0]["source"][0].strip("# \n")
        assert f"(notebooks/{notebook.name}) | {question} |" in readme
    assert all(f"](docs/{page.name}) |" in readme for page in PAGES[1:])


def test_the_manual_has_every_parameter():
    rows = re.findall(r"^\| (`.+?) \|", (ROOT / "docs/notebooks.md").read_text(), re.M)
    declared = {name for notebook in find_notebooks([]) for name in notebook.defaults}
    assert set(re.findall(r"`(\w+)`", " ".join(rows))) == declared - {"out"}


def test_the_api_reference_is_current_and_has_every_public_module():
    assert api_reference.PAGE.read_text() == api_reference.reference()
    assert api_reference.LAB_PAGE.read_text() == api_reference.lab_reference()
    files = (file for file in (ROOT / "cookbook").rglob("*.py") if "__all__" in file.read_text())
    modules = (".".join(file.relative_to(ROOT).with_suffix("").parts) for file in files)
    assert {name.removesuffix(".__init__") for name in modules} == set(api_reference.DOCUMENTED)


def test_each_name_of_the_lab_serves_a_chapter():
    sources = "".join(path.read_text() for path in (ROOT / "notebooks").glob("*.ipynb"))
    assert set(re.findall(r"\blab\.(\w+)", sources)) == set(import_module("cookbook.lab").__all__)


def test_the_released_names_stay_public():
    released = {
        "cookbook": {"__version__"},
        "cookbook.cli": {"main"},
        "cookbook.core.errors": {"CheckError", "InputError"},
        "cookbook.micro": {"hard_swish"},
        "cookbook.vectors": {"Gallery"},
        "cookbook.vectors.distances": {"distance", "distances", "nearest"},
    }
    assert all(names <= set(import_module(name).__all__) for name, names in released.items())


def test_docstrings_name_the_arguments_and_attributes_that_exist():
    for name, item in api_reference.callables():
        arguments = [p.arg_name for p in documented(item).params if p.args[0] == "param"]
        assert arguments == [p for p in inspect.signature(item).parameters if p != "self"], name
    for result in api_reference.result_classes():
        fields = getattr(result, "__dataclass_fields__", {})
        assert {p.arg_name for p in documented(result).params} <= {*dir(result), *fields}, result


def test_the_architecture_has_each_folder_in_the_order_of_its_imports():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    layers = settings["tool"]["importlinter"]["contracts"][0]["layers"]
    page = (ROOT / "docs/architecture.md").read_text()
    assert re.findall(r"^\| `([a-z]+)` \|", page, re.M) == layers[::-1]


def test_pre_commit_runs_what_make_lint_does():
    config = ROOT / ".pre-commit-config.yaml"
    run([sys.executable, "-m", "pre_commit", "validate-config", config])
    hooks = re.findall(r"entry: \.venv/bin/(.+?)(?: --|$)", config.read_text(), re.M)
    recipe = run(["make", "--dry-run", "--old-file=env", "lint"], cwd=ROOT).stdout
    assert sorted(hooks) == sorted(re.findall(r"^\.venv/bin/(.+?)(?: --| \.|$)", recipe, re.M))
