import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import onnx
import pytest

import cookbook
from cookbook.backends.agreement import measure_parity
from cookbook.backends.onnxruntime import converter as to_onnx
from cookbook.backends.onnxruntime.quantizer import find_layers
from cookbook.bundle.bundle import GAZETTEER, Bundle
from cookbook.bundle.encoders import load_image_encoder, load_text_encoder
from cookbook.bundle.snapshot_file import save_snapshot
from cookbook.core.cache import cache_folder
from cookbook.core.errors import CheckError, InputError
from cookbook.toolchain.demo import calibration_sample, check_sample, demo_folder
from cookbook.toolchain.models.reference import Reference
from cookbook.toolchain.towers import Towers

from helpers import COOKBOOK, ROOT, flip_byte, run


def test_settings_come_from_the_checkpoint(tiny_bundle, photos):
    snapshot = tiny_bundle.snapshot
    preprocessing = snapshot.preprocessing
    assert (preprocessing.width, preprocessing.filter, preprocessing.mean) == (
        32,
        "bilinear",
        (0.4, 0.5, 0.6),
    )
    assert snapshot.tokenizer.length == 16
    reference = Reference(Towers(snapshot).checkpoint, snapshot.space_id)
    paths, texts = list(photos.iterdir()), ["A cat.", "a red barn " * 9]
    image, text = load_image_encoder(tiny_bundle), load_text_encoder(tiny_bundle)
    assert (
        measure_parity(reference.embed_photos(paths), image.embed_photos(paths)).max_abs_error
        < 1e-5
    )
    assert (
        measure_parity(reference.embed_texts(texts), text.embed_texts(texts)).max_abs_error < 1e-5
    )


@pytest.mark.parametrize(("side", "shape"), [("image", [1, 3, 32, 32]), ("text", [1, 16])])
def test_graphs_are_static_and_name_no_path(tiny_int8_bundle, side, shape):
    onnx.checker.check_model(tiny_int8_bundle.part(side).graph.path, full_check=True)
    graph = onnx.load(tiny_int8_bundle.part(side).graph.path).graph
    ends = [
        [d.dim_value for d in end.type.tensor_type.shape.dim]
        for end in (*graph.input, *graph.output)
    ]
    assert ends == [shape, [1, 32]]
    for trace in (str(ROOT), "site-packages"):
        assert trace.encode() not in tiny_int8_bundle.part(side).graph.path.read_bytes()


@pytest.fixture
def no_graphs_cached(tiny_int8_bundle, tmp_path, monkeypatch):
    """The gazetteer stays, which only the default snapshot's test compiles again."""
    shutil.copytree(cache_folder() / "gazetteer", tmp_path / "cache" / "gazetteer")
    monkeypatch.setenv("COOKBOOK_CACHE", str(tmp_path / "cache"))


@pytest.mark.usefixtures("no_graphs_cached")
def test_a_scan_is_recorded_and_then_replayed(cli, tiny_int8_bundle, tmp_path, monkeypatch):
    snapshot = tiny_int8_bundle.snapshot
    assert snapshot.image_tower.quantization.calibration_digest
    assert len(snapshot.results["text_sensitivity"]) == 13
    monkeypatch.delattr("cookbook.toolchain.quantization.planning.meet_budget")
    built = cli.json("build", tiny_int8_bundle.folder, "--out", tmp_path / "again")
    assert built["feature_version"] == snapshot.feature_version
    assert Bundle.open(tmp_path / "again").digests == tiny_int8_bundle.digests


def test_just_the_plans_layers_stay_float(tiny_int8_bundle, tmp_path):
    snapshot, kept = tiny_int8_bundle.snapshot, ["encoder.layers.0.mlp.fc2"]
    plan = snapshot.text_tower.quantization.changed(float_layers=kept)
    bundle = cookbook.build(snapshot.with_plan("text", plan), out=tmp_path / "bundle")
    float_layers = find_layers(onnx.load(bundle.part("text").graph.path))
    assert [name for name in float_layers if "token_embedding" not in name] == kept


def test_a_damaged_cached_graph_is_made_again(tiny_int8_bundle):
    towers = Towers(tiny_int8_bundle.snapshot)
    expected = tiny_int8_bundle.part("text").graph.path.read_bytes()
    flip_byte(towers.graph("text").path)
    assert Towers(towers.snapshot).graph("text").path.read_bytes() == expected


