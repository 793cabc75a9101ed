"""Set-up on the platforms that the manual names, and the oldest packages that we allow."""

import os
import re
import sys
import tomllib
from pathlib import Path

import pytest

import cookbook
from cookbook.core import platforms
from cookbook.core.errors import needs_extra

from helpers import ROOT, run

UV = [sys.executable, "-m", "uv"]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
PURE_SOURCES = ("antlr4-python3-runtime", "coremltools")  # they install without a compiler


@pytest.mark.slow
@pytest.mark.parametrize("python", ["3.11", "3.12", "3.13", "3.14"])
@pytest.mark.parametrize(
    "system", ["x86_64-manylinux_2_36", "aarch64-manylinux_2_36", "aarch64-apple-darwin"]
)
def test_everything_resolves_to_wheels(system, python):
    command = [*UV, "pip", "compile", "pyproject.toml", "--extra", "dev", "--system-certs"]
    command += ["--constraint", "constraints.txt", "--only-binary", ":all:", "--no-annotate"]
    command += ["--no-binary", ",".join(PURE_SOURCES), "--python", sys._base_executable]
    command += ["--python-platform", system, "--python-version", python]
    pins = run(command, cwd=ROOT, env={"MACOSX_DEPLOYMENT_TARGET": "14.0"}).stdout
    has_converter = python != "3.14" and system != "aarch64-manylinux_2_36"
    assert "\nonnxruntime==" in pins and ("\nlitert-torch==" in pins) == has_converter


@pytest.mark.parametrize(
    ("system", "python", "named"),
    [
        ("FreeBSD amd64", 11, "FreeBSD amd64"),
        ("Linux armv7l", 11, "armv7l"),
        ("Linux aarch64", 15, "3.15"),
    ],
)
def test_set_up_refuses_by_name_before_it_installs(tmp_path, system, python, named):
    (tmp_path / "scripts").mkdir()
    (script := tmp_path / "scripts" / "setup-env.sh").write_bytes(
        (ROOT / "scripts/setup-env.sh").read_bytes()
    )
    pythons = dict.fromkeys(("python3", *(f"python3.{n}" for n in range(11, 15))), f"3.{python}")
    for name, said in {"uname": system, **pythons}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\necho {said}\n")
        (tmp_path / name).chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "ENV_TOOL": "venv"}
    assert named in run(["sh", script], env=env, expect=2).stderr
    assert not (tmp_path / ".venv").exists()


def test_a_chapter_without_its_converter_says_so_and_the_others_run(cli, monkeypatch, tmp_path):
    ran = []
    monkeypatch.setitem(platforms._NO_WHEEL, "litert_torch", True)
    assert "has no wheel" in cli.refuses("run", "02", "--out", tmp_path)
    monkeypatch.setattr(
        "cookbook.lab.checking.execute", lambda notebook, *_: ran.append(notebook.name) or 1 / 0
    )
    with pytest.raises(ZeroDivisionError):
        cli("run", "02", "05", "--out", tmp_path)
    assert ran == ["05_search"] and "02_tflm_hardswish is left out" in cli.capsys.readouterr().err
    with pytest.raises(cookbook.InputError, match="has no wheel"), needs_extra("convert", "This"):
        raise ModuleNotFoundError(name="litert_torch")


@pytest.mark.slow
def test_the_device_half_passes_its_tests_at_the_declared_floors(tiny_bundle, test_data, tmp_path):
    extras = PROJECT["optional-dependencies"]
    floors = [
        each.replace(">=", "==")
        for each in (*PROJECT["dependencies"], *extras["video"], *extras["raw"])
        if ">=" in each.partition(";")[0] and "3.14" not in each
    ]
    floors = [re.sub(r",<[\d.]+", "", each) for each in floors]
    run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"])
    python = tmp_path / "env" / "bin" / "python"
    run(
        [
            *UV,
            "pip",
            "install",
            "--system-certs",
            "--python",
            python,
            *floors,
            "pytest",
            "hypothesis",
        ]
    )
    tests = [
        *("inputs/test_photos.py", "inputs/test_metadata.py", "inputs/test_videos.py"),
        *("vectors/test_gallery.py", "vectors/test_approximate.py"),
        *("photos/library/test_collection.py", "photos/search/test_results.py"),
    ]
    command = [python, "-m", "pytest", "-q", "-m", "not (slow or pretrained or release)"]
    command += ["--basetemp", tmp_path / "run", *(Path("tests", name) for name in tests)]
    env = {"PYTHONPATH": str(ROOT), "COOKBOOK_TINY_BUNDLE": str(tiny_bundle.folder)}
    assert re.search(r"\d{3} passed", run(command, cwd=ROOT, env=env).stdout)
