import nbformat
import pytest

from cookbook.bundle.bundle import Bundle
from cookbook.core.cache import shipped
from cookbook.lab.notebooks import find_notebooks
from cookbook.resolve import find_snapshot

from helpers import NETWORKS, picture

each_notebook = pytest.mark.parametrize(
    "notebook",
    [
        pytest.param(found, id=found.name, marks=[pytest.mark.broker] * ("split" in found.name))
        for found in find_notebooks([])
    ],
)


@pytest.mark.notebook
@each_notebook
def test_it_runs_and_records_what_is_committed(cli, notebook, tmp_path, request):
    if "tflm" in notebook.name:
        request.getfixturevalue("micro_wheel")
    (done,) = cli.json("run", notebook.name, "--small", "--check", "--out", tmp_path)["notebooks"]
    recorded = find_snapshot(done["snapshot"])
    assert recorded.data and recorded.results and recorded.tolerances and recorded.versions
    at_full_size = find_snapshot(shipped("snapshots") / "results" / f"{notebook.name}.json")
    assert recorded.identities() == at_full_size.identities()
    cells = nbformat.read(done["notebook"], as_version=4).cells
    outputs = [output for cell in cells for output in cell.get("outputs", ())]
    assert all(output.get("text", "").count("Indexing:") <= 1 for output in outputs)
    shown = [output.get("data", {}) for output in outputs]
    assert any("image/png" in data or "<img" in data.get("text/html", "") for data in shown)


def test_they_run_on_a_users_model_and_folder(cli, tiny_snapshot, other_bundle, photos, tmp_path):
    (photos / "broken.jpg").write_text("not a photo")
    picture(8).save(photos / "<script>.heic")
    picture(9).convert("LA").save(photos / "grey.png")
    options = ["--small", "--out", tmp_path, "-p", "photos", photos]
    cli(
        "run",
        "01",
        "04",
        *options,
        *("-p", "classifier", ""),
        "-p",
        "sample_size",
        9,
        "-p",
        "model",
        tiny_snapshot.model.source,
    )
    planned = tmp_path / "04_quantization.json"
    printed = cli("run", "05", *options, "-p", "model", planned, "-p", "top_k", 6)

    cli("run", "06", *options, "-p", "model", planned, "-p", "chinese_model", "")
    cli("run", "07", *options, "-p", "model", planned, "-p", "new_model", other_bundle.folder)

    assert printed.count(str(photos)) == 6
    assert (
        find_snapshot(tmp_path / "05_search.json").image_tower == find_snapshot(planned).image_tower
    )
    assert find_snapshot(planned).image_tower.precision == "int8"
    cells = nbformat.read(tmp_path / "05_search.ipynb", as_version=4).cells
    html = "".join(
        o.get("data", {}).get("text/html", "") for c in cells for o in c.get("outputs", ())
    )
    assert "&lt;script&gt;" in html and "<script>" not in html


@pytest.mark.notebook
def test_they_run_on_a_network_that_takes_no_picture(cli, tmp_path):
    options = ["--small", "--out", tmp_path, "-p", "model", f"{NETWORKS}:two_sensors"]
    cli("run", "01", "04", *options)
    assert "its inputs are made up" in cli.err
    exported = find_snapshot(tmp_path / "01_export.json")
    assert exported.results["parity"]["model"]["cosine_min"] > 0.9999
    quantized = Bundle.open(tmp_path / "int8").snapshot
    assert (quantized.space_id, quantized.graph.precision) == (exported.space_id, "int8")


@pytest.mark.release
@pytest.mark.native
def test_the_ncnn_chapter_builds_and_checks_its_cpp(cli, tmp_path):
    cli("run", "03", "--small", "--check", "--out", tmp_path, "-p", "cpp", "true")
    assert (
        "C++ against torch, from the file to the logits: cosine"
        in (tmp_path / "03_ncnn.ipynb").read_text()
    )


@pytest.mark.release
def test_reranking_holds_on_the_captioned_photos(cli, test_data, tmp_path):
    captions = test_data / "photos-captioned" / "captions.csv"
    cli("run", "06", "--out", tmp_path, "-p", "captions", captions, "-p", "captions_per_photo", 1)
    results = find_snapshot(tmp_path / "06_reranking.json").results
    assert (results["photos"], results["captions"]) == (1000, 1000)
    assert results["captions_misread"] <= 10
    # transformers in float32 reaches 70.4 here. With one caption a photo, 3 points is resolved.
    assert results["recall_at_1"]["content only"]["caption"]["value"] >= 70.4 - 3
    change = {kind: row["value"] for kind, row in results["against_hard_filter"].items()}
    assert change["caption"] >= -1
    assert min(change["caption and year"], change["caption and city"]) >= -1.5
