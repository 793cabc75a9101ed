import gc
import json
import os
import platform
import shutil
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

import cookbook
from cookbook.cli import main
from cookbook.resolve import find_snapshot
from cookbook.toolchain.build import cached_bundle
from cookbook.toolchain.models.resolve import resolve_model

from helpers import NETWORKS, TODAY, write_clip, write_photos, write_tiny_checkpoint

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=100
)
settings.load_profile("seeded")
# torch and its exporters make millions of lasting objects, which each collection would walk.
gc.set_threshold(20_000)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("COOKBOOK_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"Nothing may skip in CI: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def library(tmp_path, monkeypatch):
    """The default library, which is never the user's own."""
    monkeypatch.setenv("COOKBOOK_LIBRARY", str(tmp_path / "library"))
    return tmp_path / "library"


@pytest.fixture(autouse=True)
def _operators_listed_once():
    """Each export has onnxscript parse the source of all its operators, to the same list."""
    exporter = sys.modules.get("torch.onnx._internal.exporter._registration")
    if exporter and not hasattr(exporter.onnxscript_apis.get_torchlib_ops, "cache_info"):
        exporter.onnxscript_apis.get_torchlib_ops = cache(exporter.onnxscript_apis.get_torchlib_ops)


@pytest.fixture(autouse=True)
def _operators_looked_up_when_new():
    """Each export has torch look up the same composite operators, hundreds of times."""
    utils = sys.modules.get("torch._export.utils")
    if utils and utils._materialize_cpp_cia_ops.__module__ == utils.__name__:
        listed = sys.modules["torch"]._C._dispatch_get_registrations_for_dispatch_key
        look_up = utils._materialize_cpp_cia_ops
        once = cache(lambda operators: look_up())
        utils._materialize_cpp_cia_ops = lambda: once(tuple(listed("CompositeImplicitAutograd")))


@pytest.fixture(scope="session")
def test_data():
    folder = os.environ.get("COOKBOOK_TEST_DATA")
    if not folder:
        pytest.skip("the evaluation sets may not be shipped, and COOKBOOK_TEST_DATA is unset")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def tiny_snapshot(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoint") / "tiny"
    write_tiny_checkpoint(folder)
    snapshot = resolve_model(str(folder)).search_snapshot()
    return snapshot.changed(preprocessing=snapshot.preprocessing.changed(decode="reduced"))


@pytest.fixture(scope="session")
def tiny_bundle(request, tmp_path_factory):
    if built := os.environ.get("COOKBOOK_TINY_BUNDLE"):  # for an install without torch
        return cookbook.load(built)
    return cookbook.build(
        request.getfixturevalue("tiny_snapshot"), out=tmp_path_factory.mktemp("bundles") / "float32"
    )


@pytest.fixture(scope="session")
def tiny_int8_bundle(tiny_snapshot, tmp_path_factory):
    from cookbook.toolchain.quantization.planning import without_plans

    snapshot = without_plans(tiny_snapshot, calibration_size=4)
    return cookbook.build(snapshot, out=tmp_path_factory.mktemp("bundles") / "int8")


@pytest.fixture(scope="session")
def other_bundle(tmp_path_factory):
    """Another tiny model, of the same dimension."""
    folder = tmp_path_factory.mktemp("checkpoint") / "other"
    write_tiny_checkpoint(folder, seed=1)
    return cookbook.build(
        resolve_model(str(folder)).search_snapshot(),
        out=tmp_path_factory.mktemp("bundles") / "other",
    )


@pytest.fixture(scope="session")
def tiny_clip(tmp_path_factory):
    return write_clip(tmp_path_factory.mktemp("checkpoint") / "clip")


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """A function of tests/networks.py as a bundle, made once."""
    from cookbook.toolchain.networks import export_network
    from cookbook.toolchain.targets import Target

    @cache
    def export(name, *target, **options):
        folder, attempts = tmp_path_factory.mktemp(name), Target(*target, **options).attempts()
        network = resolve_model(f"{NETWORKS}:{name}").network()
        return export_network(network, attempts, folder / "bundle", folder / "log")

    return export


@pytest.fixture(scope="session")
def default_bundle():
    return cached_bundle(find_snapshot("photo-search"))


@pytest.fixture(scope="session")
def faces_bundle():
    return cached_bundle(find_snapshot("faces"))


@pytest.fixture(scope="session")
def reference(default_bundle):
    from cookbook.toolchain.models.reference import Reference
    from cookbook.toolchain.towers import Towers

    snapshot = default_bundle.snapshot
    return Reference(Towers(snapshot).checkpoint, snapshot.space_id)


@pytest.fixture
def preprocessing():
    return find_snapshot("photo-search").preprocessing


@pytest.fixture
def photos(tmp_path):
    write_photos(tmp_path / "photos", 4)
    return tmp_path / "photos"


@dataclass
class Cli:
    """The command, in this process. `err` is what the last call wrote to stderr."""

    capsys: pytest.CaptureFixture
    err: str = ""

    def __call__(self, *words, expect=0):
        self.capsys.readouterr()
        status = main([str(word) for word in words])
        out, self.err = self.capsys.readouterr()
        assert status == expect, out + self.err
        return out

    def json(self, *words):
        return json.loads(self(*words, "--json"))

    def refuses(self, *words):
        assert self(*words, expect=2) == ""
        message = self.err[self.err.index("error: ") :]
        assert len(message.splitlines()) == 1
        return message


@pytest.fixture
def cli(capsys):
    return Cli(capsys)


@pytest.fixture
def index(cli, tiny_bundle):
    """Index with the tiny bundle, and return the counts that are not zero."""

    def run(*words, bundle=tiny_bundle):
        counts = cli.json("index", *words, "--bundle", bundle.folder)
        assert set(counts) == {
            "embedded",
            "unchanged",
            "duplicates",
            "skipped",
            "missing",
            "ignored",
        }
        return {name: count for name, count in counts.items() if count}

    return run


@pytest.fixture
def found(cli):
    """The paths of all hits."""
    return lambda: [Path(hit["path"]) for hit in cli.json("search", "a cat", "-k", 999)["hits"]]


@pytest.fixture
def search(cli):
    """An answer's JSON, with each hit's `name` added."""

    def run(text, *flags):
        answer = cli.json("search", text, "--today", TODAY, *flags)
        answer["hits"] = [hit | {"name": Path(hit["path"]).stem} for hit in answer["hits"]]
        return answer

    return run


@pytest.fixture
def page():
    """A tab of the system's browser."""
    from playwright.sync_api import sync_playwright

    found = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    program = next(found, None)
    assert program, "install chromium, or leave these out with: -m 'not browser'"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-quic"])
        yield browser.new_page(viewport={"width": 1200, "height": 900})
        browser.close()


@pytest.fixture(scope="session")
def micro_wheel():
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        pytest.skip("tflite-micro has wheels only for Linux on x86-64")
