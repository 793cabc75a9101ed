import numpy as np
import onnx
import pytest
import torch

from cookbook.backends.agreement import cosine_loss
from cookbook.backends.config import PLAIN_ONNX
from cookbook.backends.graph import Graph, run_single, tensor_specs
from cookbook.backends.onnxruntime.converter import export_onnx
from cookbook.backends.onnxruntime.graphs import save_graph
from cookbook.backends.onnxruntime.quantizer import (
    apply_plan,
    find_layers,
    quantize_layers,
    scan_layers,
)
from cookbook.backends.onnxruntime.runner import OnnxRunner
from cookbook.core.errors import InputError
from cookbook.toolchain.demo import calibration_sample
from cookbook.toolchain.quantization.planning import DEFAULT_SCHEME, meet_target_cosine
from cookbook.toolchain.towers import Towers

EXAMPLES = [torch.ones(1, 6, 64)]
SAMPLES = list(np.random.default_rng(0).normal(size=(8, 1, 6, 64)).astype(np.float32))


def linear_layers(count):
    torch.manual_seed(0)
    return torch.nn.Sequential(*(torch.nn.Linear(64, 64, bias=False) for _ in range(count))).eval()


def run_onnx(graph, samples):
    runner = OnnxRunner(graph.SerializeToString(), threads=1)
    return [run_single(runner, sample) for sample in samples]


def loss(graph, quantized, samples):
    return cosine_loss(*([{"": y} for y in run_onnx(each, samples)] for each in (quantized, graph)))


@pytest.fixture(scope="module")
def planted():
    """Layer 1 makes one channel huge and layer 2 undoes it: nothing in float, ruin in int8."""
    model = linear_layers(4)
    with torch.no_grad():
        model[1].weight[0] *= 300
        model[2].weight[:, 0] /= 300
    return export_onnx(model, EXAMPLES, ["x"], ["y"], 20)


def test_the_scan_finds_a_planted_layer_and_the_plan_keeps_only_that(planted, tmp_path):
    ends = tensor_specs({"x": SAMPLES[0]})
    graph = Graph(tmp_path / "planted.onnx", PLAIN_ONNX, ends, {"y": ends["x"]})
    save_graph(planted, graph.path)
    losses = dict(scan_layers(planted, SAMPLES, DEFAULT_SCHEME))
    assert list(losses) == ["0", "1", "2", "3"]
    assert losses["2"] > 20 * max(losses["0"], losses["1"], losses["3"])
    scheme = DEFAULT_SCHEME.changed(target_cosine=0.995)
    assert meet_target_cosine(graph, SAMPLES, scheme) == ({"2"}, losses)
    for target, kept in ((0.01, 0), (1 - 1e-9, 4)):
        scheme = DEFAULT_SCHEME.changed(target_cosine=target)
        assert len(meet_target_cosine(graph, SAMPLES, scheme)[0]) == kept


@pytest.mark.parametrize("side", ["image", "text"])
def test_scanning_in_pieces_equals_running_the_whole_graph(tiny_snapshot, side):
    towers = Towers(tiny_snapshot)
    graph, samples = (
        onnx.load(towers.float_graph(side).path),
        towers.tensors(side, calibration_sample(3)),
    )
    losses = dict(scan_layers(graph, samples, DEFAULT_SCHEME))
    assert list(losses) == list(find_layers(graph))
    assert "encoder.layers.1.mlp.fc2" in losses
    assert ("embeddings.token_embedding" in losses) == (side == "text")
    for name, scanned in losses.items():
        whole = loss(graph, quantize_layers(graph, {name}, DEFAULT_SCHEME), samples)
        assert 0 < scanned == pytest.approx(whole, rel=0.1), name


@pytest.fixture(scope="module")
def ones():
    model = linear_layers(1)
    torch.nn.init.ones_(model[0].weight)
    return export_onnx(model, EXAMPLES, ["x"], ["y"], 20)


@pytest.mark.parametrize("bits", [7, 8])
@pytest.mark.parametrize("activations", ["per_tensor", "per_token"])
def test_the_largest_products_do_not_saturate(ones, bits, activations):
    plan = DEFAULT_SCHEME.changed(weight_bits=bits, activations=activations)
    quantized = apply_plan(ones, plan)
    onnx.checker.check_model(quantized, full_check=True)
    assert "MatMul" not in {node.op_type for node in quantized.graph.node}
    np.testing.assert_allclose(run_onnx(quantized, [np.ones_like(SAMPLES[0])]), 64, rtol=1e-4)


def test_an_outlier_token_leaves_the_others_their_precision(ones):
    tokens = np.abs(SAMPLES[0]) * np.float32([1000, 1, 1, 1, 1, 0])[:, None]
    exact = run_onnx(ones, [tokens])

    def outputs(activations):
        return run_onnx(apply_plan(ones, DEFAULT_SCHEME.changed(activations=activations)), [tokens])

    np.testing.assert_allclose(outputs("per_token"), exact, rtol=0.01)
    assert not np.allclose(outputs("per_tensor"), exact, rtol=0.5)


def test_a_plan_for_another_model_is_refused(planted):
    with pytest.raises(InputError, match="no such layer"):
        apply_plan(planted, DEFAULT_SCHEME.changed(float_layers=["fc9"]))


@pytest.mark.parametrize(("rows", "width"), [(1, 7), (6, 64), (13, 1031)])
@pytest.mark.parametrize("prepack_weights", [False, True])
def test_paired_weights_use_the_eighth_bit_and_never_saturate(rows, width, prepack_weights):
    """Each channel has one large weight, then two, at every distance that a kernel might pair."""
    weights = torch.zeros(32, width)
    weights[:, 0] = 1
    for channel in range(1, 32):
        weights[channel, channel % width] = 1
    weights[16:] = weights[16:].roll(1, 1)
    model = torch.nn.Sequential(torch.nn.Linear(width, 32, bias=False)).eval()
    model[0].weight.data = weights
    graph = export_onnx(model, [torch.ones(1, rows, width)], ["x"], ["y"], 20)
    quantized = apply_plan(graph, DEFAULT_SCHEME.changed(weight_scales="paired"))
    (codes,) = (t for t in quantized.graph.initializer if t.name.endswith("/codes"))
    assert onnx.numpy_helper.to_array(codes).max() == 127
    runner = OnnxRunner(quantized.SerializeToString(), threads=1, prepack_weights=prepack_weights)
    found = runner.run({"x": np.ones((1, rows, width), np.float32)})["y"]
    np.testing.assert_allclose(found[0, -1], weights.sum(1), rtol=0.01)
