"""The project's own files agree with each other."""

import re

import pytest

from cookbook.cli import _VERBS

from helpers import COOKBOOK, ROOT, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_conda_and_pip_pin_the_same_versions():
    pip = dict(re.findall(r"^([\w-]+)==(\S+)", (ROOT / "constraints.txt").read_text(), re.M))
    conda = dict(re.findall(r"^  - ([\w-]+)=(\S+)", (ROOT / "environment.yml").read_text(), re.M))
    del conda["python"], conda["pip"]
    conda["torch"] = conda.pop("pytorch-cpu")
    assert {name: pip[name.replace("_", "-")] for name in conda} == conda


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text()):
        text = (page.parent / target).read_text()
        headings = [
            re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
            for title in re.findall(r"^#+ (.+)", text, re.M)
        ]
        assert not anchor or anchor in headings


def test_the_python_example_runs():
    (example,) = re.findall(r"```python\n(.+?)```", (ROOT / "docs/python.md").read_text(), re.S)
    run([COOKBOOK[0], "-c", example])


@pytest.mark.parametrize("verb", _VERBS)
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
    make = ["make", "--no-print-directory", "--old-file=env", "demo", f"BIN={tmp_path}"]
    words = run([*make, f"PHOTOS={photos}", f"QUERY={query}"], cwd=ROOT).stdout.splitlines()
    assert words[-6:] == ["-p", "photos", photos, "-p", "query", query]
    assert run(make, cwd=ROOT).stdout.splitlines() == words[:-6]