@pytest.mark.usefixtures("no_graphs_cached")
def test_an_export_with_wrong_numbers_is_not_kept(tiny_snapshot, tmp_path, monkeypatch):
    export = to_onnx.export_onnx

    def wrong(*arguments, **options):
        graph = export(*arguments, **options)
        weights = max(graph.graph.initializer, key=lambda tensor: len(tensor.raw_data))
        weights.raw_data = (-np.frombuffer(weights.raw_data, np.float32)).tobytes()
        return graph

    monkeypatch.setattr("cookbook.toolchain.convert.export_onnx", wrong)
    with pytest.raises(CheckError, match="disagrees with torch"):
        cookbook.build(tiny_snapshot, out=tmp_path / "bundle")
    assert not list(tmp_path.rglob("*.onnx"))


def test_changed_weights_behind_the_same_name_are_caught(tiny_snapshot, tmp_path):
    folder = shutil.copytree(tiny_snapshot.model.source, tmp_path / "model")
    flip_byte(folder / "model.safetensors")
    snapshot = tiny_snapshot.changed(model=tiny_snapshot.model.changed(source=str(folder)))
    with pytest.raises(InputError, match="weights_digest"):
        cookbook.build(snapshot, out=tmp_path / "bundle")


def test_changed_weights_on_the_hub_are_caught(tiny_snapshot, tiny_bundle, tmp_path):
    """The graphs are cached by now, which must not hide it."""
    repository, commit = tmp_path / "hub" / "models--someone--tiny", "0" * 40
    folder = shutil.copytree(tiny_snapshot.model.source, repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    model = tiny_snapshot.model.changed(source="someone/tiny")
    save_snapshot(tiny_snapshot.changed(model=model), tmp_path / "mine.json")
    build = [*COOKBOOK, "build", tmp_path / "mine.json", "--out", tmp_path / "bundle"]
    env = {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    run(build, env=env)
    flip_byte(folder / "model.safetensors")
    assert "weights_digest" in run(build, env=env, expect=2).stderr
    assert Bundle.open(tmp_path / "bundle").snapshot.space_id == tiny_bundle.snapshot.space_id


@pytest.mark.release
def test_the_default_snapshot_rebuilds_elsewhere_with_an_empty_cache(default_bundle, tmp_path):
    env = {"COOKBOOK_CACHE": str(tmp_path / "empty")}
    run([*COOKBOOK, "build", "photo-search", "--out", "again"], env=env, cwd=tmp_path)
    again = Bundle.open(tmp_path / "again")
    assert again.snapshot.identities() == default_bundle.snapshot.identities()
    assert again.digests[GAZETTEER] == default_bundle.digests[GAZETTEER]
    first, second = (np.load(bundle.folder / "probes.npz") for bundle in (default_bundle, again))
    for name in ("image_vectors", "text_vectors"):
        np.testing.assert_allclose(first[name], second[name], atol=1e-6)
    shutil.rmtree(tmp_path / "empty")


def test_a_size_that_the_model_cannot_take(tiny_snapshot):
    with pytest.raises(InputError, match="height to 32"):
        Towers(tiny_snapshot.changed(preprocessing=tiny_snapshot.preprocessing.changed(width=40)))


@pytest.mark.usefixtures("no_graphs_cached")
def test_a_snapshot_named_as_a_bundle_is_built_once(cli, tiny_snapshot, photos, tmp_path):
    save_snapshot(tiny_snapshot, tmp_path / "mine.json")
    for library, builds in (("first", True), ("second", False)):
        cli("index", photos, "--bundle", tmp_path / "mine.json", "--library", tmp_path / library)
        assert ("Building" in cli.err) == builds


def test_calibration_and_reporting_share_no_input(preprocessing):
    assert len(list(demo_folder().glob("*.jpg"))) == 230
    tuned, reported = calibration_sample(32), check_sample(999, preprocessing)
    assert len(reported.photos) == 108
    assert not {*tuned.photos, *tuned.captions} & {*reported.photos, *reported.captions}


@pytest.fixture
def hub_without_models():
    class NotFound(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(404)

        do_HEAD = do_GET

    with HTTPServer(("127.0.0.1", 0), NotFound) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("offline", ["0", "1"])
def test_a_model_that_will_not_download(hub_without_models, photos, tmp_path, library, offline):
    env = {
        "HF_ENDPOINT": hub_without_models,
        "HF_HUB_OFFLINE": offline,
        "HF_HUB_CACHE": str(tmp_path / "hub"),
        "COOKBOOK_CACHE": str(tmp_path / "cache"),
    }
    child = run([*COOKBOOK, "index", photos], env=env, expect=2)
    assert "Cannot download the model google/siglip-base-patch16-224" in child.stderr
    assert "Traceback" not in child.stderr and len(child.stderr) < 1000
    assert not library.exists()
