"""A runtime takes its folder, a row in the table and an extra, and nothing else."""

import os
import tomllib
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import cookbook
from cookbook.backends import RUNTIMES, Runtime
from cookbook.core.errors import InputError

from helpers import NETWORKS, ROOT

EXAMPLE = torch.ones(1, 6)


@pytest.fixture(autouse=True)
def _toy(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
    row = Runtime("toy_runtime", target="toy", suffixes=(".npz",), extra="toy")
    monkeypatch.setitem(RUNTIMES, "toy", row)


def network(activation):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(6, 16), activation, nn.Linear(16, 3))


def test_it_exports_runs_compares_and_is_timed(cli, tmp_path):
    module = network(nn.ReLU())
    for to in ("toy", "onnx"):
        cookbook.export(module, EXAMPLE, to=to, out=tmp_path / to, labels=["a", "b", "c"])
    toy, expected = cookbook.load(tmp_path / "toy"), module(-EXAMPLE).detach().numpy()
    np.testing.assert_allclose(toy.run(-EXAMPLE)["output"], expected, atol=1e-6)
    assert toy.predict(-EXAMPLE)[0].label == "abc"[expected.argmax()]
    assert cookbook.compare(tmp_path / "onnx", toy).ok
    assert cli.json("compare", tmp_path / "onnx", toy.folder)["cosine_min"] > 0.9999
    (row,) = cookbook.benchmark(toy, small=True, threads=1).rows
    assert (row["runtime"], row["parity_ok"]) == ("toy", True)
    assert "graph.runtime" in [
        change.key for change in cookbook.diff(tmp_path / "onnx", toy).changes
    ]


def test_the_command_offers_it_and_its_mistakes_are_caught(cli, tmp_path):
    cli("export", f"{NETWORKS}:standard_block", "--to", "toy", "--out", tmp_path / "b", expect=1)
    assert "disagrees with torch" in cli.err and not (tmp_path / "b").exists()


def test_what_its_row_or_folder_lacks_is_refused(tmp_path):
    module, out = network(nn.ReLU()), tmp_path / "toy"
    with pytest.raises(InputError, match="toy takes the precision float32"):
        cookbook.export(module, EXAMPLE, to="toy", out=out, precision="float16")
    toy = cookbook.export(module, EXAMPLE, to="toy", out=out)
    with pytest.raises(InputError, match="no tracer"):
        cookbook.audit(toy)
    with pytest.raises(InputError, match="no quantizer"):
        cookbook.quantize(toy, calibration=torch.randn(8, 6), out=tmp_path / "int8")


def test_each_row_names_an_extra_that_exists():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    rows = [row for name, row in RUNTIMES.items() if name != "toy"]
    assert {extra for row in rows for extra in (row.extra, row.host_extra)} <= set(extras)
