import shutil
import sys

import nbformat
import pytest

from cookbook.bundle.bundle import Bundle
from cookbook.core.cache import shipped
from cookbook.lab.notebooks import find_notebooks
from cookbook.resolve import find_snapshot
from tools.book.chapters import gaps

from helpers import NETWORKS, picture, run

NEEDS = {"13_video_split": pytest.mark.broker, "18_app": pytest.mark.native}
each_notebook = pytest.mark.parametrize(
    "notebook",
    [
        pytest.param(found, id=found.name, marks=NEEDS.get(found.name, ()))
        for found in find_notebooks([])
    ],
)


# Appended to each chapter: a control must answer at both ends of its range.
MOVE_CONTROLS = """
import gc, ipywidgets
for slider in [each for each in gc.get_objects() if type(each) is ipywidgets.SelectionSlider]:
    for end in (0, len(slider.options) - 1, slider.index):
        slider.index = end
"""
WITHOUT_COOKBOOK = """
import runpy, sys
sys.modules["cookbook"] = None
runpy.run_path(sys.argv[1], run_name="__main__")
"""


@pytest.mark.notebook
@each_notebook
def test_it_runs_as_committed_and_can_be_taken_away(cli, notebook, tmp_path, request):
    if "tflm" in notebook.name:
        request.getfixturevalue("micro_wheel")
    document, results = nbformat.read(notebook.path, 4), shipped("snapshots") / "results"
    document.cells.append(nbformat.v4.new_code_cell(MOVE_CONTROLS))
    nbformat.write(document, copy := tmp_path / notebook.path.name)
    options = ["--small", "--check", "--expected", results, "--out", tmp_path / "out"]
    (done,) = cli.json("run", copy, *options)["notebooks"]

    recorded = find_snapshot(done["snapshot"])
    assert recorded.data and recorded.results and recorded.versions
    assert recorded.identities() == find_snapshot(results / f"{notebook.name}.json").identities()
    executed = nbformat.read(done["notebook"], 4)
    executed.cells.pop()
    assert list(gaps(executed)) == []
    outputs = [output for cell in executed.cells for output in cell.get("outputs", ())]
    assert all(output.get("text", "").count("Indexing:") <= 1 for output in outputs)
    shown = [output.get("data", {}) for output in outputs]
    assert any("image/png" in data or "<img" in data.get("text/html", "") for data in shown)

    if notebook.name != "00_quickstart":
        take_away(tmp_path / "out" / notebook.name)


def take_away(folder):
    """Run a chapter's script with nothing but its inputs, where cookbook cannot be imported."""
    for made in set(folder.iterdir()) - {folder / "inputs", folder / "take_away.py"}:
        shutil.rmtree(made) if made.is_dir() else made.unlink()
    run([sys.executable, "-c", WITHOUT_COOKBOOK, folder / "take_away.py"], cwd=folder.parent)


def test_a_take_away_that_needs_cookbook_fails(tmp_path):
    (tmp_path / "take_away.py").write_text("from cookbook import lab")
    with pytest.raises(AssertionError, match="cookbook"):
        take_away(tmp_path)


def test_the_released_parameters_stay():
    released = {
        "01": "mean std sample_size",
        "02": "mean std scale_sets ram_kb flash_kb seed",
        "03": "mean std accuracy_model sample_size cpp vulkan_widths",
        "04": "mean std captions sample_size every_scheme rescan calibration_size classifier "
        "runtimes max_drop",
        "05": "query top_k library demo_photos gallery_size seed",
        "06": "query birthday captions captions_per_photo demo_photos candidates "
        "chinese_model seed",
        "07": "new_model captions demo_photos upgrade_photos rebuild seed",
        "08": "mean std more_models sample_size max_mb max_ms quick",
        "09": "other_models people far seed",
        "10": "sequences detections sequence_count pan shake camera_paths seed",
        "11": "real_photos sample_size gallery_size largest seed",
        "12": "clips scenes size epochs methods runtimes seed",
        "13": "clips scenes size runs seed",
    }
    for notebook, names in zip(find_notebooks(list(released)), released.values(), strict=True):
        assert {"model", "photos", "out", *names.split()} <= set(notebook.defaults)


def test_they_run_on_a_users_model_and_folder(cli, tiny_snapshot, other_bundle, photos, tmp_path):
    (photos / "broken.jpg").write_text("not a photo")
    picture(8).save(photos / "<script>.heic")
    picture(9).convert("LA").save(photos / "grey.png")
    options = ["--small", "--out", tmp_path, "-p", "photos", photos]
    cli(
        "run",
        "00",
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
    assert "This lesson needs two towers" in cli.err
    assert "its inputs are made up" in cli.err
    exported = find_snapshot(tmp_path / "01_export.json")
    assert exported.results["parity"]["model"]["cosine_min"] > 0.9999
    quantized = Bundle.open(tmp_path / "int8").snapshot
    assert (quantized.space_id, quantized.graph.precision) == (exported.space_id, "int8")


@pytest.mark.release
def test_the_cnn_chapter_runs_on_a_network_that_takes_no_picture(cli, tmp_path):
    cli("run", "14", "--small", "--out", tmp_path, "-p", "model", f"{NETWORKS}:two_sensors")
    assert Bundle.open(tmp_path / "int8").snapshot.graph.precision == "int8"


@pytest.mark.release
def test_time_is_judged_in_folds_on_the_real_clips(cli, test_data, tmp_path):
    options = ["-p", "clips", test_data / "clips", "-p", "size", 112, "-p", "methods", '["tsn"]']
    cli("run", "12", "--small", "--out", tmp_path, *options)
    results = find_snapshot(tmp_path / "12_video.json").results
    assert results["clips"] == 300
    assert all(row["accuracy, %"]["low"] > 25 for row in results["folds"].values())  # chance is 10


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
