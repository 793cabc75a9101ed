import numpy as np
import pytest

from cookbook.backends.onnxruntime.runner import OnnxRunner
from cookbook.bundle.bundle import Bundle
from cookbook.bundle.encoders import ImageEncoder, load_image_encoder, load_text_encoder
from cookbook.core.errors import InputError
from cookbook.core.files import write_manifest

A, B = np.random.default_rng(0).normal(size=(2, 1, 3, 32, 32)).astype(np.float32)


@pytest.fixture(scope="module")
def runner(tiny_int8_bundle):
    return OnnxRunner(tiny_int8_bundle.part("image").graph.path, threads=1)


def test_threads_sleep_only_where_the_cores_are_shared(tiny_int8_bundle, monkeypatch):
    def spinning(policy):
        monkeypatch.setenv("OMP_WAIT_POLICY", policy)
        options = OnnxRunner(
            tiny_int8_bundle.part("image").graph.path, threads=2
        ).session.get_session_options
        return options().get_session_config_entry("session.intra_op.allow_spinning")

    assert spinning("PASSIVE") == "0"
    with pytest.raises(RuntimeError, match="allow_spinning"):  # left to the runtime
        spinning("")


def test_outputs_are_the_callers_own(runner):
    first = runner.run({"pixels": A})["vector"]
    kept = first.copy()
    assert not np.array_equal(runner.run({"pixels": B})["vector"], kept)
    np.testing.assert_array_equal(first, kept)
    np.testing.assert_array_equal(runner.run({"pixels": np.asfortranarray(A)})["vector"], kept)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"image": A}, r"takes the inputs \['pixels'\]"),
        ({"pixels": A.transpose(0, 2, 3, 1)}, "shape"),
        ({"pixels": np.concatenate([A, B])}, "shape"),
        ({"pixels": A.astype(float)}, "must be float32"),
    ],
)
def test_wrong_inputs_never_reach_the_runtime(runner, arrays, message):
    with pytest.raises(InputError, match=message):
        runner.run(arrays)


@pytest.mark.parametrize("value", [0, np.nan])
def test_a_runner_that_returns_nothing_useful_is_an_error(runner, tiny_snapshot, value):
    class Broken:
        inputs = runner.inputs

        def run(self, arrays):
            return {"vector": np.full((1, 32), value, np.float32)}

    with pytest.raises(InputError, match="length"):
        ImageEncoder(Broken(), tiny_snapshot).embed_pixels(np.zeros((32, 32, 3), np.uint8))


@pytest.mark.parametrize(
    ("side", "load"), [("image", load_image_encoder), ("text", load_text_encoder)]
)
def test_a_graph_that_no_longer_gives_its_probes_is_refused(
    cli, photos, tiny_bundle, tmp_path, side, load
):
    folder = tiny_bundle.copy_to(tmp_path / "bundle").folder
    weights = np.fromfile(folder / f"{side}.onnx.data", np.float32)
    (weights * 1.5).tofile(folder / f"{side}.onnx.data")
    (folder / "manifest.json").unlink()
    write_manifest(folder)
    with pytest.raises(InputError, match=f"{side}.onnx no longer gives the vectors in probes.npz"):
        load(Bundle.open(folder))
    assert f"{side}.onnx" in cli.refuses("index", photos, "--bundle", folder)
    assert "has no photos" in cli.refuses("status")
