import io

import numpy as np
import onnx
import pytest
import torch

from cookbook.backends import usual_targets
from cookbook.backends.graph import run_single
from cookbook.backends.onnxruntime.rewrites import apply_rewrites
from cookbook.backends.onnxruntime.runner import OnnxRunner

import networks


@pytest.fixture
def audit(cli):
    return lambda bundle: cli.json("audit", bundle.folder)["graphs"]["model"]


@pytest.mark.parametrize("to", usual_targets())
def test_a_plain_network_has_costs_and_no_findings(cli, audit, exported, to):
    report = audit(exported("residual", to))
    costs = [row["values" if to == "tflite" else "ms"] for row in report["costliest"]]
    assert 5 <= len(costs) <= 20 and costs == sorted(costs, reverse=True) and costs[0] > 0
    assert not report["dynamic_shapes"] and not report["above_four_dimensions"]
    assert report["decomposed"] == {"layernorm": [], "gelu": []}
    assert "Decomposed GELU" in cli("audit", exported("residual", to).folder)


def test_findings_and_what_the_rewrites_buy(audit, exported):
    report = audit(exported("decomposed", "onnx"))
    assert [1, 2, 3, 2, 4] in report["above_four_dimensions"].values()
    assert [len(found) for found in report["decomposed"].values()] == [1, 1]
    gains = report["rewrites"]
    assert gains["fold-batchnorm"] == {"places": 0}
    assert (
        gains["fuse-layernorm"]["places"] == 1 and gains["fuse-layernorm"]["relative_error"] < 1e-5
    )
    assert 0 < gains["approximate-gelu"]["relative_error"] < 0.01
    assert all(gains[name]["speedup"] > 0 for name in ("fuse-layernorm", "approximate-gelu"))

    rewritten = exported("decomposed", "onnx", rewrites=("fuse-layernorm", "approximate-gelu"))
    assert not any(audit(rewritten)["decomposed"].values())


def test_an_old_opset_and_tflite_decompose_layernorm(audit, exported):
    assert not any(audit(exported("standard_block", "onnx"))["decomposed"].values())
    assert all(audit(exported("standard_block", "onnx", opset=12))["decomposed"].values())
    assert audit(exported("standard_block", "tflite"))["decomposed"]["layernorm"]


def test_dynamic_shapes_are_listed_and_run(audit, exported):
    bundle = exported("residual", "onnx", dynamic=True)
    assert audit(bundle)["dynamic_shapes"] == {"pixels": [None] * 4}
    batch = np.ones((3, 3, 17, 30), np.float32)
    assert run_single(bundle.part().graph.open(1), batch).shape == (3, 5)


def test_both_towers_are_audited(cli, tiny_int8_bundle):
    graphs = cli.json("audit", tiny_int8_bundle.folder)["graphs"]
    assert [len(graphs[side]["costliest"]) for side in ("image", "text")] == [20, 20]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_folding_keeps_the_answer_and_a_variance_non_negative():
    torch.manual_seed(0)
    (module, (example,)), file = networks.negative_variance(), io.BytesIO()
    torch.onnx.export(module.eval(), (example,), file, dynamo=False, do_constant_folding=False)
    folded, counts = apply_rewrites(onnx.load_from_string(file.getvalue()), ["fold-batchnorm"])
    assert counts == {"fold-batchnorm": 1}
    assert "BatchNormalization" not in {node.op_type for node in folded.graph.node}
    assert module(example).isnan().any()
    module.stem[1].running_var.clamp_(min=0)
    found = run_single(OnnxRunner(folded.SerializeToString(), threads=1), example.numpy())
    np.testing.assert_allclose(found, module(example).detach(), rtol=1e-4, atol=1e-4)
